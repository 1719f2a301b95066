"""Complete every face of a photo, with an aligner to find the faces and a completer to fill them in."""

from dataclasses import replace

import numpy as np

from faceproof.errors import warn
from faceproof.geometry.alignment import central_window
from faceproof.recognition.aligner import Aligner, is_blank
from faceproof.recognition.inpainting.completer import Completer, Completion


def complete_photo(
    aligner: Aligner, completer: Completer, image: np.ndarray, mask: np.ndarray | None = None, name: str = ""
) -> Completion | None:
    """Complete an RGB uint8 image (H, W, 3) that warnings call `name`. Return None if it shows no face.

    A boolean `mask` (H, W) says what to fill, in place of the occlusions that the network would find.
    """
    if aligner.aligned:
        aligner.warn_if_whole_photo(image)
        if is_blank(image):
            return None
        squared, shape = aligner.template.squared, (image.shape[0], image.shape[1])
        whole = completer.complete(
            squared(image), aligner.input_template(image), mask if mask is None else squared(mask)
        )
        filled = central_window(whole.mask[..., None], shape)[..., 0]
        completion = replace(whole, image=central_window(whole.image, shape).copy(), mask=filled.copy())
    else:
        (faces,) = aligner.finder.find([image])
        if not faces:
            return None
        completion = completer.complete(image, faces, mask)
    unfilled = 0 if mask is None else np.count_nonzero(mask & (completion.mask == 0))
    if unfilled:
        warn(f"{unfilled:,} pixels of the mask for {name} lie beside the faces, and stay.")
    return completion
