import subprocess
import sys
from pathlib import Path

import pytest

from faceproof.media.images import write_image
from tests.support.photos import eileen, grace, scene, variant, write_clip

EXAMPLES = Path(__file__).parents[1] / "examples"
# These are each script's arguments, and a text that it must print.
RUNS = {
    "verify_pair.py": (["grace.png", "people/Grace/1.png"], "It breaks with defocus"),
    "log_visitors.py": (["people", "door.mp4"], "Grace arrived at 0.0 s."),
    "gate_model.py": (["people", "dlib"], "report.html"),
}


@pytest.mark.slow
@pytest.mark.parametrize("script", sorted(file.name for file in EXAMPLES.glob("*.py")))
def test_an_example_runs(script, here):
    for name, person in (("Grace", grace), ("Eileen", eileen)):
        for number in (1, 2):
            write_image(f"people/{name}/{number}.png", variant(person(), number))
    write_clip("door.mp4", [scene((grace(), 100, 20))] * 3)
    arguments, text = RUNS[script]
    done = subprocess.run([sys.executable, EXAMPLES / script, *arguments], capture_output=True, text=True, timeout=120)
    assert (done.returncode, text in done.stdout) == (0, True), done
