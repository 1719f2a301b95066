"""How well a completer does on any photos. The validation split chooses the weights, and LFW tests them."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import Image

import faceproof as fp
from faceproof.geometry.alignment import align
from faceproof.recognition.inpainting.photos import complete_photo
from faceproof.recognition.recognizer import backend_of
from tools.batches import on_each

_QUALITY = 85
_FONT_SIZES = (0.1, 0.15, 0.2, 0.3)


@dataclass(frozen=True)
class Captioned:
    """Draw a caption in a font that training lacks, save the photo as a JPEG, and complete that as a user would."""

    plain: fp.Recognizer
    completing: fp.Recognizer

    def pictures(self, number, path):
        """The clean, the captioned and the completed face; None if the clean photo shows none."""
        photo = fp.read_image(path)
        if not (faces := self.plain.detect(photo)):
            return None
        caption = fp.Degradation("caption", _FONT_SIZES[number % len(_FONT_SIZES)], "other_fonts")
        Image.fromarray(caption(photo, faces[0].landmarks, item=number)).save(
            file := io.BytesIO(), "JPEG", quality=_QUALITY
        )
        covered = fp.read_image(file.getvalue())
        done = completion_of(self.completing, covered)
        shown = (photo, covered, done.image if done else covered)
        return [align(one, faces[0].landmarks, self.plain.spec.alignment) for one in shown]

    def __call__(self, item):
        if pictures := self.pictures(*item):
            return [fp.psnr(pictures[0], one) for one in pictures[1:]]
        return None


def completion_of(recognizer, image):
    backend = backend_of(recognizer)
    return complete_photo(backend.aligner, backend.completer, image)


def captions(completing, paths):
    """PSNR on the face. One that is not found behind its caption gains nothing."""
    before, after = np.transpose(on_each(Captioned(fp.Recognizer(), completing), list(enumerate(paths)), "Captions"))
    gains = after - before
    spread = {"median_gain": np.median(gains), "under_1_db": np.mean(gains < 1), "worse": np.mean(gains < -0.1)}
    return {"photos": len(gains), "before": before.mean(), "after": after.mean(), "gain": gains.mean()} | spread


def unchanged(completing, paths):
    """The share of photos in which not one pixel of any face changes, among those that show a face."""

    def filled(path):
        done = completion_of(completing, fp.read_image(path))
        return done and np.count_nonzero(done.mask)

    counts = np.array(on_each(filled, paths, "Clean photos"))
    return {"photos": len(counts), "unchanged": np.mean(counts == 0)}
