"""Run `harden` on a model that `train` made, and measure its speed on a graph of IResNet-50's size."""

import shutil
import tempfile
from pathlib import Path

import faceproof as fp
from benchmarks.audits import REPORTS
from benchmarks.common import publish
from faceproof.auditing.results import MAPS
from faceproof.hardening.verdict import verdict_of
from tests.support.graphs import exported, iresnet


def condition_of(row):
    return None if row["condition"] in ("clean", *MAPS) else (row["condition"], row["level"], row["region"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        trained = fp.train("resnet18-cpu", data="synthetic", out=folder / "trained", steps=300).model
        fp.generate(out=folder / "people", seed=200, identities=250, per_identity=3)
        fp.generate(out=folder / "faces", seed=300, identities=1000, per_identity=1)
        hardened = fp.harden(trained, data=folder / "faces", out=folder / "hard", minutes=3, validate=folder / "people")
        shutil.copytree(folder / "hard", REPORTS / "hardening", dirs_exist_ok=True)
        # The closing audit of so short a run has only 30 probes.
        both = [fp.Recognizer(model, workers=None) for model in (trained, hardened.model)]
        conditions = list(dict.fromkeys(fp.Degradation(*key) for key in map(condition_of, hardened.audit.rows) if key))
        wider = fp.audit(both, folder / "people", quick=True, conditions=conditions, probes=500, same_references=True)
        large = exported(iresnet((3, 4, 14, 3), (64, 128, 256, 512), 112, 512), folder / "large.onnx", size=112)
        settings = {"faces": 100, "steps": 12, "batch": 8, "validation": {"people": 10, "times": 1}}
        speed = fp.train("harden", model=large, data=folder / "faces", out=folder / "large", **settings)
    figures = {"steps": hardened.steps, "samples_per_second": hardened.samples_per_second, "verdict": hardened.verdict}
    figures["verdict_on_500_probes"] = verdict_of(wider.rows)[0]
    publish("hardening", {"resnet18-cpu": figures, "iresnet50_samples_per_second": speed.samples_per_second})
