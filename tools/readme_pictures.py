"""Draw the README's pictures. Needs Chromium on PATH, and the files of `mobileface`."""

import io
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image
from playwright.sync_api import sync_playwright

import faceproof as fp
from faceproof.auditing.render_conditions import hard_light
from faceproof.media.images import write_image

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def renders():
    people = fp.GeneratedFaces(identities=16, per_identity=1, seed=3, size=160, light={"shadows": True})
    fixed = fp.GeneratedFaces(seed=3, size=160, grid={}, light={"shadows": True})
    turned = [fixed.render(fixed[4].row, yaw=yaw) for yaw in np.linspace(-90, 90, 8)]
    lit = [
        fixed.render(fixed[1].row, **hard_light(*direction)) for direction in ((-70, 0), (-30, 30), (0, -40), (60, 10))
    ]
    moved = [fixed.render(fixed[1].row, expression=name) for name in ("laugh", "surprise", "anger", "blink")]
    return np.vstack([np.hstack([face.image for face in row]) for row in (people[:8], people[8:], turned, lit + moved)])


def report(folder):
    file = fp.audit(fp.Recognizer(workers=None), quick=True, conditions=["yaw", "light", "mask", "noise"]).save(folder)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 640, "height": 620})
        page.goto(file.as_uri())
        top = page.screenshot()
        page.get_by_role("heading", name="Yaw by light").evaluate("heading => heading.scrollIntoView()")
        return np.hstack([Image.open(io.BytesIO(png)).convert("RGB") for png in (top, page.screenshot())])


def compare():
    command = [sys.executable, "-m", "faceproof", "serve", "--demo", "--port", "0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server, sync_playwright() as playwright:
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(120_000)
            page.goto(json.loads(server.stdout.readline())["url"])
            page.get_by_role("button", name="Try one person").click()
            page.get_by_label("Second model").select_option("mobileface")
            page.locator(".trial").nth(1).wait_for()
            page.get_by_label("Strength", exact=True).fill("6")
            page.evaluate("document.activeElement.blur()")
            return Image.open(io.BytesIO(page.screenshot(full_page=True))).convert("RGB")
        finally:
            server.terminate()


if __name__ == "__main__":
    write_image(IMAGES / "renders.jpg", renders())
    compare().save(IMAGES / "compare.png", optimize=True)
    with tempfile.TemporaryDirectory() as scratch:
        Image.fromarray(report(scratch)).quantize(128).save(IMAGES / "report.png", optimize=True)
