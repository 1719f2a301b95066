"""`--robust` against the built-in model, on the same pairs: python -m benchmarks.robust [PART...]

The suites' baselines are those that `benchmarks.audits` wrote. A part that is not named keeps its last result.
"""

import csv
import shutil
import tempfile
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.audits import REPORTS, audits
from benchmarks.common import RESULTS, lfw_photos, publish_parts
from benchmarks.error_rates import FPIR
from benchmarks.speed import one_core, seconds
from faceproof.datasets.protocols import Samples
from faceproof.datasets.validation_split import validation_files
from faceproof.evaluation.embedding import Embedder
from faceproof.evaluation.views import CLEAN, View
from faceproof.media.discovery import find_media
from faceproof.media.images import write_image
from faceproof.parallel.workers import chunked
from faceproof.storage.journal import Journal
from tools.robust.validation import filled_shares, london

UNSEEN = {"sticker": (0.02, 0.05, 0.1), "fence": (0.1, 0.2, 0.3), "confetti": (0.05, 0.15, 0.25)}
SEEN = {"mask": ("mask", 0.55), "rectangle": ("rectangle", 0.1, "nose"), "word": ("word", 0.3, "eyes")}

RATES = (1e-2, 1e-3, 1e-4)


def embed(paths, identity, recognizer=None):
    table = (recognizer or fp.Recognizer(workers=None)).embed_many(list(paths))
    return np.array(table.embeddings), np.array([identity(Path(path)) for path in table.paths])


def false_match_rates(recognizer, vectors, people):
    """Measure the rates by a direct matrix product, which shares no code with the calibration."""
    scores = (vectors @ vectors.T)[people[:, None] < people]
    rates = {f"{rate:g}": float(np.mean(scores >= recognizer.threshold(rate))) for rate in RATES}
    return {"people": len(set(people)), "pairs": len(scores)} | rates


def both(model="dlib", **options):
    options["flat_threshold"] = True  # This compares the networks, and not their cohorts.
    return {"built-in": fp.Recognizer(model, **options), "robust": fp.Recognizer(model, robust=True, **options)}


def accuracy(data, model_name="dlib"):
    def figures(recognizer, test):
        result = fp.evaluate(recognizer, data / test)
        return {"accuracy": result.accuracy, "failed_images": result.failed_images}

    models = both(model_name, workers=None).items()
    return {test: {label: figures(model, test) for label, model in models} for test in ("lfw", "mfr2")}


def suite(data, name):
    """Audit the robust model, and return the rows of the built-in model's stored audit and of this one."""
    audit = fp.audit(fp.Recognizer(robust=True, flat_threshold=True, workers=None), **audits(data)[name])
    files = [RESULTS / "audits" / f"{name}{suffix}.csv" for suffix in ("", "-robust")]
    shutil.copyfile(audit.save(REPORTS / f"{name}-robust").with_name("results.csv"), files[1])
    return [list(csv.DictReader(file.read_text(encoding="utf-8-sig").splitlines())) for file in files]


def mean_accuracy(rows, **cells):
    return np.mean([float(row["accuracy"]) for row in rows if cells.items() <= row.items()])


def occlusion(data):
    tables, results = suite(data, "lfw-occlusion"), {}
    clean = [mean_accuracy(rows, condition="clean") for rows in tables]
    for kind in ("rectangle", "word"):
        results[kind] = {}
        for region in ("eyes", "nose", "mouth", "outside", "mean"):
            before, after = (mean_accuracy(rows, condition=kind, region=region) for rows in tables)
            regained = (after - before) / (clean[0] - before)
            results[kind][region] = {"built-in": before, "robust": after, "regained": regained}
    return {"clean": clean} | results


def partial(data):
    before, after = ([row for row in rows if not row["level"]] for rows in suite(data, "lfw-partial"))
    return {
        f"{old['condition']} {old['region']}".strip(): [float(row["accuracy"]) for row in (old, new)]
        for old, new in zip(before, after, strict=True)
    }


def marks(data, model_name="dlib"):
    """Draw marks on the probe's photo before detection. An error is a wrong decision on balanced pairs."""
    conditions = [fp.Degradation(kind, level) for kind, levels in UNSEEN.items() for level in levels]
    conditions += [fp.Degradation(*spec) for spec in SEEN.values()]
    models = list(both(model_name, workers=None).values())
    audit = fp.audit(models, data / "lfw", conditions=conditions, probes=600, quick=True)
    audit.save(REPORTS / f"marks-{model_name}")
    results = {}
    for name, kinds in ({kind: [kind] for kind in ("clean", *UNSEEN, *SEEN)} | {"unseen": UNSEEN}).items():
        by_model = [
            [row for row in audit.rows if row["model"] == model and row["condition"] in kinds]
            for model in audit.findings
        ]
        results[name] = {
            figure: [np.mean([row[figure] for row in rows]) for rows in by_model]
            for figure in ("accuracy", "fnmr", "no_face")
        }
        before, after = results[name]["accuracy"]
        results[name]["errors_removed"] = (after - before) / (1 - before)
    return results


def old_gallery(data, model_name="dlib"):
    """Enrol 1,000 clean photos without --robust, and search them with both at the thresholds of `identify`."""
    people = {}
    for path in find_media(data / "lfw"):
        people.setdefault(Path(path).parent.name, []).append(path)
    shuffled = np.random.default_rng(0).permutation(sorted(people)).tolist()
    mates = [name for name in shuffled if len(people[name]) > 1][:400]
    others = [name for name in shuffled if name not in set(mates)]
    probes = {
        "mates": [people[name][1] for name in mates],
        "lfw": [people[name][0] for name in others[600:1200]],
        "utkface": list(map(str, validation_files(data, "utkface")[:400])),
    }
    views = {"clean": CLEAN} | {name: View(fp.Degradation(*spec)) for name, spec in SEEN.items()}
    views["sticker"] = View(fp.Degradation("sticker", 0.1))
    results = {condition: {} for condition in views}
    with tempfile.TemporaryDirectory() as scratch:
        with fp.Gallery(Path(scratch, "g.db"), fp.Recognizer(model_name)) as gallery:
            for name in mates + others[:600]:
                gallery.add(name, people[name][0])
        for model, recognizer in both(model_name, workers=None).items():
            embedder = Embedder(recognizer, Journal(None))
            vectors = [
                embedder(Samples(paths, root=str(data)), list(views.values())).vectors for paths in probes.values()
            ]
            with fp.Gallery(Path(scratch, "g.db"), recognizer) as gallery:
                for condition, *by_set in zip(views, *vectors, strict=True):
                    results[condition][model] = searched(gallery, np.array(mates), *by_set)
    return results


def searched(gallery, names, mates, *strangers):
    """A mate without a face is a miss. False alarms are counted among the strangers whose face was found."""
    known, *unknown = (gallery.search(rows[rows.any(axis=1)], fpir=FPIR, top=1) for rows in (mates, *strangers))
    pairs = list(zip(known, names[mates.any(axis=1)], strict=True))
    return {
        "rank1": sum(hit.candidates[0].name == name for hit, name in pairs) / len(names),
        "named": sum(hit.name == name for hit, name in pairs) / len(names),
        "false_alarms_lfw_utkface": [np.mean([hit.name is not None for hit in answers]) for answers in unknown],
    }


def error_rates(data, model_name="dlib"):
    fronts = [path for path in validation_files(data, "london") if "_front" in str(path)]
    sets = {
        "london_front": (fronts, lambda path: path.name[:3]),
        "utkface": (validation_files(data, "utkface"), lambda path: path.name),
        "mfr2": (list(find_media(data / "mfr2")), lambda path: path.parent.name),
    }
    models = both(model_name, workers=None).items()
    return {
        name: {label: false_match_rates(model, *embed(*labelled, model)) for label, model in models}
        for name, labelled in sets.items()
    }


def speed(_, model_name="dlib"):
    """Time a photo in milliseconds on one core, as it is and with a word on its face. The models take turns."""
    results = {}
    paths, finder, word = lfw_photos(384), fp.Recognizer(), fp.Degradation(*SEEN["word"])
    with tempfile.TemporaryDirectory() as scratch, one_core():
        for index, path in enumerate(paths):
            occluded = word(fp.read_image(path), finder.detect(path)[0].landmarks, item=index)
            write_image(Path(scratch, f"{index}.jpg"), occluded)
        words = list(find_media(scratch))
        for engine in ("openvino", "onnxruntime"):
            models = both(model_name, engine=engine).values()
            _, robust = models
            robust.embed_many(paths[:2])
            # The completer loads when the first thin occlusion is seen.
            results[f"{engine}, seconds for the first words"] = seconds(robust.embed_many, words[:4])
            for name, photos in ((engine, paths), (f"{engine}, words", words)):
                turns = [[seconds(model.embed_many, batch) for model in models] for batch in chunked(photos, 64)][1:]
                before, after = np.mean(turns, axis=0) * 1000 / 64
                results[name] = {"built-in": before, "robust": after, "ratio": after / before}
    return results


def spotter(data):
    """Measure the share of the validation split's crops in which --robust fills something in."""
    paths = [*list(find_media(data / "fairface/validation"))[:300], *london(data).paths[::2]]
    return filled_shares(fp.Recognizer(robust=True), paths)


if __name__ == "__main__":
    publish_parts("robust", accuracy, occlusion, partial, marks, old_gallery, error_rates, speed, spotter)
