"""`detect`, `align`, `embed` and `verify`."""

from collections.abc import Iterator
from typing import Annotated

import typer

from faceproof.cli.options import (
    AllFaces,
    Draw,
    Every,
    Json,
    Paths,
    Threshold,
    model_facts,
    note_device,
    recognising,
    refuse_completion,
)
from faceproof.cli.output import (
    box_text,
    chosen_face_text,
    counted,
    note_failures,
    rate_text,
    say,
    say_json,
    successes,
)
from faceproof.errors import Failure, MediaError, UsageError
from faceproof.gallery.annotate import annotate
from faceproof.media.output_tree import OutputTree
from faceproof.recognition.decisions import DEFAULT_FMR
from faceproof.recognition.embeddings import check_embeddings_output
from faceproof.recognition.jobs import DEFAULT_EVERY, Detections, no_face
from faceproof.recognition.recognizer import Recognizer
from faceproof.recognition.writers.crops import write_crops
from faceproof.storage.journal import Journal


@recognising
def detect(
    recognizer: Recognizer, paths: Paths, draw: Draw = None, every: Every = DEFAULT_EVERY, as_json: Json = False
) -> None:
    """Find faces, the most prominent first."""
    refuse_completion(recognizer)
    tree = OutputTree(paths, draw) if draw else None

    def results() -> Iterator[Detections | Failure]:
        for result in recognizer.detect_many(tree.inputs if tree else paths, every=every):
            yield result if isinstance(result, Failure) or result.faces else no_face(result.path)

    for found in successes(results(), as_json, faceless_is_answer=True):
        if as_json:
            say_json(found.to_dict())
        elif found.times:
            frames, span = len(set(found.times)), f"from {found.times[0]:.1f} to {found.times[-1]:.1f} s"
            say(f"{found.path}: {counted(len(found.faces), 'face')} in {counted(frames, 'sampled frame')}, {span}")
        else:
            say(f"{found.path}: {counted(len(found.faces), 'face')}")
            for face in found.faces:
                say(f"  {box_text(face)}  score {face.score:.3f}  quality {face.quality:.2f}")
        if tree:
            annotate(found, tree, every)


@recognising
def align(
    recognizer: Recognizer,
    paths: Paths,
    out: Annotated[str, typer.Option(metavar="DIR", help="The folder for the crops.")],
    template: Annotated[
        str | None, typer.Option(metavar="NAME", help="arcface, custom or dlib. Default: the model's.")
    ] = None,
    size: Annotated[int | None, typer.Option(metavar="PIXELS", help="Default: the template's own.")] = None,
    all_faces: AllFaces = False,
    as_json: Json = False,
) -> None:
    """Write aligned crops."""
    refuse_completion(recognizer)
    results = write_crops(recognizer, paths, out, template=template, size=size, all_faces=all_faces)
    count = 0
    for written in successes(results, as_json, faceless_is_answer=False):
        count += len(written.crops)
        if as_json:
            say_json(vars(written))
    if not as_json:
        say(f"Wrote {counted(count, 'crop')} to {out}.")


@recognising
def embed(
    recognizer: Recognizer,
    paths: Paths,
    out: Annotated[str, typer.Option(metavar="F.npz", help="The file for the embeddings.")],
    all_faces: AllFaces = False,
    as_json: Json = False,
) -> None:
    """Write one unit vector per photo or video. After an interruption, the same command goes on."""
    if not out.lower().endswith(".npz"):
        raise UsageError(f"--out must end in .npz, unlike {out}.")
    check_embeddings_output(out)
    note_device(recognizer, as_json)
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


@recognising
def verify(
    recognizer: Recognizer,
    a: Annotated[str, typer.Argument(metavar="A", help="A photo, a video or a folder of one person.")],
    b: Annotated[str, typer.Argument(metavar="B", help="Another.")],
    fmr: Annotated[float, typer.Option(help="The share of strangers that may match.")] = DEFAULT_FMR,
    threshold: Threshold = None,
    as_json: Json = False,
) -> None:
    """Do A and B show the same person?"""
    verdict = recognizer.verify(a, b, fmr=fmr, threshold=threshold)
    note_device(recognizer, as_json)
    if as_json:
        say_json(verdict.to_dict() | model_facts(recognizer))
        return
    say(
        f"{'Match' if verdict.match else 'No match'}: similarity {verdict.similarity:.4f}, "
        f"threshold {verdict.threshold:.4f} (false match rate {rate_text(verdict.fmr, verdict.extrapolated)})"
    )
    for side in (verdict.a, verdict.b):
        if side.faces_pooled > 1:
            say(f"{side.path}: {side.faces_pooled} faces were pooled.")
        if side.faces_seen > 1:
            say(chosen_face_text(side.path, side.face, side.faces_seen))
        if side.inpainted:
            say(f"{side.path}: part of the face was filled with invented pixels, which may have decided this.")
        note_failures(side.left_out)
