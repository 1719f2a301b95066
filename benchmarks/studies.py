"""The bias paper's nine experiments and the thesis's comparison of losses and pooling, at the cpu preset.

The experiments behind the paper's second and third finding are also run at the converged preset.

Each leaves its tables in `results/studies`, with the plots that the manual shows. Finished runs come from the cache.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import faceproof as fp
from benchmarks.common import FACEPROOF, RESULTS, publish_parts
from faceproof.storage.cache import cache_folder
from faceproof.storage.files import write_bytes

FINDINGS = Path(__file__).parents[1] / "docs/evidence/findings.md"
SEEDS = {"exp-1": 3, "exp-3": 3, "exp-6": 3}
LOSSES_AND_POOLING = [f"{pooling}, {loss}" for pooling in ("Pooled", "Not pooled") for loss in ("softmax", "ArcFace")]


def from_nothing(_):
    """Time EXP-1 with an empty cache, beside the time that it states beforehand."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*FACEPROOF, "study", "exp-1", "--architecture", "alexnet,vgg16", "--out", f"{folder}/out", "--json"]
        started = time.perf_counter()
        answer = json.loads(subprocess.check_output(command, env=os.environ | {"FACEPROOF_CACHE": folder}))
        seconds = time.perf_counter() - started
        shutil.copytree(Path(folder, "studies"), cache_folder() / "studies", dirs_exist_ok=True)
    return {
        "minutes": seconds / 60,
        "stated minutes": answer["estimated_seconds"] / 60,
        "at the yaws seen": {f"{total['case']}: {total['architecture']}": total["seen"] for total in answer["totals"]},
    }


def experiments(_):
    names = [f"exp-{number}" for number in range(1, 10)]
    return {name: _run(name, settings={"seeds": SEEDS.get(name, 1)}) for name in names}


def converged(_):
    """Run the experiments on light and on VGG-16's lead with three seeds, until the training loss has vanished."""
    both = {"seeds": 3, "architectures": ["alexnet", "vgg16"]}
    return {
        "exp-5": _run("exp-5", "converged", settings={"seeds": 3}),
        "exp-1": _run("exp-1", "converged", settings=both),
        "exp-3": _run("exp-3", "converged", settings=both),
    }


def losses_and_pooling(_):
    return _run("table-3-6", only=LOSSES_AND_POOLING, settings={"seeds": 2})


def _run(name, preset="cpu", **arguments):
    folder = name if preset == "cpu" else f"{name}-{preset}"
    with tempfile.TemporaryDirectory() as out:
        studied = fp.study(name, out=out, preset=preset, announce=print, **arguments)
        shown_plots = re.findall(rf"results/studies/{folder}/(plots/[\w-]+\.svg)", FINDINGS.read_text("utf-8"))
        for file in ("results.csv", "totals.csv", *shown_plots):
            write_bytes(RESULTS / "studies" / folder / file, Path(out, file).read_bytes(), private=False)
    return {"title": studied.title, "notes": studied.notes, "totals": studied.totals}


if __name__ == "__main__":
    publish_parts("studies", from_nothing, experiments, converged, losses_and_pooling)
