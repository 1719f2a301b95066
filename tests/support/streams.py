"""Stream servers on loopback: MediaMTX for RTSP, and a small one that sends JPEG files as an IP camera does."""

import socket
import subprocess
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path

import av

from tests.support.photos import encoded
from tests.support.processes import wait_until

PASSWORD = "s3cret-Pw"
_CONFIG = """
logLevel: error
rtspAddress: 127.0.0.1:{port}
rtspTransports: [tcp]
rtmp: no
hls: no
webrtc: no
srt: no
authInternalUsers:
  - user: admin
    pass: {password}
    permissions: [{{action: read}}, {{action: publish}}]
paths:
  door:
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def rtsp_address(port, password=PASSWORD):
    return f"rtsp://admin:{password}@127.0.0.1:{port}/door"


def h264_packets(images, rate=25):
    """Encode as a camera does: no reordered frames, and a key frame each second."""
    codec = av.CodecContext.create("libx264", "w")
    codec.time_base, codec.pix_fmt = Fraction(1, rate), "yuv420p"
    codec.options = {"preset": "veryfast", "tune": "zerolatency", "g": str(rate), "crf": "23"}
    packets = []
    for number, image in enumerate(images):
        if not number:
            codec.height, codec.width = image.shape[:2]
        frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        frame.pts = number
        packets += map(bytes, codec.encode(frame))
    return packets, (codec.width, codec.height)


@contextmanager
def rtsp_camera(port, packets, size, rate=25):
    """Serve the packets in a loop, in real time, and kill the server at the end. Yields when each was sent."""
    sent, stop = [], threading.Event()

    def publish():
        options = {"rtsp_transport": "tcp"}
        with suppress(av.FFmpegError, OSError), av.open(rtsp_address(port), "w", "rtsp", options=options) as container:
            stream = container.add_stream("libx264", rate=rate)
            stream.width, stream.height = size
            started = time.monotonic()
            for number in count():
                if stop.wait(max(0, started + number / rate - time.monotonic())):
                    break
                packet = av.Packet(packets[number % len(packets)])
                packet.stream, packet.time_base, packet.pts, packet.dts = stream, Fraction(1, rate), number, number
                container.mux(packet)
                sent.append(time.monotonic())

    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "mediamtx.yml")
        config.write_text(_CONFIG.format(port=port, password=PASSWORD))
        server = subprocess.Popen(["mediamtx", str(config)], cwd=folder)
        publisher = threading.Thread(target=publish, daemon=True)
        try:
            wait_until(lambda: _is_listening(port), 30)
            publisher.start()
            wait_until(lambda: len(sent) > 2, 30)
            yield sent
        finally:
            server.kill()
            server.wait()
            stop.set()
            publisher.join(10)


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def http_server(respond):
    """Answer each request with `respond(handler)`, and yield the address."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            with suppress(OSError):
                respond(self)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.block_on_close = False
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://admin:{PASSWORD}@127.0.0.1:{server.server_port}/video?pwd={PASSWORD}"
        finally:
            server.shutdown()


def send_jpegs(handler, images, rate=25):
    handler.send_response(200)
    handler.send_header("Content-Type", "multipart/x-mixed-replace;boundary=frame")
    handler.end_headers()
    for image in images:
        jpeg = encoded(image, "JPEG", quality=90)
        handler.wfile.write(
            b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%s\r\n" % (len(jpeg), jpeg)
        )
        time.sleep(1 / rate)
