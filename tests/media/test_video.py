import re
import struct
import wave

import av
import numpy as np
import pytest
from PIL import Image

from faceproof import MediaError
from faceproof.errors import FaceproofWarning
from faceproof.media.opening import open_media
from faceproof.media.video import Frame, Video, write_video
from tests.support.photos import grace, write_clip


def numbered(count):
    """Frames whose grey tells their number, up to 100."""
    return [np.full((32, 48, 3), 20 + 2 * (index % 100), np.uint8) for index in range(count)]


def sample(path):
    video = Video(path)
    return list(video.frames(video.sample_step()))


@pytest.mark.parametrize(("count", "sampled"), [(1, 1), (49, 49), (75, 50), (500, 50)])
def test_a_short_clip_is_read_whole_and_a_long_one_evenly(count, sampled, tmp_path):
    times = [frame.time for frame in sample(write_clip(tmp_path / "clip.mp4", numbered(count)))]
    assert times == pytest.approx(np.linspace(0, (count - 1) / 10, sampled), abs=0.11)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts"])
def test_an_hour_is_sampled_by_seeking_and_each_frame_has_its_own_time(name, tmp_path):
    frames = sample(write_clip(tmp_path / name, numbered(3600), list(range(3600))))
    assert len(frames) >= 49
    assert [frame.time for frame in frames[:49]] == pytest.approx(np.linspace(0, 3599, 50)[:49], abs=1.1)
    assert [frame.image.mean() for frame in frames] == pytest.approx([20 + 2 * (f.time % 100) for f in frames], abs=2.5)


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
def test_times_come_from_timestamps(name, tmp_path):
    times = [0, 0.04, 0.08, 1.5, 1.52, 7]
    assert [frame.time for frame in sample(write_clip(tmp_path / name, numbered(6), times))] == times


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv", "clip.ts"])
@pytest.mark.parametrize("step", [0.5, 3, 14, 17])
@pytest.mark.parametrize("encoder", [{}, {"bf": "2", "g": "5"}], ids=["in order", "reordered"])
def test_a_held_frame_is_seen_once_with_the_time_for_which_it_is_shown(name, step, encoder, tmp_path):
    # The first frame is held, and bursts of 3 or 30 frames lie between the other held ones.
    lengths = [5, *([0.04] * 30 + [19] + [0.04] * 3 + [7, 4]) * 4, 0.04]
    *times, _ = ends = np.round(np.cumsum([0, *lengths]), 2).tolist()
    frames = list(Video(write_clip(tmp_path / name, numbered(len(times)), times, encoder=encoder)).frames(step))
    numbers = [times.index(frame.time) for frame in frames]
    assert numbers == sorted(set(numbers))
    on_screen = np.searchsorted(times, np.arange(0, times[-1], step), "right") - 1
    assert {number for number in on_screen if lengths[number] > 1} <= set(numbers)
    assert len(frames) <= len(on_screen) + 1
    for number, frame in zip(numbers, frames, strict=True):
        assert frame.image.mean() == pytest.approx(20 + 2 * (number % 100), abs=2.5)
        assert number == len(times) - 1 or frame.until == ends[number + 1]


@pytest.mark.parametrize("name", ["clip.mp4", "clip.mkv"])
@pytest.mark.parametrize("step", [0.5, 7, 20])
def test_a_held_last_frame_is_seen_and_counts_in_the_duration(name, step, tmp_path):
    video = Video(write_clip(tmp_path / name, numbered(63), until=30))
    *_, last = video.frames(step)
    assert (last.time, last.until, video.duration) == pytest.approx((6.2, 30, 30))


@pytest.mark.parametrize("step", [0.13, 0.5, 0.77, 15.55])
def test_a_constant_rate_gives_the_first_frame_at_or_after_each_time(step, tmp_path):
    video = Video(write_clip(tmp_path / "clip.mp4", numbered(400)))
    times = np.ceil(np.arange(0, 39.9, step) * 10 - 1e-6) / 10
    frames = list(video.frames(step))
    assert video.duration == pytest.approx(39.9)
    assert [frame.time for frame in frames] == pytest.approx(times)
    assert [frame.until for frame in frames[:-1]] == pytest.approx(times[:-1] + 0.1)


def test_a_late_fragment_of_a_recording_has_its_own_duration(tmp_path):
    fragments = {"movflags": "frag_keyframe+empty_moov+default_base_moof"}
    data = write_clip(tmp_path / "clip.mp4", numbered(100), options=fragments).read_bytes()
    first, _, third, _ = (box.start() - 4 for box in re.finditer(b"moof", data))
    assert Video(data[:first] + data[third : data.rindex(b"mfra") - 4]).duration == pytest.approx(4.9)


def test_joined_recordings_run_on_in_time(tmp_path):
    path = write_clip(tmp_path / "clip.ts", numbered(60))
    path.write_bytes(path.read_bytes() * 2)
    assert [frame.time for frame in sample(path)][:49] == pytest.approx(np.linspace(0, 11.9, 50)[:49], abs=0.15)


def test_a_raw_stream_without_timestamps_is_timed_by_its_rate(tmp_path):
    times = [frame.time for frame in sample(write_clip(tmp_path / "clip.h264", numbered(10)))]
    assert len(times) == 10
    assert (np.diff(times) > 0).all()


@pytest.mark.parametrize("rotation", [90, 180, -90])
def test_a_rotation_tag_gives_upright_frames(rotation, tmp_path):
    (frame,) = sample(write_clip(tmp_path / "clip.mp4", [np.rot90(grace(), -rotation // 90)], rotation=rotation))
    assert np.abs(frame.image.astype(int) - grace()).mean() < 6


def with_display_matrix(path, a, b, c, d):
    """Overwrite the matrix in an MP4 file's track header."""
    data = bytearray(path.read_bytes())
    numbers = (round(number * 2**16) for number in (a, b, 0, c, d))
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, *numbers)
    path.write_bytes(data)
    return path


# What the ffmpeg program shows for each matrix.
@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((1, 0, 0, 1), lambda image: image),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((-1, 0, 0, -1), lambda image: np.rot90(image, 2)),
        ((0, -1, 1, 0), np.rot90),
        ((0, 1, -1, 0), lambda image: np.rot90(image, -1)),
        ((0, 1, 1, 0), lambda image: image.swapaxes(0, 1)),
        ((0, -1, -1, 0), lambda image: np.rot90(image, 2).swapaxes(0, 1)),
        ((0.866, -0.5, 0.5, 0.866), lambda image: Image.fromarray(image).rotate(30, Image.Resampling.BILINEAR)),
        ((-0.5, 0.866, -0.866, -0.5), lambda image: Image.fromarray(image).rotate(-120, Image.Resampling.BILINEAR)),
        ((0, 0, 0, 0), lambda image: image),
    ],
)
def test_all_of_the_display_matrix_is_applied(matrix, shown, tmp_path):
    (frame,) = sample(with_display_matrix(write_clip(tmp_path / "clip.mp4", [grace()]), *matrix))
    assert np.abs(frame.image.astype(int) - np.asarray(shown(grace()))).mean() < 6


def test_metadata_need_not_be_utf8(tmp_path):
    path = write_clip(tmp_path / "clip.mkv", numbered(3))
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4\xff\xfe"))
    assert len(sample(path)) == 3


def test_an_mpeg_file_names_its_streams_only_as_they_come(tmp_path):
    with av.open(str(tmp_path / "clip.mpg"), "w") as container:
        stream = container.add_stream("mpeg1video", rate=25, width=48, height=32)
        for image in numbered(30):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="rgb24")))
        container.mux(stream.encode(None))
    assert [frame.time for frame in sample(tmp_path / "clip.mpg")] == pytest.approx(np.arange(30) / 25)


def test_a_huge_frame_is_refused_by_its_header():
    with pytest.raises(MediaError, match="256 megapixels, above the limit"):
        Video(b"YUV4MPEG2 W16000 H16000 F25:1 Cmono\nFRAME\n" + bytes(1000))


def test_a_frame_that_outgrows_the_header_and_the_limit_is_not_decoded(tmp_path, monkeypatch):
    monkeypatch.setattr("faceproof.media.video.MAX_PIXELS", 20_000)
    small, large = write_clip(tmp_path / "a.ts", numbered(90)), write_clip(tmp_path / "b.ts", [grace()] * 3)
    with pytest.raises((MediaError, FaceproofWarning), match="damaged"):
        list(Video(small.read_bytes() + large.read_bytes()).frames())


def test_a_video_is_known_by_its_content(tmp_path):
    path = write_clip(tmp_path / "clip.jpg", numbered(3), kind="mp4")
    assert open_media(path).frame_count == open_media(path.read_bytes()).frame_count == 3


@pytest.mark.parametrize(
    ("name", "options"), [("a.mp4", None), ("b.mp4", {"movflags": "faststart"}), ("c.mkv", None), ("d.avi", None)]
)
def test_a_cut_off_video_is_named(name, options, tmp_path):
    path = write_clip(tmp_path / name, [np.roll(grace(), 9 * n, axis=0) for n in range(30)], options=options)
    assert Video(path).frame_count == 30
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(MediaError, match=f"{name}.* cut off"):
        sample(path)


def test_text_sound_and_playlists_are_no_videos(tmp_path):
    write_clip(tmp_path / "clip.ts", numbered(3))
    (tmp_path / "notes.txt").write_text("some words\n" * 500)
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile clip.ts\n")
    with wave.open(str(tmp_path / "sound.mp4"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(1600))
    for name in ("notes.txt", "list.mp4", "sound.mp4"):
        with pytest.raises(MediaError, match=f"{name} is not a photo or video"):
            open_media(tmp_path / name)


def test_written_videos_keep_their_times_even_at_odd_sizes(tmp_path):
    write_video(tmp_path / "out.mp4", [Frame(time, grace()[:99, :77]) for time in (0, 0.1, 2.5)])
    assert [frame.time for frame in sample(tmp_path / "out.mp4")] == [0, 0.1, 2.5]
