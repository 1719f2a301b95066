"""The commands `detect`, `align`, `embed` and `verify`."""

from typing import Annotated

from typer import Argument

from faceproof.cli import output
from faceproof.cli.options import Check, Draw, Every, Json, Paths, RecognizerFlags, Threshold
from faceproof.cli.output import counted, note_failures, say, say_json
from faceproof.errors import Failure, MediaError, UsageError
from faceproof.gallery.annotate import annotate
from faceproof.media.output_tree import OutputTree
from faceproof.recognition.decisions import DEFAULT_FMR, evidence_text
from faceproof.recognition.embeddings import check_embeddings_output
from faceproof.recognition.jobs import DEFAULT_EVERY, no_face
from faceproof.recognition.recognizer import model_facts
from faceproof.recognition.writers.crops import write_crops
from faceproof.storage.flags import Flag
from faceproof.storage.journal import Journal

AllFaces = Annotated[bool, Flag("", "Take every face, and not only the most prominent one.")]


def detect(
    flags: RecognizerFlags, paths: Paths, draw: Draw = None, every: Every = DEFAULT_EVERY, as_json: Json = False
) -> None:
    """Find faces, and list the most prominent first."""
    recognizer = flags.build_without_completion()
    tree = OutputTree(paths, draw) if draw else None
    detections = recognizer.detect_many(tree.inputs if tree else paths, every=every)
    results = (found if isinstance(found, Failure) or found.faces else no_face(found.path) for found in detections)
    for found in output.successes(results, as_json, faceless_is_answer=True):
        if as_json:
            say_json(found.to_dict())
        elif found.times:
            frames = counted(len(set(found.times)), "sampled frame")
            span = f"from {found.times[0]:.1f} to {found.times[-1]:.1f} s"
            say(f"{found.path}: {counted(len(found.faces), 'face')} in {frames}, {span}")
        else:
            say(f"{found.path}: {counted(len(found.faces), 'face')}")
            for face in found.faces:
                say(f"  {output.box_text(face)}  score {face.score:.3f}  quality {face.quality:.2f}")
        if tree:
            annotate(found, tree, every)


def align(
    flags: RecognizerFlags,
    paths: Paths,
    out: Annotated[str, Flag("DIR", "Write the crops to this folder.")],
    template: Annotated[str | None, Flag("NAME", "Use the template arcface, custom or dlib, not the model's.")] = None,
    size: Annotated[int | None, Flag("PIXELS", "Make crops of this side. The default is the template's own.")] = None,
    all_faces: AllFaces = False,
    as_json: Json = False,
) -> None:
    """Write aligned crops."""
    recognizer = flags.build_without_completion()
    results = write_crops(recognizer, paths, out, template=template, size=size, all_faces=all_faces)
    count = 0
    for written in output.successes(results, as_json, faceless_is_answer=False):
        count += len(written.crops)
        if as_json:
            say_json(vars(written))
    if not as_json:
        say(f"Wrote {counted(count, 'crop')} to {out}.")


def embed(
    flags: RecognizerFlags,
    paths: Paths,
    out: Annotated[str, Flag("F.npz", "Write the embeddings to this file.")],
    all_faces: AllFaces = False,
    as_json: Json = False,
) -> None:
    """Write one unit vector for each photo or video.

    After an interruption, the same command goes on from where it stopped.
    """
    recognizer = flags.build()
    if not out.lower().endswith(".npz"):
        raise UsageError(f"--out must end in .npz, and {out} does not.")
    check_embeddings_output(out)
    output.note_model(recognizer, as_json)
    with Journal(f"{out}.partial") as journal:
        table = recognizer.embed_many(paths, all_faces=all_faces, checkpoint=journal)
        if len(table):
            table.save(out)
    if as_json:
        facts = {"out": out if len(table) else None, "embeddings": len(table), "failed": table.failed}
        say_json(facts | model_facts(recognizer))
    else:
        note_failures(table.failed)
    if not len(table):
        raise MediaError(f"None of the inputs gave a face, so {out} was not written.")
    if not as_json:
        say(f"Wrote {counted(len(table), 'embedding')} to {out}; {counted(len(table.failed), 'file')} failed.")


def verify(
    flags: RecognizerFlags,
    a: Annotated[str, Argument(metavar="A", help="Compare this photo, video or folder of one person.")],
    b: Annotated[str, Argument(metavar="B", help="Compare it with this photo, video or folder.")],
    fmr: Annotated[float, Flag("RATE", "Let at most this fraction of strangers match.")] = DEFAULT_FMR,
    threshold: Threshold = None,
    check: Check = None,
    as_json: Json = False,
) -> None:
    """Decide whether A and B show the same person."""
    recognizer = flags.build()
    verdict = recognizer.verify(a, b, fmr=fmr, threshold=threshold, check=check)
    output.note_model(recognizer, as_json)
    if as_json:
        say_json(verdict.to_dict() | model_facts(recognizer))
        return
    decision = "Match" if verdict.match else "No match"
    rate = output.rate_text(verdict.fmr, verdict.extrapolated)
    say(f"{decision}: similarity {verdict.similarity:.4f}, threshold {verdict.threshold:.4f} (false match rate {rate})")
    if not verdict.veto and verdict.evidence is not None and (calibration := recognizer.spec.calibration):
        say(evidence_text(verdict.evidence, calibration))
    for side in (verdict.a, verdict.b):
        if side.veto:
            say(f"{side.path} was vetoed: {side.veto}")
        if side.faces_pooled > 1:
            say(f"{side.path}: {side.faces_pooled} faces were pooled.")
        if side.faces_seen > 1:
            say(output.chosen_face_text(side.path, side.face, side.faces_seen))
        if side.inpainted:
            say(f"{side.path}: part of the face was filled with invented pixels, which may have decided this.")
        note_failures(side.left_out)
