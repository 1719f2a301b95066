"""How long an audit takes, beside embedding as many photos: python -m benchmarks.audit_speed [PART...]

A part that is not named keeps its last result.
"""

import csv
import shutil
import statistics
import tempfile
from pathlib import Path

import faceproof as fp
from benchmarks.common import ENGINES, FACEPROOF, data_folder, publish_parts
from benchmarks.speed import run, seconds
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.engines import Network
from faceproof.storage.files import write_csv

PEOPLE, TURNS = 102, 3
AUDITS = {"one condition": (["--condition", "mask/0.55"], 1), "quick": (["--quick"], 28)}


def quick(_):
    with tempfile.TemporaryDirectory() as folder:
        return {engine: quick_audit(engine, Path(folder, engine)) for engine in ENGINES}


def quick_audit(engine, out):
    elapsed = seconds(run, [*FACEPROOF, "audit", data_folder() / "lfw", "--quick", "--out", out, "--engine", engine])
    with (out / "results.csv").open(newline="") as file:
        kinds = {row["condition"] for row in csv.DictReader(file)} - {"clean"}
    return {"seconds": elapsed, "kinds": len(kinds)}


def against_embedding(data):
    """Time the commands `audit` and `embed`, each on as many pictures as the audit shows to the model.

    They take turns, and the median of each counts.
    """
    people = [sorted(path.glob("*.jpg"))[:2] for path in sorted((data / "lfw").iterdir())]
    pairs, results = [pair for pair in people if len(pair) == 2][:PEOPLE], {}
    photos = [photo for pair in pairs for photo in pair]
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "photos.csv")
        write_csv(table, ["path", "identity"], ([str(photo), photo.parent.name] for photo in photos))
        for name, (flags, conditions) in AUDITS.items():
            copies = Path(folder, name)
            copies.mkdir()
            pictures = PEOPLE * (2 + conditions)  # These are the reference, and the probe unaltered and degraded.
            for number in range(pictures):
                shutil.copy(photos[number % len(photos)], copies / f"{number}.jpg")
            model = ["--model", "mobileface"]
            commands = (
                [*FACEPROOF, "audit", table, "--out", f"{copies}-report", *model, *flags],
                [*FACEPROOF, "embed", copies, "--out", f"{copies}.npz", *model],
            )
            turns = [[seconds(run, command) for command in commands] for _ in range(TURNS)]
            audit, embed = map(statistics.median, zip(*turns, strict=True))
            results[name] = {"pictures": pictures, "audit": audit, "embed": embed, "ratio": audit / embed}
    return results


def aligned(_):
    with tempfile.TemporaryDirectory() as folder:
        return network_share(Path(folder))


def network_share(scratch):
    """Time a quick audit with its report, where fixed costs weigh most, on one thread as in each worker."""
    people = [path for path in sorted((data_folder() / "lfw").iterdir()) if len(list(path.glob("*.jpg"))) in (2, 3)]
    for person in people[:150]:
        list(fp.write_crops(fp.Recognizer(), person, scratch / "crops" / person.name))
    recognizer = fp.Recognizer(aligned=True, engine="onnxruntime", threads=1)
    network_seconds, untimed_call = [], Network.__call__

    def timed(network, batch):
        results = []
        elapsed = seconds(lambda: results.append(untimed_call(network, batch)))
        if network is backend_of(recognizer).model.network:
            network_seconds.append(elapsed)
        return results[0]

    Network.__call__ = timed
    total = seconds(lambda: fp.audit(recognizer, scratch / "crops", quick=True).save(scratch / "report"))
    return {"seconds": total, "share_in_network": sum(network_seconds) / total}


if __name__ == "__main__":
    publish_parts("audit_speed", quick, against_embedding, aligned)
