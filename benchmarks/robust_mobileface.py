"""`--model mobileface` without and with `--robust`, on the same pairs: python -m benchmarks.robust_mobileface [PART...]

A part that is not named keeps its last result.
"""

import shutil

import faceproof as fp
from benchmarks import robust
from benchmarks.audits import REPORTS, audits
from benchmarks.common import RESULTS, publish_parts
from benchmarks.video import files, hardest_cells

MODEL = "mobileface"
VIDEO_STRIDE = 2


def accuracy(data):
    return robust.accuracy(data, MODEL)


def suite(data, name, label):
    """Audit one of the stacks, and return the accuracies of the thesis's means."""
    recognizer = robust.both(MODEL, workers=None)[label]
    audit, stem = fp.audit(recognizer, **audits(data)[name]), f"{name}-{recognizer.spec.name}"
    shutil.copyfile(audit.save(REPORTS / stem).with_name("results.csv"), RESULTS / "audits" / f"{stem}.csv")
    return {f"{row['condition']} {row['region']}".strip(): row["accuracy"] for row in audit.rows if not row["level"]}


def plain_occlusion(data):
    return suite(data, "lfw-occlusion", "built-in")


def plain_partial(data):
    return suite(data, "lfw-partial", "built-in")


def occlusion(data):
    return suite(data, "lfw-occlusion", "robust")


def partial(data):
    return suite(data, "lfw-partial", "robust")


def marks(data):
    return robust.marks(data, MODEL)


def old_gallery(data):
    return robust.old_gallery(data, MODEL)


def error_rates(data):
    return robust.error_rates(data, MODEL)


def plain_video(data):
    """Take the video suite's hardest cells."""
    return hardest_cells(robust.both(MODEL, workers=None)["built-in"], data, ["quality"], VIDEO_STRIDE)["quality"]


def video(data):
    """Take the same cells with PIFAN, and then H.264 files from end to end."""
    cells = hardest_cells(robust.both(MODEL, workers=None)["robust"], data, ["pifan"], VIDEO_STRIDE)["pifan"]
    return {"robust": cells, "files": files(data, MODEL)}


def speed(data):
    return robust.speed(data, MODEL)


if __name__ == "__main__":
    suites = (plain_occlusion, plain_partial, occlusion, partial)
    publish_parts("robust_mobileface", accuracy, *suites, marks, old_gallery, error_rates, plain_video, video, speed)
