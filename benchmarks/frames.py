"""Frames a second of `identify --every 0` on 1080p video, which embeds every face of every frame.

The time is that of the whole command, with its start.
"""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

import faceproof as fp
from benchmarks.common import FACEPROOF, data_folder, publish
from faceproof.datasets.validation_split import validation_files
from faceproof.media.video import Frame, write_video

WIDTH, HEIGHT, RATE, FRAMES = 1920, 1080, 30, 450
ENGINES = {"default": {}, "onnxruntime": {"engine": "onnxruntime"}}
SMALLEST_FACE = 60
FACE_WIDTHS = (60, 140, 90, 200)  # In pixels. The first face is the smallest that is wanted.


def portraits():
    """Return London portraits whose faces have `FACE_WIDTHS`."""
    paths = [path for path in validation_files(data_folder(), "london") if path.parent.name == "smiling_front"]
    recognizer, photos = fp.Recognizer("mobileface"), []
    for path, width in zip(paths, FACE_WIDTHS, strict=False):
        photo = fp.read_image(path)
        box = recognizer.detect(photo)[0].box
        scale = width / (box[2] - box[0])
        photos.append(cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))
    return photos


def scene(photos):
    """The camera pans over a wall of textures, so that no part of a frame stays the same, and the people move too."""
    tiles = [cv2.resize(fp.read_image(path), (540, 540)) for path in validation_files(data_folder(), "textures")[:12]]
    wall = np.vstack([np.hstack(tiles[:6]), np.hstack(tiles[6:])])
    rng = np.random.default_rng(0)
    grain = rng.integers(0, 13, (HEIGHT, WIDTH, 1), np.uint8).repeat(3, axis=2)  # Noise is costly to decode.
    for number in range(FRAMES):
        image = wall[:, 2 * number : 2 * number + WIDTH].copy()
        left = 40 + number // 8
        for place, photo in enumerate(photos):
            top = round(220 + 200 * np.sin(number / 40 + place))
            image[top : top + len(photo), left : left + photo.shape[1]] = photo
            left += photo.shape[1] + 20
        yield Frame(number / RATE, cv2.add(image, np.roll(grain, rng.integers(HEIGHT), axis=0)))


def measure(clip, gallery, people, settings):
    flags = [text for key, value in settings.items() for text in (f"--{key}", value)]
    command = [
        *FACEPROOF,
        "identify",
        gallery,
        clip,
        "--every",
        "0",
        "--min-face",
        str(SMALLEST_FACE),
        "--json",
        *flags,
    ]
    started = time.perf_counter()
    found = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["faces"]
    seconds = time.perf_counter() - started
    named = {face["name"]: sum(end - start for start, end in face["times"]) for face in found if face["name"]}
    return {
        "frames_per_second": FRAMES / seconds,
        "share_of_time_named": sum(named.values()) / people / ((FRAMES - 1) / RATE),
        "strangers": len(found) - len(named),
    }


def main(scratch):
    photos, results = portraits(), {}
    with fp.Gallery(scratch / "people.db", fp.Recognizer("mobileface")) as gallery:
        for number, photo in enumerate(photos):
            gallery.add(str(number), photo)
    for people in (1, 2, 4):
        write_video(clip := scratch / f"{people}.mp4", scene(photos[:people]))
        results[f"{people} faces"] = {"megabits_per_second": clip.stat().st_size * 8e-6 * RATE / FRAMES} | {
            name: measure(clip, scratch / "people.db", people, settings) for name, settings in ENGINES.items()
        }
    publish("frames", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
