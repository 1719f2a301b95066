"""Write copies of photos and videos with their faces marked."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from faceproof.errors import MediaError, warn
from faceproof.gallery.results import Identified
from faceproof.media.images import write_image
from faceproof.media.opening import open_media
from faceproof.media.output_tree import OutputTree, writing_for_one_input
from faceproof.media.video import Frame, Video, write_video
from faceproof.parallel.progress import progress
from faceproof.recognition.jobs import Detections
from faceproof.report.drawing import Mark, draw_marks


def annotate(result: Detections | Identified, tree: OutputTree, every: float) -> Path | None:
    """Write the marked copy as a JPEG or an MP4, and return its path. If that fails, warn and return None.

    `every` is the time in seconds between the frames that were searched.
    """
    try:
        return _write_copy(result, tree, every)
    except MediaError as error:
        warn(f"{result.path} gets no marked copy. {error}")
        return None


def _write_copy(result: Detections | Identified, tree: OutputTree, every: float) -> Path:
    marks = _marks(result)
    media = open_media(result.path)
    if not isinstance(media, Video):
        target = tree.file(result.path, ".jpg")
        with writing_for_one_input(target):
            write_image(target, draw_marks(media, marks[0.0]))
        return target

    times = np.array(sorted(marks))
    step = media.sample_step(every)
    # A frame takes the marks of a searched one within half a step, which may itself have come a frame late.
    reach = (step + media.duration / media.frame_count) * 0.6 if step else 0.0

    def marked(frame: Frame) -> Frame:
        after = int(np.searchsorted(times, frame.time))
        nearest = min(times[max(after - 1, 0) : after + 1], key=lambda time: abs(time - frame.time), default=np.inf)
        if abs(nearest - frame.time) > reach:
            return frame
        return Frame(frame.time, draw_marks(frame.image, marks[nearest]), frame.until)

    target = tree.file(result.path, ".mp4")
    with writing_for_one_input(target):
        write_video(target, map(marked, progress(media.frames(), "Drawing", total=media.frame_count, unit="frame")))
    return target


def _marks(result: Detections | Identified) -> dict[float, list[Mark]]:
    """Collect the marks by the time of their frame. Those of a photo are at 0."""
    marks: dict[float, list[Mark]] = defaultdict(list)
    if isinstance(result, Detections):
        for face, time in zip(result.faces, result.times or [0.0] * len(result.faces), strict=True):
            marks[time].append(Mark(face.box, f"{face.score:.2f}", landmarks=face.landmarks))
        return marks
    for person in result.faces:
        if person.face is not None:
            track = [(0.0, *person.face.box)] if person.track is None else person.track
            for time, *box in track:
                marks[time].append(Mark(np.array(box), person.name or "unknown", known=person.name is not None))
    return marks
