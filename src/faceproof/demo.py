"""The tour of `faceproof demo`, which generates people, identifies them, and audits a model and its hardened form."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from faceproof.auditing.audit import audit
from faceproof.gallery.gallery import Gallery
from faceproof.media.earlier_outputs import refuse_users_file
from faceproof.media.images import read_image, write_image
from faceproof.media.matplotlib_files import sample_portrait
from faceproof.recognition.recognizer import Recognizer
from faceproof.report.drawing import Mark, draw_marks
from faceproof.report.folder import check_report_folder
from faceproof.report.sheets import contact_sheet
from faceproof.report.wording import percent
from faceproof.storage.files import PathLike, check_writable
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.generate import generate

_NAMES = ("Ada", "Ben", "Cleo", "Dev", "Esi")
_PHOTOS, _ENROLLED = 6, 3
_CONDITIONS = ("word/eyes", "rectangle/nose", "mask", "sunglasses", "low_resolution")
_AUDITED_PEOPLE, _AUDIT_FMR = 40, 0.01
_SIDE = 227
_NEXT_STEPS = """
These people are synthetic, and dlib is the older model that needs no download. From here:
  faceproof serve --demo                        Try the web app. In a clone, run: make serve
  faceproof models mobileface --set-default     Switch to a modern model, with a download of 4 MB.
  faceproof audit PHOTOS --out report --quick   Measure it on photos of your own."""


def run_demo(out: PathLike) -> Iterator[str]:
    """Run the tour as it is iterated, with its files in the folder `out`, and yield the lines to print."""
    people, picture = Path(out, "people"), Path(out, "demo.png")
    recognizer = Recognizer(workers=None)
    check_report_folder(out)
    check_writable(picture)
    refuse_users_file(picture, is_sheet=True)
    yield "This tour has three steps, and takes about a minute on two cores."
    for step in (_generate(people), _identify(recognizer, people, picture), _audit(recognizer, out)):
        started = time.monotonic()
        yield from step
        yield f"   That took {time.monotonic() - started:.0f} s."
    yield _NEXT_STEPS


def _generate(people: Path) -> Iterator[str]:
    yield "\n1. Generating people who do not exist. The first run also compiles the renderer."
    generated = generate(out=people, identities=len(_NAMES), per_identity=_PHOTOS)
    yield f"   {generated.images} photos of {generated.identities} people are in {generated.contact_sheet}"


def _identify(recognizer: Recognizer, people: Path, picture: Path) -> Iterator[str]:
    yield f"\n2. Enrolling {_ENROLLED} photos of each, and identifying a new one."
    faces, queries, tiles = GeneratedFaces(people), {}, []
    with tempfile.TemporaryDirectory() as scratch, Gallery(Path(scratch, "demo.db"), recognizer) as gallery:
        for person, name in enumerate(_NAMES):
            photos = [face.image for face in faces[person * _PHOTOS : (person + 1) * _PHOTOS]]
            gallery.add(name, photos[:_ENROLLED])
            queries[name] = photos[-1]
        portrait = Image.fromarray(read_image(sample_portrait()))
        queries["A stranger"] = np.asarray(ImageOps.fit(portrait, (_SIDE, _SIDE)))
        for truth, photo in queries.items():
            answer, marks = "no face", []
            for found in gallery.identify(photo)[:1]:
                name = found.name or "unknown"
                answer = f"{name} (best similarity {found.candidates[0].similarity:.3f})"
                marks = [Mark(found.face.box, name, known=bool(found.name))] if found.face else []
            yield f"   {truth:<12}is taken for {answer}"
            tiles.append((draw_marks(photo, marks), truth))
    write_image(picture, contact_sheet([tiles], _SIDE))
    yield f"   The photos are in {picture}"


def _audit(recognizer: Recognizer, out: PathLike) -> Iterator[str]:
    yield f"\n3. Auditing dlib and its hardened form on {_AUDITED_PEOPLE} people, behind masks, words and other things."
    models = [recognizer, Recognizer(robust=True, workers=None)]
    result = audit(models, quick=True, conditions=_CONDITIONS, probes=_AUDITED_PEOPLE, fmr=_AUDIT_FMR)
    report = result.save(out)
    for model in result.summary["models"]:
        yield f"   {model['name']} fails to recognise {percent(model['mean_fnmr'])} of those photos."
    yield f"   The audit's advice: {result.recommendation[0]}"
    yield f"   Open its report: {report}"
