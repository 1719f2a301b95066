"""Two patches of one face, whose embeddings the student learns to bring together."""

import cv2
import numpy as np

from faceproof.datasets.crops import Crop
from faceproof.degrade.conditions import KINDS
from faceproof.training.augment import augmented, colour_jittered
from faceproof.training.recipe import Augment, DegradationChoice

_SIZES = (0.08, 0.32)  # Larger patches overlap so much that they agree anyway.
_CENTRED = 0.3  # This share is moved to the centre, so that the student meets the errors of a patch aligner.
_CAST = 0.04  # The standard deviation of each channel's gain.
_PATCHES = {
    (kind, region): DegradationChoice.model_validate({"kind": kind, "region": region, "level": {"uniform": _SIZES}})
    for kind in ("patch", "centred_patch")
    for region in KINDS["patch"].regions
}


def patch_pair(crop: Crop, settings: Augment, rng: np.random.Generator) -> list[np.ndarray]:
    """Return two different regions of the face on grey. Each has its own colours, so that those cannot link them."""
    patches = []
    for region in rng.choice(KINDS["patch"].regions, 2, replace=False):
        recoloured = cv2.transform(colour_jittered(crop.pixels, settings, rng), np.diag(rng.normal(1, _CAST, 3)))
        choice = _PATCHES["centred_patch" if rng.random() < _CENTRED else "patch", region]
        only_patch = settings.model_copy(update={"colour": 0, "degraded": 1, "degradations": [choice]})
        patches.append(augmented(Crop(recoloured, crop.landmarks), only_patch, rng))
    return patches
