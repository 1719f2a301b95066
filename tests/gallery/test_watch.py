import json
import shutil
import signal
import subprocess
import threading
import time
from contextlib import closing
from itertools import count, islice, repeat
from pathlib import Path

import cv2
import numpy as np
import pytest

import faceproof as fp
from faceproof.gallery.gallery import matcher_of
from faceproof.gallery.watching import Watcher, search_share
from faceproof.media import streams
from faceproof.media.addresses import shown_address
from faceproof.recognition.face_templates import FaceTemplate
from tests.support.photos import eileen, grace, scene, write_clip
from tests.support.processes import FACEPROOF, wait_until
from tests.support.streams import PASSWORD, free_port, h264_packets, http_server, rtsp_address, rtsp_camera, send_jpegs

needs_mediamtx = pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs the stream server MediaMTX")


def showing(person=None, x=100):
    return scene(*([(person(), x, 20)] if person else []))


def story(events):
    return [(event.event, event.track, event.name) for event in events]


def at_ten_a_second(*people):
    return [(number / 10, showing(person, 100 + 2 * number)) for number, person in enumerate(people)]


def test_people_enter_are_named_and_leave(gallery):
    events = list(gallery.watch(at_ten_a_second(*[grace] * 4, None, grace, *[None] * 12, eileen, grace)))
    assert story(events) == [
        *[("enter", 1, None), ("identified", 1, "Grace"), ("leave", 1, "Grace")],
        *[
            ("enter", 2, None),
            ("enter", 3, None),
            ("identified", 3, "Grace"),
            ("leave", 2, None),
            ("leave", 3, "Grace"),
        ],
    ]
    assert [event.time for event in events[:4]] == [0, 0, 0.5, 1.8]
    assert np.allclose(events[0].box, (185, 75, 280, 185), atol=20)


def test_a_stranger_in_the_same_place_does_not_inherit_the_name(gallery):
    events = story(gallery.watch(at_ten_a_second(grace, grace, eileen, eileen)))
    assert [event for event in events if event[1] == 2] == [("enter", 2, None), ("leave", 2, None)]


def test_events_come_before_the_frames_end_and_a_new_enrolment_counts(gallery):
    events = gallery.watch(repeat(showing(eileen)))
    assert next(events).event == "enter"
    gallery.add("Eileen", "eileen.png")
    assert next(events).name == "Eileen"


def test_a_file_prints_a_line_for_each_event_and_identify_keeps_the_order_of_time(gallery, cli):
    write_clip("door.mp4", [showing(person) for person in [eileen] * 3 + [None] * 13 + [grace] * 9])
    lines = cli("watch", "staff.db", "door.mp4", "--json").lines
    assert [(line["event"], line["track"], line["name"], line["time"]) for line in lines] == [
        *[("enter", 1, None, 0), ("leave", 1, None, 0.2)],
        *[("enter", 2, None, 1.6), ("identified", 2, "Grace", 1.6), ("leave", 2, "Grace", 2.4)],
    ]
    assert all(len(line["box"]) == 4 for line in lines)
    assert [person.name for person in gallery.identify("door.mp4")] == [None, "Grace"]
    assert "is a photo" in cli("watch", "staff.db", "grace.png", status=1).err
    assert "does not exist" in cli("watch", "staff.db", "gone.mp4", status=1).err
    cli("watch", "staff.db", "door.mp4", "--fpir", "1.5", status=2)


def test_a_track_never_spends_more_than_its_rate(gallery, monkeypatch):
    assert 0.999 < sum(map(search_share, range(1, 10**5))) < 1
    matcher, rates, random = matcher_of(gallery), [], np.random.default_rng(0)
    watcher, search = Watcher(matcher, matcher.backend(), 0.01, None), matcher.search
    monkeypatch.setattr(matcher, "search", lambda *arguments: rates.append(arguments[2]) or search(*arguments))
    stranger = fp.Recognizer().embed("eileen.png")
    for frame in range(3000):
        view = stranger + 0.005 * random.normal(size=128)
        assert not any(event.name for event in watcher.add(frame / 10, [FaceTemplate(view / np.linalg.norm(view))]))
    assert 10 < len(rates) < 30
    assert sum(rates) < 0.01


def test_passers_by_leave_nothing_behind(gallery):
    matcher = matcher_of(gallery)
    watcher = Watcher(matcher, matcher.backend(), 0.01, None)
    for number, vector in enumerate(np.eye(128, dtype=np.float32)):
        list(watcher.add(number / 2, [FaceTemplate(vector)]))
        assert len(watcher._visits) == len(watcher._tracker.people()) <= 3


def test_a_slow_reader_gets_the_newest_frame():
    numbered = (np.full((64, 64, 3), number % 250, np.uint8) for number in count())
    with (
        http_server(lambda handler: send_jpegs(handler, numbered)) as address,
        closing(streams.stream_frames(address, 0)) as frames,
    ):
        seen = []
        for _, image in islice((frame for frame in frames if frame[1] is not None), 3):
            seen.append(int(image.mean().round()))
            time.sleep(1)
    assert min(np.diff(seen)) > 5
    wait_until(lambda: all(thread.name != "faceproof stream" for thread in threading.enumerate()), 10)


def test_an_http_camera_that_hangs_up_is_called_again(gallery):
    people = iter([eileen, grace])
    with (
        http_server(lambda handler: send_jpegs(handler, [showing(next(people, grace))] * 15)) as address,
        pytest.warns(fp.FaceproofWarning) as caught,
        closing(gallery.watch(address)) as events,
    ):
        assert next(event for event in events if event.name).name == "Grace"
    assert not any(PASSWORD in str(warning.message) for warning in caught)


def test_a_file_on_a_server_is_watched_whole_and_once(gallery):
    clip = write_clip(Path("clip.mp4"), [showing(grace)] * 5, options={"movflags": "faststart"}).read_bytes()

    def send(handler):
        handler.send_response(200)
        handler.send_header("Content-Length", str(len(clip)))
        handler.end_headers()
        handler.wfile.write(clip)

    with http_server(send) as address:
        assert [(event.event, event.time) for event in gallery.watch(address)] == [
            ("enter", 0),
            ("identified", 0),
            ("leave", 0.4),
        ]


def test_a_camera_gives_bgr_frames(gallery, monkeypatch):
    class Camera:
        def __init__(self, device):
            self.is_there = device == 0

        def read(self):
            time.sleep(0.04)
            return self.is_there, cv2.cvtColor(showing(grace), cv2.COLOR_RGB2BGR)

        def release(self):
            pass

    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    with closing(streams.stream_frames("0", 0)) as frames:
        assert np.array_equal(next(frames)[1], showing(grace))
    with pytest.raises(fp.MediaError, match="Camera 1 cannot be read"):
        next(gallery.watch(1))


@needs_mediamtx
@pytest.mark.slow
def test_an_rtsp_server_is_killed_and_comes_back(gallery, cli):
    port, (packets, size) = free_port(), h264_packets([showing(grace)] * 25)
    with Path("out").open("w") as out, Path("err").open("w") as err:
        with rtsp_camera(port, packets, size):
            refused = cli("watch", "staff.db", rtsp_address(port, f"not-{PASSWORD}"), status=1)
            assert "401" in refused.err or "uthoriz" in refused.err
            process = subprocess.Popen(
                [*FACEPROOF, "watch", "staff.db", rtsp_address(port), "--json"], stdout=out, stderr=err
            )
            try:
                wait_until(lambda: "identified" in Path("out").read_text())
            except BaseException:
                process.kill()
                raise
        try:
            wait_until(lambda: "leave" in Path("out").read_text())
            with rtsp_camera(port, packets, size):
                wait_until(lambda: Path("out").read_text().count("identified") == 2)
                process.send_signal(signal.SIGINT)
                assert process.wait(30) == 130
        finally:
            process.kill()
    lines, notes = Path("out").read_text(), Path("err").read_text()
    events = [(line["event"], line["track"]) for line in map(json.loads, lines.splitlines())]
    assert events == [("enter", 1), ("identified", 1), ("leave", 1), ("enter", 2), ("identified", 2)]
    assert ("was lost" in notes, "is back" in notes, "Traceback" in notes) == (True, True, False)
    assert PASSWORD not in lines + notes + refused.err


@pytest.mark.parametrize(
    "address",
    [
        "rtsp://admin:SECRET@cam:554/a",
        "rtsp://admin:SE@C/RET@cam/a",
        "RTSP://cam/user=admin&password=SECRET&channel=1",
        "http://cam/video?pwd=SE@CRET",
        "http:/admin:SECRET@cam/video",
    ],
)
def test_no_part_of_a_password_is_shown(address):
    assert not any(part in shown_address(address) for part in ("SE", "RET"))


def test_a_wrong_address_fails_at_once_and_other_commands_point_to_watch(gallery, cli, recognizer):
    address = rtsp_address(free_port())
    assert "refused" in (error := cli("watch", "staff.db", address, status=1).err)
    assert PASSWORD not in error
    commands = [["identify", "staff.db"], ["detect"], ["verify", "grace.png"], ["gallery", "add", "new.db"], ["audit"]]
    for command in [*commands, ["group", "--out", "out"], ["watch", "staff.db", "door.mp4"]]:
        error = cli(*command, address, status=1).err
        assert "faceproof watch" in error
        assert PASSWORD not in error
    for source in (address, Path(address)):
        (failure,) = recognizer.embed_many([source]).failed
        assert "faceproof watch" in str(failure.error)
        assert PASSWORD not in str(failure.to_dict())
