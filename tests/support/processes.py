import subprocess
import sys
import textwrap
import time

FACEPROOF = [sys.executable, "-m", "faceproof"]


def run_python(code, *arguments, **options):
    """The output of a script that must end well, and in time."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
