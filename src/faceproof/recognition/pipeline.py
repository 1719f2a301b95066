"""The stages in a row: from RGB images to a face template for each face.

Most models take aligned crops. A user's function may instead take whole photos, and find the face by itself.
`Pipeline` hides the difference from the jobs.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import islice
from typing import Self

import numpy as np

from faceproof.errors import ModelError
from faceproof.geometry.faces import Face
from faceproof.parallel.read_ahead import read_ahead
from faceproof.parallel.workers import chunked
from faceproof.recognition.aligner import AlignedFace, Aligner, FaceSelection, is_blank
from faceproof.recognition.checks import FaceCheck
from faceproof.recognition.face_templates import FaceTemplate, FusedGroup
from faceproof.recognition.inpainting.completer import Completer
from faceproof.recognition.inpainting.interface import Inpainter
from faceproof.recognition.inpainting.photos import complete_photo
from faceproof.recognition.pooling.aggregator import GROUP_SIZE
from faceproof.recognition.pooling.methods import Pooling
from faceproof.recognition.pooling.near_duplicates import near_duplicate_groups, thumbnail
from faceproof.recognition.quality import assess_quality, is_profile
from faceproof.runtime.engines import Network
from faceproof.runtime.models import Model


@dataclass(frozen=True)
class Pipeline:
    """Detects, aligns, inpaints and embeds. A job takes it to its workers."""

    aligner: Aligner
    inpainter: Inpainter | None
    model: Model
    pooling: Pooling
    keep_crops: bool = False  # Whether each template keeps the crops that it was made from.

    @property
    def takes_crops(self) -> bool:
        return self.model.spec.input == "crop"

    @property
    def settings_key(self) -> str | None:
        """A key of all that results depend on. It is None with a user's code, which may change unnoticed."""
        if not isinstance(self.model.network, Network) or self.aligner.finder.is_custom:
            return None
        parts = (
            version("faceproof"),
            self.model.network.in_int8,
            self.model.spec.fingerprint,
            self.model.spec.calibration,
            self.aligner.finder.settings_key,
            self.aligner.aligned,
            self.inpainter.settings_key if self.inpainter else None,
            self.pooling.name,
            self.pooling.aggregator.checksum if self.pooling.aggregator else None,
        )
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def with_aligned_inputs(self, template: bool | str = True) -> Self:
        """Return a pipeline whose inputs are crops in this template, unless the user has named another one."""
        if isinstance(self.aligner.aligned, str):
            return self
        return replace(self, aligner=replace(self.aligner, aligned=template))

    def with_check(self, check: FaceCheck | None) -> Self:
        """Return a pipeline whose templates carry the vetoes of this check."""
        return replace(self, aligner=replace(self.aligner, face_check=check))

    def inpaint(self, crops: list[np.ndarray]) -> list[np.ndarray]:
        """Return crops in the aligner's template as the model will see them."""
        return self.inpainter.inpaint(crops, self.aligner.template) if self.inpainter else crops

    def require_crops(self, purpose: str) -> Self:
        """Return this pipeline, or raise `ModelError` if `purpose`, such as "grouping", cannot work with its model."""
        if not self.takes_crops:
            raise ModelError(
                f'"{self.model.spec.name}" takes whole photos, and {purpose} needs a model that takes aligned crops. '
                "Use another model, or give this one a spec if it does take crops."
            )
        return self

    def embed_images(
        self,
        images: Sequence[np.ndarray],
        selection: FaceSelection = "first",
        *,
        with_quality: bool = True,
        known_faces: Sequence[Face | None] = (),
    ) -> list[list[FaceTemplate]]:
        """Return the templates of the selected faces of each RGB uint8 image (H, W, 3), the most prominent first."""
        if not self.takes_crops:
            return [self._embed_whole_photo(image) for image in images]
        aligned = self.aligner.align(images, selection, known_faces=known_faces)
        return self.embed_aligned(aligned, with_quality=with_quality)

    def embed_frames(
        self, batches: Iterable[Sequence[np.ndarray]], selection: FaceSelection
    ) -> Iterator[list[FaceTemplate]]:
        """Yield the templates of each frame of one video, whose frames come in batches and in their order."""
        if not self.takes_crops:
            yield from (self._embed_whole_photo(image) for images in batches for image in images)
            return
        aligner = self.aligner.for_video()
        frames = (faces for images in batches for faces in aligner.align(images, selection))
        if not aligner.finder.is_custom and not aligner.face_check:  # A user's code may rely on the calling thread.
            frames = read_ahead(frames, GROUP_SIZE)
        for clip in chunked(frames, GROUP_SIZE):
            yield from self.embed_aligned(clip, as_clip=True)

    def embed_aligned(
        self, images: Sequence[Sequence[AlignedFace]], *, with_quality: bool = True, as_clip: bool = False
    ) -> list[list[FaceTemplate]]:
        """Return a template for each aligned face of each image. The model must take crops.

        With `as_clip`, the images are frames. If the pooling has an aggregator, it fuses each group of nearly equal
        crops into one, and all faces of the group share that crop's embedding.
        """
        faces = [face for image in images for face in image]
        groups = [[index] for index in range(len(faces))]
        crops = [face.crop for face in faces]
        if as_clip and faces and self.pooling.aggregator:
            frame_numbers = [number for number, image in enumerate(images) for _ in image]
            # A profile's crop is mostly background, so it looks like any other profile's.
            profiles = [index for index, aligned in enumerate(faces) if is_profile(aligned.face)]
            groups = near_duplicate_groups(crops, frame_numbers, profiles)
            crops = [self.pooling.aggregator([crops[index] for index in group]) for group in groups]

        inputs = self.inpaint(crops)
        templates: dict[int, FaceTemplate] = {}
        for group, crop, model_input, features in zip(groups, crops, inputs, self.model.features(inputs), strict=True):
            norm = float(np.linalg.norm(features))
            shared = FaceTemplate((features / norm).astype(np.float32), norm=norm, inpainted=_differ(crop, model_input))
            if with_quality:
                quality = assess_quality(crop, self.aligner.template, faces[group[len(group) // 2]].face)
                shared = replace(shared, quality=quality.score, fault=quality.fault, thumbnail=thumbnail(crop))
            if self.keep_crops:
                fused = FusedGroup(crop, [faces[index].crop for index in group], shared.quality)
                shared = replace(shared, groups=(fused,))
            for index in group:
                aligned = faces[index]
                templates[index] = replace(shared, face=aligned.face, faces_seen=aligned.faces_seen, veto=aligned.veto)
        in_order = (templates[index] for index in range(len(faces)))
        return [list(islice(in_order, len(image))) for image in images]

    def _embed_whole_photo(self, image: np.ndarray) -> list[FaceTemplate]:
        if is_blank(image):
            return []
        completer = self.inpainter
        completion = complete_photo(self.aligner, completer, image) if isinstance(completer, Completer) else None
        model_input = completion.image if completion else image
        embedding = self.model.embed_photo(model_input)
        if embedding is None:
            return []
        return [FaceTemplate(embedding, inpainted=_differ(image, model_input), veto=self.aligner.veto(image, None))]


def _differ(image: np.ndarray, other: np.ndarray) -> bool:
    return image is not other and not np.array_equal(image, other)
