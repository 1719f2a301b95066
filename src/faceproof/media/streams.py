"""Read the frames of a camera, a network stream, a file or a caller's own iterable, for as long as they come.

A live source is read by a thread of its own, which keeps only the newest frame. So a slow reader never falls behind.
"""

import math
import os
import re
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING

import cv2
import numpy as np

from faceproof.errors import MediaError, UsageError, warn
from faceproof.media.addresses import is_address, shown_address
from faceproof.media.display_matrix import displayed
from faceproof.media.images import read_image
from faceproof.media.inputs import describe, is_open_file
from faceproof.media.opening import open_media
from faceproof.media.pixels import MAX_PIXELS
from faceproof.media.video import CONTAINERS, Video, lenient_metadata
from faceproof.storage.files import PathLike

if TYPE_CHECKING:
    from av import Packet

Stream = int | PathLike | Iterable[np.ndarray] | Iterable[tuple[float, np.ndarray]]
# The time in seconds, and the RGB picture. Without a picture, it only tells that time passes during an outage.
TimedFrame = tuple[float, np.ndarray | None]
# This is a frame's time in a recording (None for a live source), and a function that converts the frame to RGB.
# Most frames are dropped, so they are converted only when they are asked for.
_Arrival = tuple[float | None, Callable[[], np.ndarray]]

_CAMERA = re.compile(r"\d{1,3}|/dev/(video\d+|v4l/.+)")
_SILENCE_SECONDS = 5  # A server that sends nothing for this long counts as gone.
_TICK_SECONDS = 0.5
_FIRST_RETRY_SECONDS, _LAST_RETRY_SECONDS = 0.25, 2.0
_LOAD_WINDOW_SECONDS, _MIN_IDLE_SHARE = 2.0, 0.05
_OPTIONS = {
    # A playlist must not lead to a file of this machine.
    "protocol_whitelist": "rtsp,rtsps,rtmp,rtmps,http,https,tcp,tls,rtp,udp,crypto",
    "format_whitelist": f"rtsp,sdp,rtp,hls,mpjpeg,mjpeg,jpeg_pipe,live_flv,{CONTAINERS}",
    "rtsp_transport": "tcp",  # Over UDP, a lost packet smears the picture until the next key frame.
    "allowed_media_types": "video",
    "analyzeduration": "100000",  # FFmpeg would otherwise hold back the first seconds, to learn the frame rate.
    "fpsprobesize": "0",
}


def stream_frames(source: Stream, every: float) -> Generator[TimedFrame, None, None]:
    """Yield frames that lie at least about `every` seconds apart. Time counts from the first frame."""
    text = os.fspath(source) if isinstance(source, str | os.PathLike) else str(source) if type(source) is int else ""
    if is_address(text):
        address = re.sub(r"^(\w+):/+", lambda scheme: f"{scheme[1].lower()}://", text)
        yield from _LiveReader(partial(_network_frames, address), shown_address(text)).frames(every)
    elif _CAMERA.fullmatch(text) and (type(source) is int or not os.path.isfile(text)):  # noqa: PTH113 (never raises)
        device = int(text) if text.isdigit() else text
        yield from _LiveReader(partial(_camera_frames, device), f"Camera {text}").frames(every)
    elif isinstance(source, str | os.PathLike | bytes) or is_open_file(source):
        video = open_media(source)  # type: ignore[arg-type]
        if not isinstance(video, Video):
            raise MediaError(f"{describe(source)} is a photo. Use `identify` for it.")
        with closing(video.frames(every)) as frames:
            yield from ((frame.time, frame.image) for frame in frames)
    elif isinstance(source, Iterable) and not (isinstance(source, np.ndarray) and source.ndim != 4):
        yield from _own_frames(source, every)
    else:
        raise UsageError(f"{describe(source)} is no camera, address, video file or iterable of frames.")


def _own_frames(frames: Iterable[np.ndarray | tuple[float, np.ndarray]], every: float) -> Iterator[TimedFrame]:
    """Frames that have a time keep it. The others get that of their arrival, and none of them is passed over."""
    started, last = None, -math.inf
    for frame in frames:
        if not isinstance(frame, tuple):
            started = started or time.monotonic()
            yield time.monotonic() - started, read_image(frame)
        elif len(frame) != 2 or not isinstance(frame[0], Real) or not frame[0] >= last:
            raise UsageError("A frame is an RGB array, or a pair of its time and the array. Times must not decrease.")
        elif _is_due(frame[0], last, every):
            last = float(frame[0])
            yield last, read_image(frame[1])


def _is_due(now: float, last: float, every: float) -> bool:
    return now - last >= every - 1e-3


class _LiveReader:
    """Connects again and again after an outage. Only the first connection may fail, as the address is then wrong."""

    def __init__(self, connect: Callable[[], Generator[_Arrival, None, None]], name: str) -> None:
        self._connect, self._name = connect, name
        self._changed = threading.Condition()
        self._newest: tuple[float, Callable[[], np.ndarray]] | None = None
        self._started: float | None = None
        self._is_recording = self._is_over = False
        self._is_out = False
        self._news: list[str] = []  # The caller's thread gives these warnings, as it may catch them.
        self._error: BaseException | None = None

    def frames(self, every: float) -> Iterator[TimedFrame]:
        thread = threading.Thread(target=self._read, name="faceproof stream", daemon=True)
        thread.start()
        last = -math.inf
        try:
            while True:
                with self._changed:
                    self._changed.wait_for(lambda: self._newest or self._is_over, _TICK_SECONDS)
                    newest, news, is_over = self._newest, self._news, self._is_over
                    self._newest, self._news = None, []
                    self._changed.notify_all()
                for message in news:
                    warn(message)
                if newest and _is_due(newest[0], last, every):
                    last = newest[0]
                    yield last, newest[1]()
                elif newest is None and is_over:
                    break
                elif newest is None and self._started and not self._is_recording:
                    yield self._clock(), None
        finally:
            with self._changed:
                self._is_over = True
                self._changed.notify_all()
            thread.join(_TICK_SECONDS)  # A silent server would keep it for longer, and it then ends by itself.
        if self._error:
            raise self._error

    def _clock(self) -> float:
        return time.monotonic() - (self._started or time.monotonic())

    def _set_out(self, is_out: bool, news: str) -> None:
        if is_out != self._is_out:
            self._is_out = is_out
            self._news.append(f"At {self._clock():.1f} s, {self._name} {news}.")

    def _read(self) -> None:
        pause = _FIRST_RETRY_SECONDS
        try:
            while not self._is_over:
                cause = self._read_connection()
                if self._started is None or (cause and self._is_recording):
                    raise MediaError(f"{self._name} cannot be read: {cause or 'it holds no frames'}.")
                if self._is_recording:
                    break
                with self._changed:
                    pause = min(2 * pause, _LAST_RETRY_SECONDS) if self._is_out else _FIRST_RETRY_SECONDS
                    self._set_out(True, f"was lost ({cause or 'it ended'}), and is tried again until it is back")
                    self._changed.wait_for(lambda: self._is_over, pause)
        except BaseException as error:  # It is raised again in the caller's thread.
            self._error = error
        with self._changed:
            self._is_over = True
            self._changed.notify_all()

    def _read_connection(self) -> str | None:
        """Pass on frames until the connection ends, and return the cause if it failed."""
        try:
            with closing(self._connect()) as arrivals:
                for recorded_time, picture in arrivals:
                    with self._changed:
                        self._started = self._started or time.monotonic()
                        self._set_out(False, "is back")
                        self._is_recording = recorded_time is not None
                        if self._is_recording:  # A file on a server can wait, so none of its frames is dropped.
                            self._changed.wait_for(lambda: self._newest is None or self._is_over)
                        if self._is_over:
                            break
                        self._newest = self._clock() if recorded_time is None else recorded_time, picture
                        self._changed.notify_all()
        except MediaError as error:
            return str(error)
        return None


def _camera_frames(device: int | str) -> Generator[_Arrival, None, None]:
    camera = cv2.VideoCapture(device)
    try:
        while (frame := camera.read())[0]:
            yield None, partial(cv2.cvtColor, frame[1], cv2.COLOR_BGR2RGB)
        raise MediaError("it is not connected, another program uses it, or you lack the right to")
    finally:
        camera.release()


def _network_frames(address: str) -> Generator[_Arrival, None, None]:
    import av

    try:
        with av.open(address, container_options=_OPTIONS, timeout=_SILENCE_SECONDS, **lenient_metadata()) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise MediaError("it has no video stream that can be decoded")
            stream = container.streams.video[0]
            stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
            is_recording = address.startswith("http") and bool(container.duration)
            aspect = stream.sample_aspect_ratio  # A picture may be asked for after the stream is closed.
            start = (container.start_time or 0) / av.time_base
            packets = container.demux(stream)
            for packet in packets if is_recording else _keeping_up(packets):
                with suppress(av.error.InvalidDataError):  # A stream that is joined midway begins with such packets.
                    for frame in stream.decode(packet):
                        yield (frame.time or 0) - start if is_recording else None, partial(displayed, frame, aspect)
    except (av.FFmpegError, OSError, ValueError) as error:
        # The error's own text holds the address, and with it the password.
        is_silent = isinstance(error, av.error.ExitError)
        cause = f"it was silent for {_SILENCE_SECONDS} s" if is_silent else getattr(error, "strerror", None)
    else:
        return
    raise MediaError(cause or "its address is not valid")


def _keeping_up(packets: Iterator["Packet"]) -> Iterator["Packet"]:
    """Skip to the next key frame whenever decoding leaves no time to wait for packets, as a backlog then grows."""
    window_start = asked = time.monotonic()
    waited, is_skipping = 0.0, False
    for packet in packets:
        now = time.monotonic()
        waited += now - asked
        if now - window_start > _LOAD_WINDOW_SECONDS:
            is_skipping |= waited < _MIN_IDLE_SHARE * (now - window_start)
            window_start, waited = now, 0.0
        is_skipping &= not packet.is_keyframe
        if not is_skipping:
            yield packet
        asked = time.monotonic()
