"""Compare the error rates that users ask for with those measured on people outside the calibration."""

import tempfile
from pathlib import Path

import numpy as np

import faceproof as fp
from benchmarks.common import data_folder, publish
from faceproof.datasets.validation_split import validation_files
from faceproof.evaluation.calibration import measure_calibration
from faceproof.media.discovery import find_media

RATES = (1e-2, 1e-3, 1e-4)
FPIR = 0.01


def embed(paths, identity, recognizer=None):
    table = (recognizer or fp.Recognizer(workers=None)).embed_many(list(paths))
    return np.array(table.embeddings), np.array([identity(Path(path)) for path in table.paths])


def false_match_rates(recognizer, vectors, people):
    """Measure the rates by a direct matrix product, which shares no code with the calibration."""
    scores = (vectors @ vectors.T)[people[:, None] < people]
    rates = {f"{rate:g}": float(np.mean(scores >= recognizer.threshold(rate))) for rate in RATES}
    return {"people": len(set(people)), "pairs": len(scores)} | rates


def false_alarms(recognizer, enrolled, strangers, sizes, rng):
    """Return the share of strangers who get a name, as the mean over ten random galleries of each size."""
    rates = {}
    for size in sizes:
        shares = []
        for _ in range(10):
            with tempfile.TemporaryDirectory() as scratch, fp.Gallery(Path(scratch, "g.db"), recognizer) as gallery:
                gallery.add_embeddings([str(n) for n in range(size)], rng.permutation(enrolled)[:size])
                shares.append(np.mean([hit.name is not None for hit in gallery.search(strangers, fpir=FPIR, top=1)]))
        rates[str(size)] = float(np.mean(shares))
    return rates


def sets(recognizer, vectors, people):
    """Measure false matches between sets of three photos, at the threshold of `verify` and at that of one photo."""
    owners = [person for person in np.unique(people) if (people == person).sum() >= 3]
    means = np.array([vectors[people == person][:3].mean(axis=0) for person in owners])
    units = means / np.linalg.norm(means, axis=1, keepdims=True)
    pairs, threshold = np.triu_indices(len(owners), 1), recognizer.threshold(1e-3)
    return {
        "asked": 1e-3,
        "pairs": len(pairs[0]),
        "as_verify_decides": float(np.mean((means @ means.T)[pairs] >= threshold)),
        "with_the_threshold_of_single_photos": float(np.mean((units @ units.T)[pairs] >= threshold)),
    }


def main():
    data, shipped, rng = data_folder(), fp.Recognizer(), np.random.default_rng(0)
    vectors, people = embed(find_media(data / "lfw"), lambda path: path.parent.name)
    first_half = np.isin(people, rng.permutation(np.unique(people))[::2])
    results = {}
    for name, chosen in (("lfw_half_a", first_half), ("lfw_half_b", ~first_half)):
        calibration = measure_calibration(shipped, vectors[~chosen], people[~chosen], "the other half")
        recognizer = fp.Recognizer(spec={"calibration": calibration})
        enrolled = chosen & np.isin(people, np.unique(people[chosen])[::2])
        results[name] = {
            "fmr": false_match_rates(recognizer, vectors[chosen], people[chosen]),
            "fpir": false_alarms(recognizer, vectors[enrolled], vectors[chosen & ~enrolled], (10, 100, 1000), rng),
            "sets": sets(recognizer, vectors[chosen], people[chosen]),
        }

    # UTKFace has no identities, so its few repeated people count as false matches.
    utk, files = embed(validation_files(data, "utkface"), lambda path: path.name)
    results["utkface"] = {
        "fmr": false_match_rates(shipped, utk, files),
        "fpir_against_lfw": false_alarms(shipped, vectors, utk, (10, 100, 1000, 7000), rng),
    }
    for code, group in enumerate(("white", "black", "asian", "indian")):
        chosen = np.array([name.split("_")[2] == str(code) for name in files])
        results["utkface"][f"fmr_within_{group}"] = false_match_rates(shipped, utk[chosen], files[chosen])
    fronts = [path for view in ("neutral_front", "smiling_front") for path in find_media(data / "london" / view)]
    results["london_front"] = {"fmr": false_match_rates(shipped, *embed(fronts, lambda path: path.name[:3]))}
    masked = embed(find_media(data / "mfr2"), lambda path: path.parent.name)
    results["mfr2"] = {"fmr": false_match_rates(shipped, *masked)}
    publish("error_rates", {"asked_fpir": FPIR} | results)


if __name__ == "__main__":
    main()
