"""Peak memory of whole commands: for ten times the photos, a video ten times as long, and a very large photo."""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image

from benchmarks.common import FACEPROOF, data_folder, lfw_photos, publish
from faceproof.media.discovery import find_media
from faceproof.media.video import Frame, Video, write_video

# A child's peak starts at its parent's size, so a small process in between does the measuring.
MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024, time.perf_counter() - started)
"""


def cost(*arguments, where=("--workers", "1")):
    command = [sys.executable, "-c", MEASURE, *FACEPROOF, *map(str, arguments), *where]
    peak, seconds = map(float, subprocess.run(command, check=True, capture_output=True).stdout.split())
    return {"peak_mb": peak, "seconds": seconds}


def looped_clips(path, seconds):
    images = [frame.image for clip in find_media(data_folder() / "grid") for frame in Video(clip).frames()]
    frames = itertools.islice(itertools.cycle(images), 25 * seconds)
    write_video(path, (Frame(index / 25, image) for index, image in enumerate(frames)))


def main(scratch):
    results = {
        f"embed {count} photos with {model}": cost(
            "embed", *lfw_photos(count), "--out", scratch / "e.npz", "--model", model
        )
        for model in ("dlib", "mobileface")
        for count in (700, 7000)
    }
    (photo,) = lfw_photos(1)
    cost("gallery", "add", scratch / "g.db", photo, "--name", "someone")
    for seconds in (60, 600):
        looped_clips(scratch / "clip.mp4", seconds)
        results[f"identify {seconds} s of video"] = cost("identify", scratch / "g.db", scratch / "clip.mp4")
        results[f"verify {seconds} s of video"] = cost("verify", photo, scratch / "clip.mp4")
    Image.open(photo).resize((8000, 6000), Image.Resampling.BICUBIC).save(scratch / "large.jpg")
    results["detect in 48 megapixels"] = cost("detect", scratch / "large.jpg")
    results["the same with yunet-large"] = cost("detect", scratch / "large.jpg", "--detector", "yunet-large")
    publish("memory", results)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
