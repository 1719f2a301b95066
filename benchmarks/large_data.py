"""Opening a million images to train on, as a pack and as cached photos, and the memory while they are read."""

import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.common import publish
from faceproof.datasets.layouts import read_dataset
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.options import DetectionOptions
from faceproof.training.crop_cache import ROW, cache_of, photo_keys
from faceproof.training.recipe_files import load_recipe
from tests.support.packs import write_pack

PEOPLE, FACES_EACH = 20_000, 50

OPEN_AND_READ = """
import json, sys, time
import numpy as np
from faceproof.recognition.aligner import Aligner
from faceproof.recognition.options import DetectionOptions
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sources import Sources
def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) / 1024
recipe = load_recipe("resnet18-cpu", {})
sources = Sources(recipe, Aligner.from_options(DetectionOptions(aligned=True)), None)
started = time.perf_counter()
crops = sources.open(sys.argv[1], recipe.spec)
cost = {"images": len(crops), "seconds": time.perf_counter() - started, "peak_mb": peak()}
for row in np.random.default_rng(0).integers(len(crops), size=50_000).tolist():
    assert crops.read(row).pixels.shape == (112, 112, 3)
print(json.dumps(cost | {"peak_mb_after_50000_reads": peak()}))
"""


def opening(data):
    return json.loads(
        subprocess.run([sys.executable, "-c", OPEN_AND_READ, data], check=True, stdout=subprocess.PIPE).stdout
    )


def write_cached_photos(folder):
    """Empty photos, with the cache that aligning would have left: 38 GB of black crops, in a sparse file."""
    for person in range(PEOPLE):
        (folder / str(person)).mkdir(parents=True)
        for number in range(FACES_EACH):
            (folder / str(person) / f"{number}.jpg").touch()
    samples, template = read_dataset(folder, own_pairs=False)[0].samples, load_recipe("resnet18-cpu", {}).spec.alignment
    cache = cache_of(samples, Aligner.from_options(DetectionOptions(aligned=True), template))
    rows = np.zeros(len(samples), ROW)
    rows["key"], rows["slot"] = photo_keys(samples.paths), np.arange(len(rows))
    cache.mkdir(parents=True)
    rows.tofile(cache / "index")
    with (cache / "pixels").open("wb") as pixels:
        pixels.truncate(len(rows) * 3 * 112**2)


def main(scratch):
    os.environ["FACEPROOF_CACHE"], picture, results = str(scratch / "cache"), io.BytesIO(), {}
    Image.linear_gradient("L").resize((112, 112)).save(picture, "JPEG")
    for name, listed in (("pack", True), ("pack without its list of people", False)):
        results[name] = opening(
            write_pack(scratch / "a.rec", PEOPLE * [FACES_EACH * [picture.getvalue()]], listed=listed)
        )
    write_cached_photos(scratch / "photos")
    publish("large_data", results | {"cached photos": opening(scratch / "photos")})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
