"""How long a quick audit takes, and the share of an audit of aligned crops that is spent inside the network."""

import csv
import tempfile
from pathlib import Path

import faceproof as fp
from benchmarks.common import ENGINES, FACEPROOF, data_folder, publish
from benchmarks.speed import run, seconds
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.engines import Network


def quick(engine, out):
    elapsed = seconds(run, [*FACEPROOF, "audit", data_folder() / "lfw", "--quick", "--out", out, "--engine", engine])
    with (out / "results.csv").open(newline="") as file:
        kinds = {row["condition"] for row in csv.DictReader(file)} - {"clean", "square"}
    return {"seconds": elapsed, "kinds": len(kinds)}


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
    with tempfile.TemporaryDirectory() as folder:
        results = {"quick": {engine: quick(engine, Path(folder, engine)) for engine in ENGINES}}
        publish("audit_speed", results | {"aligned": network_share(Path(folder))})
