"""Harden real MobileFaceNets as a user would, test them on LFW and MFR2, and check the verdicts against labels."""

import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.audits import REPORTS
from benchmarks.common import publish_parts
from benchmarks.stacks import FMR, pair_list
from faceproof.auditing.sampling import choose_photos
from faceproof.datasets.layouts import read_dataset
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.views import CLEAN, OneOf, View
from faceproof.hardening.closing_audit import closing_audit
from faceproof.media.images import write_image
from faceproof.metrics.pair_scores import score_matrix
from faceproof.metrics.verification import threshold_at
from faceproof.storage.journal import Journal
from faceproof.training.recipe_files import load_recipe

MINUTES, PROBES, VERDICT_PEOPLE = 30, 1000, 500


def on_crop(kind, level, regions=("",)):
    return OneOf(views=tuple(View(fp.Degradation(kind, level, region), on_crop=True) for region in regions))


TRAINED = {
    "mask 0.8": on_crop("mask", 0.8),
    "rectangle 0.15": on_crop("rectangle", 0.15, ("eyes", "nose", "mouth")),
    "word 0.5": on_crop("word", 0.5, ("eyes", "nose", "mouth")),
    "motion blur 13": on_crop("motion_blur", 13),
    "16 px": on_crop("low_resolution", 16),
}
CELLS = {"clean": CLEAN, **TRAINED, "fence 0.3": on_crop("fence", 0.3)}


def lfw_sample(data, probes):
    samples = read_dataset(data / "lfw", own_pairs=False)[0].samples
    return samples, *choose_photos(samples, probes, 0, "lfw")


def rejections(models, data):
    """Compare each model's probes with the first one's references. Each cell has its own flat threshold."""
    samples, references, probes = lfw_sample(data, PROBES)
    same = samples.people()[probes, None] == samples.people()[references]
    embedders = [Embedder(model, Journal(None)) for model in models]
    gallery = embedders[0](samples.take(references)).vectors[0]

    def rejected(vectors):
        scores = score_matrix(vectors, gallery)
        return float(np.mean(scores[same] < threshold_at(scores[~same & np.isfinite(scores)], FMR)))

    tables = (embed(samples.take(probes), list(CELLS.values())).vectors for embed in embedders)
    before, after = (dict(zip(CELLS, map(rejected, table), strict=True)) for table in tables)
    removed = 1 - sum(after[cell] for cell in TRAINED) / sum(before[cell] for cell in TRAINED)
    return {"genuine_pairs": int(same.sum()), "before": before, "after": after, "share_removed": removed}


def figures_of(audit, verdict):
    """Return a closing audit's verdict, and for each model its threshold and its rates by condition."""
    figures = {"verdict": verdict}
    for row in audit.rows:
        if row["condition"] != "square":
            model = figures.setdefault(row["model"], {"threshold": row["threshold"]})
            model[row["condition"]] = {rate: row[rate] for rate in ("fnmr", "fmr", "fmr_both")}
    return figures


def verdicts(original, hardened, data, folder):
    """Set the predicted audit beside the same audit of labelled LFW crops."""
    samples, references, probes = lfw_sample(data, VERDICT_PEOPLE)
    aligner, people = fp.Recognizer(original), {samples.identities[row] for row in probes}
    for row in (*references, *probes):
        if samples.identities[row] in people:
            write_image(folder / "lfw" / samples.identities[row] / f"{row}.png", aligner.align(samples.paths[row]))
    models = [fp.Recognizer(model, aligned=True, workers=None) for model in (original, hardened.model)]
    labelled = closing_audit(models, folder / "lfw", load_recipe("harden", {}), VERDICT_PEOPLE, Journal(None))
    return {"predicted": figures_of(hardened.audit, hardened.verdict), "labelled": figures_of(*labelled[:2])}


def hardened_as_a_user(name, data):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["FACEPROOF_CACHE"] = str(folder / "cache")  # Aligning the photos is a part of the time.
        original, started, seconds = fp.export_model(name, folder / f"{name}.onnx"), time.monotonic(), {}

        def announce(_):
            seconds["before_training"] = time.monotonic() - started

        hardened = fp.harden(
            original, data=data / "fairface/train", out=folder / "hard", minutes=MINUTES, announce=announce
        )
        seconds["in_all"] = time.monotonic() - started
        shutil.copytree(folder / "hard", REPORTS / f"hardening-{name}", dirs_exist_ok=True)
        models = [fp.Recognizer(model, workers=None) for model in (original, hardened.model)]
        return {
            "seconds": seconds,
            "steps": hardened.steps,
            "samples_per_second": hardened.samples_per_second,
            "lfw_rejections": rejections(models, data),
            "mfr2_accuracy": [pair_list(model, data / "mfr2")[0]["accuracy"] for model in models],
            **verdicts(original, hardened, data, folder),
        }


def mobileface(data):
    return hardened_as_a_user("mobileface", data)


def mobileface_small(data):
    return hardened_as_a_user("mobileface-small", data)


def failed_runs(data):
    """Train with rates that are far too low, too high and far too high."""
    results = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["FACEPROOF_CACHE"] = str(folder / "cache")
        original = fp.export_model("mobileface-small", folder / "small.onnx")
        for name, rate in {"useless": 1e-6, "harmful": 0.06, "ruined": 0.3}.items():
            settings = {"faces": 1500, "steps": 30, "keep_best": False, "optimiser": {"rate": rate}}
            settings["validation"] = {"times": 1}
            hardened = fp.harden(original, data=data / "fairface/train", out=folder / name, **settings)
            results[name] = verdicts(original, hardened, data, folder)
    return results


if __name__ == "__main__":
    publish_parts("hardening", mobileface, mobileface_small, failed_runs)
