"""Read videos as streams of upright RGB frames with their times, and write such streams as MP4 files.

A frame is *held* if it stays on screen much longer than the others, as in screen recordings and slide shows.
"""

import math
from array import array
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from typing import TYPE_CHECKING, Any, BinaryIO

import numpy as np

from faceproof.errors import MediaError, warn
from faceproof.media.display_matrix import displayed
from faceproof.media.inputs import Source, buffered, describe, open_binary
from faceproof.media.pixels import MAX_PIXELS, check_size
from faceproof.storage.files import PathLike, atomic_path

if TYPE_CHECKING:
    from av import VideoFrame
    from av.container import InputContainer
    from av.video.stream import VideoStream

SHORT_CLIP_FRAMES = 50

# Only these are opened, as FFmpeg would also play text files, and playlists that point at files or the network.
CONTAINERS = "mov,matroska,avi,mpeg,mpegts,flv,asf,ogg,h264,hevc,mpegvideo,mxf,dv,yuv4mpegpipe"
# These have no index, so a seek overshoots, and their clock starts again where two recordings were joined.
_UNINDEXED_CONTAINERS = ("mpeg", "mpegts", "mpegvideo", "h264", "hevc")
_SEEK_GAP_SECONDS = 12.0  # above the usual distance between key frames, so that a seek saves decoding
_JITTER_FRAMES = 8  # some containers guess their timestamps, so a smaller step back is no new start
_REORDERED_FRAMES = 8  # a seek may go by the order of decoding, which is up to this far from the order of display
_HELD_GAPS, _HELD_SECONDS = 1.5, 1.0  # a frame is held if it outlasts this many usual gaps, or this time
_ROUNDING = 2e-3  # seconds; Matroska and FLV round their timestamps to milliseconds
_MAX_MISSING_SHARE = 0.05
_DEFAULT_RATE = 25
_MILLISECOND = Fraction(1, 1000)


@dataclass(frozen=True)
class Frame:
    """A frame of a video.

    Attributes:
        time: When the frame appears, in seconds since the first frame.
        image: The upright picture, RGB uint8 (H, W, 3).
        until: When the next frame replaces it or the video ends, in seconds. This is never before `time`.
    """

    time: float
    image: np.ndarray
    until: float = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "until", max(self.time, self.until))


class Video:
    """A video file or its bytes. Opening it reads through the packets once, without decoding, to learn its length.

    Attributes:
        name: The name of the source in results and messages.
        frame_count: The number of frames.
        duration: The time of the last frame in seconds or, if that frame is held, the time at which it ends.
    """

    def __init__(self, source: Source) -> None:
        self._source = buffered(source)
        self.name = describe(source)
        with self._open() as (container, stream):
            check_size(stream.codec_context.width or 1, stream.codec_context.height or 1, self.name)
            self._rate = float(stream.average_rate or _DEFAULT_RATE)
            timestamps, lengths = self._read_packets(container, stream)
            self._start = min(timestamps, default=0.0)
            self._times = np.sort(timestamps) - self._start if timestamps else np.arange(self.frame_count) / self._rate
            self.duration = float(self._times[-1])
            last_length = lengths[int(np.argmax(timestamps))] if timestamps else 0.0
            if container.format.name.startswith("mov") and stream.duration and stream.time_base:
                # Where frames are reordered, an MP4 packet's duration may be that of another frame.
                # The stream's own duration is right, except in a fragment that was cut from a longer recording.
                last_length = min(float(stream.duration * stream.time_base) - self.duration, max(lengths, default=0.0))
        usual_gap = float(np.median(np.diff(self._times))) if len(self._times) > 1 else 1 / self._rate
        self._held_beyond = min(_HELD_GAPS * usual_gap, _HELD_SECONDS) + _ROUNDING
        self._last_length = last_length if last_length > _ROUNDING else usual_gap
        if last_length > self._held_beyond:
            self.duration += last_length

    def _read_packets(self, container: "InputContainer", stream: "VideoStream") -> tuple[array, array]:
        """Count and check the frames. Return the timestamp and the length, in seconds, of each that has them."""
        timestamps, lengths = array("d"), array("d")
        clock = _Clock(self._rate)
        self.frame_count = 0
        end = 0.0  # of the longest stream, which may be the sound
        for packet in container.demux():
            is_frame = packet.size > 0 and packet.stream.index == stream.index
            self.frame_count += is_frame
            if packet.pts is None or not packet.time_base or packet.is_discard:
                continue
            time = float(packet.pts * packet.time_base)
            length = float((packet.duration or 0) * packet.time_base)
            end = max(end, time + length)
            if is_frame:
                if packet.dts is not None:  # Unlike pts, dts rises from packet to packet.
                    time += clock.offset(float(packet.dts * packet.time_base))
                timestamps.append(time)
                lengths.append(length)
        if self.frame_count == 0:
            raise MediaError(f"{self.name} holds no frames.")
        self._has_timestamps = bool(timestamps)
        self._check_whole(container, stream, end)
        return timestamps, lengths

    def sample_step(self, every: float = math.inf) -> float:
        """Return a `step` for `frames` that samples the whole video.

        It takes all frames of a short clip. Of a longer one it takes 50, or more if that is needed to have a frame
        at least `every` so many seconds.
        """
        step = min(every, self.duration / (SHORT_CLIP_FRAMES - 1))
        return step if self.frame_count > SHORT_CLIP_FRAMES and step >= _MILLISECOND else 0.0

    def frames(self, step: float = 0.0, run: int = 1) -> Generator[Frame, None, None]:
        """Yield `run` consecutive frames at each multiple of `step` seconds, or all frames if `step` is 0.

        A run starts with the frame that is on screen at that time, if the video holds that frame for longer than
        usual or than `step`. Otherwise it starts with the first frame at or after that time. No frame comes twice.
        """
        due = 0.0  # the time at which the next run starts
        yielded = 0
        damaged: list[float] = []
        held_beyond = min(self._held_beyond, step + _ROUNDING)
        with self._open() as (container, stream):
            can_seek = self._has_timestamps and container.format.name not in _UNINDEXED_CONTAINERS
            shown = self._decode(container, stream, damaged)
            while (item := next(shown, None)) is not None:
                time, until, frame = item
                is_held_when_due = until - time > held_beyond and until > due + 1e-6
                if step and time < due - 1e-6 and not is_held_when_due and yielded % run == 0:
                    continue
                yield Frame(round(max(time, 0.0), 3), displayed(frame, stream.sample_aspect_ratio), round(until, 3))
                yielded += 1
                if not step or yielded % run:
                    continue
                due = (math.floor(max(time, due) / step + 1e-6) + 1) * step
                if due - time > _SEEK_GAP_SECONDS and can_seek and stream.time_base:
                    if due > self.duration + 1e-3:
                        break
                    target = self._times[max(int(np.searchsorted(self._times, due)) - 1 - _REORDERED_FRAMES, 0)]
                    if target > until:
                        container.seek(int((self._start + target) / float(stream.time_base)), stream=stream)
                        shown = self._decode(container, stream, damaged)
        if not yielded:
            raise MediaError(f"{self.name} is damaged: none of its frames can be decoded.")
        if damaged:
            warn(f"{self.name} is damaged: {len(damaged)} of its frames were passed over.")

    def frame_at(self, time: float) -> Frame:
        """Return the frame that `frames` gave with this time."""
        earliest = time - _ROUNDING
        with closing(self.frames(max(earliest, 0.0))) as frames:
            frame = next(frames)
            return frame if frame.time >= earliest else next(frames, frame)

    def _decode(
        self, container: "InputContainer", stream: "VideoStream", damaged: list[float]
    ) -> Iterator[tuple[float, float, "VideoFrame"]]:
        """Yield each frame with the times at which it appears and is replaced, and add damaged ones to `damaged`."""
        import av

        time, clock = -1 / self._rate, _Clock(self._rate)
        on_screen = None
        for packet in container.demux(stream):
            try:
                frames = stream.decode(packet)
            except av.error.InvalidDataError:
                damaged.append(time)
                continue
            for frame in frames:
                since = time
                if frame.time is None:
                    time += 1 / self._rate
                else:
                    time = frame.time + clock.offset(frame.time) - self._start
                if on_screen is not None:
                    yield since, time, on_screen
                on_screen = frame
        if on_screen is not None:
            yield time, time + self._last_length, on_screen

    def _check_whole(self, container: "InputContainer", stream: "VideoStream", end: float) -> None:
        """Compare what the header promises with what the file holds. Streams without a header promise nothing."""
        kind = container.format.name
        if kind.startswith("mov") and stream.frames:
            missing = 1 - self.frame_count / stream.frames
        elif kind == "avi" and stream.frames and stream.time_base and self._has_timestamps:
            missing = 1 - end / float(stream.frames * stream.time_base)
        elif kind.startswith("matroska") and container.duration:
            promised = container.duration / 1e6
            missing = (promised - end - 2 / self._rate) / promised
        else:
            return
        if missing > _MAX_MISSING_SHARE:
            raise MediaError(
                f"{self.name} is cut off: {missing:.0%} of it is missing. "
                "Copy it again, or save what is left with `ffmpeg -i IN -c copy OUT`."
            )

    @contextmanager
    def _open(self) -> Iterator[tuple["InputContainer", "VideoStream"]]:
        import av

        # These go to the container alone. PyAV up to 17.0 copies plain `options` into an array with one entry for each
        # stream in the header, and FFmpeg reads past its end where streams appear later, as in MPEG files.
        options = {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
        with open_binary(self._source) as file:
            try:
                container = av.open(_Nameless(file), "r", container_options=options, **lenient_metadata())
            except (av.FFmpegError, OSError) as error:
                raise MediaError(
                    f"{self.name} is not a photo or video in a known format, or it is damaged or cut off."
                ) from error
            with container:
                pictures = av.stream.Disposition.attached_pic
                streams = [stream for stream in container.streams.video if not stream.disposition & pictures]
                if not streams:
                    raise MediaError(f"{self.name} has no video stream.")
                if streams[0].codec_context is None:
                    raise MediaError(f"{self.name} uses a video codec that cannot be decoded. Convert it to H.264.")
                streams[0].codec_context.options = {"max_pixels": str(MAX_PIXELS)}  # frames may outgrow the header
                try:
                    yield container, streams[0]
                except av.FFmpegError as error:
                    raise MediaError(f"{self.name} is damaged or cut off ({error.strerror}).") from error


def lenient_metadata() -> dict[str, Any]:
    """Return the arguments with which `av.open` takes tags that are not UTF-8. From version 19 on it needs none."""
    import av

    return {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}


class _Clock:
    """Makes timestamps continuous where they restart, as they do where two recordings were joined."""

    def __init__(self, rate: float) -> None:
        self._gap = 1 / rate
        self._offset = 0.0
        self._latest = -math.inf

    def offset(self, stamp: float) -> float:
        """Return the seconds to add to a timestamp. Timestamps must be passed in the order of their stream."""
        if stamp + self._offset < self._latest - _JITTER_FRAMES * self._gap:
            self._offset = self._latest + self._gap - stamp
        self._latest = max(self._latest, stamp + self._offset)
        return self._offset


class _Nameless:
    """A file without its name, so that FFmpeg goes by the content alone."""

    def __init__(self, file: BinaryIO) -> None:
        self.read, self.tell, self._seek = file.read, file.tell, file.seek

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return self._seek(offset, whence)
        except (OSError, ValueError):  # FFmpeg expects a status, and PyAV would print a traceback
            return -1


def _with_held_end(frames: Iterable[Frame]) -> Iterator[Frame]:
    """Repeat a held last frame at its end, as an encoder gives the last frame only the usual length."""
    frame = None
    for frame in frames:
        yield frame
    if frame is not None and frame.until - frame.time > _HELD_SECONDS:
        yield Frame(frame.until, frame.image)


def write_video(path: PathLike, frames: Iterable[Frame]) -> None:
    """Write frames, at their times, atomically as H.264 in MP4, without sound."""
    import av

    with atomic_path(path) as temporary, av.open(str(temporary), "w", format="mp4") as container:
        stream = container.add_stream("libx264", options={"crf": "20", "preset": "veryfast"})
        codec = stream.codec_context
        codec.time_base = _MILLISECOND
        last_pts = -1
        for frame in _with_held_end(frames):
            if last_pts < 0:
                codec.height, codec.width = (side + side % 2 for side in frame.image.shape[:2])
            picture = av.VideoFrame.from_ndarray(frame.image, format="rgb24")
            last_pts = picture.pts = max(last_pts + 1, round(frame.time / _MILLISECOND))
            picture.time_base = _MILLISECOND
            container.mux(stream.encode(picture))
        container.mux(stream.encode(None))
