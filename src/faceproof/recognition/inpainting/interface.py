"""What the plain and the gated inpainter have in common, and the notices that go with invented pixels."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from faceproof.geometry.alignment import Template

NOTICE = "The filled pixels were invented by a neural network. They are no evidence of what was hidden."


class Inpainter(Protocol):
    name: str
    is_gated: bool  # Whether it fills only the thin occlusions that a spotter finds.

    @property
    def description(self) -> str:
        """Its networks and their checksums, as words for a report."""

    @property
    def settings_key(self) -> str:
        """A key of all that its results depend on."""

    def inpaint(self, crops: Sequence[np.ndarray], template: Template) -> list[np.ndarray]:
        """Return RGB uint8 crops of any size, which follow `template`, with their occlusions filled in."""


def inpainting_notice(inpainter: str) -> str:
    return f"Occlusions of a face are filled with invented pixels by {inpainter}, which may decide a match."
