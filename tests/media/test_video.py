import wave

import numpy as np
import pytest

from faceproof import MediaError
from faceproof.media.sources import open_media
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
