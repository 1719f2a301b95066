"""Audit the built-in model, as the baseline for hardening: python -m benchmarks.audits [NAME...]

The tables go to benchmarks/results/audits. The reports show real people, so they go to the ignored folder .reports.
"""

import shutil
import sys
from pathlib import Path

import faceproof as fp
from benchmarks.common import RESULTS, data_folder
from faceproof.storage.files import write_csv

REPORTS = Path(".reports")


def mfr2_metadata(data):
    """Unmasked photos are the references, and masked ones the probes."""
    lines = (data / "mfr2/mfr2_labels.txt").read_text().splitlines()
    labels = [[part.strip() for part in line.split(",")] for line in lines if line.strip()]
    rows = [
        [f"{name}/{name}_{int(number):04}.jpg", "reference" if mask == "no-mask" else "probe"]
        for name, number, mask in labels
    ]
    write_csv(REPORTS / "mfr2.csv", ["path", "role"], rows)
    return REPORTS / "mfr2.csv"


def audits(data):
    return {
        "lfw": {"data": data / "lfw"},
        "lfw-occlusion": {"data": data / "lfw", "suite": "occlusion"},
        "lfw-partial": {"data": data / "lfw", "suite": "partial", "stride": 3},
        "mfr2": {"data": data / "mfr2", "metadata": mfr2_metadata(data), "conditions": []},
        "london": {"data": data / "london", "conditions": [], "by": ["view", "expression"]},
        "yaleb": {"data": data / "yaleb", "conditions": [], "by": "light", "probes": 2400},
    }


if __name__ == "__main__":
    (RESULTS / "audits").mkdir(exist_ok=True)
    for name, options in audits(data_folder()).items():
        if name in sys.argv[1:] or not sys.argv[1:]:
            audit = fp.audit(fp.Recognizer(flat_threshold=True, workers=None), **options)
            report = audit.save(REPORTS / name)
            shutil.copyfile(report.with_name("results.csv"), RESULTS / "audits" / f"{name}.csv")
            print(name, *audit.notes, *audit.findings["dlib"], sep="\n  ", flush=True)
