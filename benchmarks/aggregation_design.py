"""Compare the remedies of Hörmann's section 6.6 in short runs of `pifan-cpu`, on the validation split.

Pass the work folder of `tools.build_weights` as the argument to reuse the data in it.
"""

import sys
import tempfile
from functools import partial
from pathlib import Path

import faceproof as fp
from benchmarks.common import data_folder, publish
from faceproof.media.discovery import find_media
from faceproof.parallel.workers import chunked, map_chunks
from tools.aggregation import CLIPS, distances
from tools.robust.data import write_data

STEPS, FACES = 250, 3000
NO_BLEND = {"blend": False}
DESIGNS = {
    "as published": NO_BLEND,
    "no skip at the largest size": NO_BLEND | {"dropped_skips": 1},
    "mean pooling": NO_BLEND | {"pooling": "mean"},
    "relevance pooling": NO_BLEND | {"pooling": "relevance"},
    "DAN": NO_BLEND | {"ordered": True},
    "blend": {},
    "blend, mean pooling": {"pooling": "mean"},
    "blend, relevance pooling": {"pooling": "relevance"},
}


def train_and_measure(work, out, names):
    (name,) = names
    settings = {
        "steps": STEPS,
        "faces": FACES,
        "filled_borders": 0.75,
        "stages": [],
        "network": DESIGNS[name],
        "validation": {"people": 8, "times": 1},
    }
    trained = fp.train("pifan-cpu", data=work / "photos", out=out / name, detector="yunet-large", workers=1, **settings)
    clips = {key: CLIPS[key] for key in ("clean", "9 blurred", "10 blurred")}
    faces = list(map(Path, find_media(data_folder() / "fairface/validation")))[::30]
    return list(distances(fp.Recognizer(), faces, [str(trained.model)], clips).values())


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        work = Path(sys.argv[1] if sys.argv[1:] else scratch)
        write_data(data_folder(), work)
        results = map_chunks(partial(train_and_measure, work, Path(scratch, "runs")), chunked(DESIGNS, 1), workers=2)
        publish("aggregation_design", dict(zip(DESIGNS, results, strict=True)))
