"""Measure `watch` with `mobileface`: python -m benchmarks.watch [PART...]

`latency` and `hour` need the stream server MediaMTX on the path.
"""

import json
import statistics
import subprocess
import tempfile
import threading
import time
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

import faceproof as fp
from benchmarks.common import FACEPROOF, publish_parts, resident_megabytes
from faceproof.gallery.gallery import matcher_of
from faceproof.gallery.watching import Watcher
from faceproof.media.discovery import find_media, labelled_media
from faceproof.recognition.recognizer import backend_of
from tests.support.processes import wait_until
from tests.support.streams import free_port, h264_packets, rtsp_address, rtsp_camera

MODEL, FPIR, RATE = "mobileface", 0.01, 25
ENROLLED, STRANGERS, VIEWS = 1000, 600, 12
LENGTHS = (1, 10, 100, 600)  # in frames that are looked at, of which a second has ten
CONDITIONS = [("motion_blur", 5), ("motion_blur", 9), ("underexposure", 2), ("noise", 12), ("mask", 0.55)]


def views(recognizer, photos, random):
    """Return the templates of a person's photos in turn, turned and mirrored, and every second one degraded."""
    pipeline, images = backend_of(recognizer).pipeline, []
    for number in range(VIEWS):
        image = fp.read_image(photos[number % len(photos)])
        if number % 2 and (faces := recognizer.detect(image)):
            kind, level = CONDITIONS[random.integers(len(CONDITIONS))]
            image = fp.Degradation(kind, level)(image, faces[0].landmarks, item=number)
        height, width = image.shape[:2]
        turn = cv2.getRotationMatrix2D((width / 2, height / 2), random.uniform(-10, 10), random.uniform(0.9, 1))
        images.append(cv2.warpAffine(np.ascontiguousarray(image[:, :: random.choice([1, -1])]), turn, (width, height)))
    return [found[0] for found in pipeline.embed_images(images) if found]


def first_name(matcher, templates, random):
    """Stand in view, and change to another of the views each half second. Return the first name and its frame."""
    watcher = Watcher(matcher, matcher.backend(), FPIR, None)
    shown = random.integers(len(templates), size=max(LENGTHS) // 5).repeat(5)
    for frame, view in enumerate(shown):
        for event in watcher.add(frame / 10, [templates[view]]):
            if event.name:
                return event.name, frame
    return None, max(LENGTHS)


def rates(enrolled, strangers, returning):
    recognizer, random = fp.Recognizer(MODEL), np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, fp.Gallery(Path(folder, "g.db"), recognizer) as gallery:
        table = recognizer.embed_many(list(enrolled))
        gallery.add_embeddings([enrolled[path] for path in table.paths], table.embeddings)
        matcher, false_frames, by_any_frame = matcher_of(gallery), [], []
        for templates in filter(None, (views(recognizer, photos, random) for photos in strangers)):
            false_frames.append(first_name(matcher, templates, random)[1])
            by_any_frame.append(any(answer.name for answer in matcher.search(templates, 1, FPIR, None)))
        results = {
            "strangers": len(false_frames),
            "named_within_frames": {length: float(np.mean(np.array(false_frames) < length)) for length in LENGTHS},
            "named_if_each_frame_were_identified": float(np.mean(by_any_frame)),
        }
        if returning:
            found = {
                name: first_name(matcher, views(recognizer, photos, random), random)
                for name, photos in returning.items()
            }
            right = np.array([frame if given == name else max(LENGTHS) for name, (given, frame) in found.items()])
            results["enrolled"] = len(right)
            results["rightly_named_within_frames"] = {length: float(np.mean(right < length)) for length in LENGTHS}
    return results


def track_rate(data):
    """A stranger counts as named if any track of theirs is, should a change of view start a new one."""
    people = defaultdict(list)
    for name, path in labelled_media(data / "lfw")[0]:
        people[name].append(path)
    by_photos = sorted(people, key=lambda name: -len(people[name]))
    strangers, enrolled = by_photos[:STRANGERS], by_photos[STRANGERS : STRANGERS + ENROLLED]
    fairface = list(find_media(data / "fairface/validation"))
    return {
        "lfw": rates(
            {people[name][0]: name for name in enrolled},
            [people[name] for name in strangers],
            {name: people[name][1:] for name in enrolled[:200]},
        ),
        "fairface": rates({path: path for path in fairface[:ENROLLED]}, [[path] for path in fairface[-STRANGERS:]], {}),
    }


@contextmanager
def door(data, speed=1):
    """Watch a 1080p stream in which, every 12 s, three people each walk by for 2 s. The second is a stranger.

    Yields the process, when each frame was sent, and each event with the time at which it was printed.
    """
    people = ["Colin_Powell", "Tony_Blair", "Serena_Williams"]
    photos = {name: sorted((data / "lfw" / name).iterdir()) for name in people}
    background = cv2.resize(fp.read_image(next(find_media(data / "textures"))), (1920, 1080))

    def frames():
        for name in people:
            yield from [background] * (2 * RATE)
            person = cv2.resize(fp.read_image(photos[name][1]), (400, 400))
            for step in range(2 * RATE):
                frame = background.copy()
                frame[300:700, 500 + 8 * step : 900 + 8 * step] = person
                yield frame

    port, events = free_port(), []
    with (
        tempfile.TemporaryDirectory() as folder,
        rtsp_camera(port, *h264_packets(frames(), RATE), speed * RATE) as sent,
    ):
        with fp.Gallery(Path(folder, "g.db"), fp.Recognizer(MODEL)) as gallery:
            for name in people[::2]:
                gallery.add(name, photos[name][0])
        command = [*FACEPROOF, "watch", f"{folder}/g.db", rtsp_address(port), "--json"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:

            def listen():
                for line in process.stdout:
                    events.append((time.monotonic(), json.loads(line)))

            threading.Thread(target=listen, daemon=True).start()
            try:
                yield process, sent, events
            finally:
                process.kill()


def latency(data):
    """Return the seconds from sending the first frame that shows someone to the line that names them."""
    with door(data) as (_, sent, events):
        time.sleep(12 * 9)
    arrivals = [when for frame, when in enumerate(sent) if frame % (12 * RATE) in (2 * RATE, 10 * RATE)][2:-1]
    named = [when for when, event in events if event["event"] == "identified"]
    delays = [min((when - arrival for when in named if when > arrival), default=np.inf) for arrival in arrivals]
    return {"arrivals": len(delays), "median_seconds": statistics.median(delays), "longest_seconds": max(delays)}


def hour(data):
    """Send an hour's frames at five times their speed, and read the memory after each ten minutes of them."""
    megabytes = {}
    with door(data, speed=5) as (process, sent, events):
        for minute in range(10, 61, 10):
            wait_until(lambda minute=minute: len(sent) >= minute * 60 * RATE, 600)
            megabytes[minute] = resident_megabytes(process.pid)
    return {"frames": len(sent), "events": len(events), "megabytes_by_minute": megabytes}


if __name__ == "__main__":
    publish_parts("watch", track_rate, latency, hour)
