"""The tour of `faceproof demo`, which generates people, enrols and identifies them, and audits the model."""

import tempfile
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
from faceproof.storage.files import PathLike, check_writable
from faceproof.synth.dataset import GeneratedFaces
from faceproof.synth.generate import generate

_NAMES = ("Ada", "Ben", "Cleo", "Dev", "Esi")
_PHOTOS, _ENROLLED = 6, 3
_CONDITIONS = ("yaw", "light/left", "light/above", "expression/laugh", "mask", "sunglasses", "low_resolution")
_AUDITED_PEOPLE, _AUDIT_FMR = 24, 0.01
_SIDE = 227


def run_demo(out: PathLike) -> Iterator[str]:
    """Run the tour as it is iterated, with its files in the folder `out`, and yield the lines to print."""
    picture = Path(out, "demo.png")
    recognizer = Recognizer(workers=None)
    check_report_folder(out)
    check_writable(picture)
    refuse_users_file(picture, is_sheet=True)
    yield "1. Generating people who do not exist. The first run also compiles the renderer."
    generated = generate(out=Path(out, "people"), identities=len(_NAMES), per_identity=_PHOTOS)
    faces = GeneratedFaces(generated.metadata.parent)
    yield f"   {generated.images} labelled photos of {generated.identities} people: {generated.contact_sheet}"

    yield f"2. Enrolling {_ENROLLED} photos of each, and identifying a new one."
    with tempfile.TemporaryDirectory() as scratch, Gallery(Path(scratch, "demo.db"), recognizer) as gallery:
        queries = {}
        for person, name in enumerate(_NAMES):
            photos = [face.image for face in faces[person * _PHOTOS : (person + 1) * _PHOTOS]]
            gallery.add(name, photos[:_ENROLLED])
            queries[name] = photos[-1]
        portrait = Image.fromarray(read_image(sample_portrait()))
        queries["A stranger"] = np.asarray(ImageOps.fit(portrait, (_SIDE, _SIDE)))
        tiles = []
        for truth, photo in queries.items():
            answer, marks = "no face", []
            for found in gallery.identify(photo)[:1]:
                name = found.name or "unknown"
                answer = f"{name} (best similarity {found.candidates[0].similarity:.3f})"
                marks = [Mark(found.face.box, name, known=bool(found.name))] if found.face else []
            yield f"   {truth:<12}is taken for {answer}"
            tiles.append((draw_marks(photo, marks), truth))
    write_image(picture, contact_sheet([tiles], _SIDE))
    yield f"   {picture}"

    yield f"3. Auditing the model on {_AUDITED_PEOPLE} generated people."
    result = audit(recognizer, quick=True, conditions=_CONDITIONS, probes=_AUDITED_PEOPLE, fmr=_AUDIT_FMR)
    report = result.save(out)
    yield from (f"   - {sentence}" for sentence in result.findings[recognizer.spec.name][1:4])
    yield "These faces are synthetic. For real figures: faceproof audit PHOTOS --out report --quick"
    yield f"Report: {report}"
