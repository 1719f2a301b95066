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
        """Return the clean, the captioned and the completed face, or None if the clean photo shows none."""
        photo = fp.read_image(path)
        if not (faces := self.plain.detect(photo)):
            return None
        caption = fp.Degradation("caption", _FONT_SIZES[number % len(_FONT_SIZES)], "other_fonts")
        file = io.BytesIO()
        Image.fromarray(caption(photo, faces[0].landmarks, item=number)).save(file, "JPEG", quality=_QUALITY)
        captioned = fp.read_image(file.getvalue())
        completion = completion_of(self.completing, captioned)
        shown = (photo, captioned, completion.image if completion else captioned)
        return [align(picture, faces[0].landmarks, self.plain.spec.alignment) for picture in shown]

    def __call__(self, item):
        if pictures := self.pictures(*item):
            return [fp.psnr(pictures[0], picture) for picture in pictures[1:]]
        return None


def completion_of(recognizer, image):
    backend = backend_of(recognizer)
    return complete_photo(backend.aligner, backend.completer, image)


def captions(completing, paths):
    """Measure the PSNR on the face. A face that is not found behind its caption gains nothing."""
    before, after = np.transpose(on_each(Captioned(fp.Recognizer(), completing), list(enumerate(paths)), "Captions"))
    gains = after - before
    spread = {"median_gain": np.median(gains), "under_1_db": np.mean(gains < 1), "worse": np.mean(gains < -0.1)}
    return {"photos": len(gains), "before": before.mean(), "after": after.mean(), "gain": gains.mean()} | spread


def unchanged(completing, paths):
    """Measure the share of photos in which no pixel changes, among those that show a face."""

    def filled(path):
        completion = completion_of(completing, fp.read_image(path))
        return np.count_nonzero(completion.mask) if completion else None

    counts = np.array(on_each(filled, paths, "Clean photos"))
    return {"photos": len(counts), "unchanged": np.mean(counts == 0)}
