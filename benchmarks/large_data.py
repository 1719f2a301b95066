"""Time the opening of a million training images, as a pack and as cached photos, and measure the memory."""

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
from faceproof.storage.cache import CachedStore
from faceproof.training.crop_cache import CropRecord, photo_keys, store_path
from faceproof.training.recipe_files import load_recipe
from tests.support.packs import write_pack

PEOPLE, FACES_EACH = 20_000, 50

OPEN_AND_READ = """
import json, sys, time
import numpy as np
from faceproof.recognition.options import DetectionOptions
from faceproof.training.recipe_files import load_recipe
from faceproof.training.sources import Sources
def peak():
    return next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")) / 1024
recipe = load_recipe("resnet18-cpu", {})
sources = Sources(recipe, DetectionOptions(aligned=True), None)
started = time.perf_counter()
crops = sources.open(sys.argv[1], recipe.spec)
cost = {"images": len(crops), "seconds": time.perf_counter() - started, "peak_mb": peak()}
for row in np.random.default_rng(0).integers(len(crops), size=50_000).tolist():
    assert crops.read(row).pixels.shape in ((112, 112, 3), (8, 8, 3))
print(json.dumps(cost | {"peak_mb_after_50000_reads": peak()}))
"""


def opening(data):
    return json.loads(
        subprocess.run([sys.executable, "-c", OPEN_AND_READ, data], check=True, stdout=subprocess.PIPE).stdout
    )


def write_cached_photos(folder):
    """Write empty photos, and the cache that aligning them would have left.

    The crops have 8 px, as whole ones would take 38 GB. Opening reads only the store's index, and not the crops.
    """
    for person in range(PEOPLE):
        (folder / str(person)).mkdir(parents=True)
        for number in range(FACES_EACH):
            (folder / str(person) / f"{number}.jpg").touch()
    samples, template = read_dataset(folder, own_pairs=False)[0].samples, load_recipe("resnet18-cpu", {}).spec.alignment
    store = CachedStore(store_path(samples, Aligner.from_options(DetectionOptions(aligned=True), template)), CropRecord)
    record = CropRecord(b"any crop", np.zeros((8, 8, 3), np.uint8), np.zeros((5, 2), np.float32))
    store.fill(photo_keys(samples.paths), lambda missing: [record] * len(missing), record.pixels.nbytes)


def main(scratch):
    os.environ["FACEPROOF_CACHE"] = str(scratch / "cache")
    picture, results = io.BytesIO(), {}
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
