"""The embedding stage: a loaded recognition model with its spec, from crops or photos to unit vectors."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from faceproof.errors import InferenceError, ModelError, NoFaceError
from faceproof.geometry.alignment import central_window
from faceproof.media.images import read_image
from faceproof.media.matplotlib_files import sample_portrait
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.spec import ModelSpec
from faceproof.runtime.user_code import UserCode

_BATCH_TOLERANCE = 5e-3  # This is a share of a vector's length. Rounding to float16 stays below it.
_MAX_DIMENSIONS = 2**14


@dataclass(frozen=True)
class Model:
    spec: ModelSpec
    network: Network | UserCode
    input_type: np.dtype = np.dtype(np.float32)  # noqa: RUF009 (a dtype is immutable)
    fixed_batch: int | None = None  # The graph declares that it takes only this batch size.
    traced_batch: int | None = None  # The graph may be tied to this batch size, whatever it declares.
    batch_size: int = 16

    @property
    def device(self) -> str:
        return self.network.device if isinstance(self.network, Network) else "your own code"

    def embed_crops(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Return float32 unit vectors (N, D) for aligned RGB uint8 crops, square or of the model's shape."""
        return unit_vectors(self.features(crops))

    def features(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """Return the network's output (N, D) for such crops, before it is scaled to unit length."""
        crops = [central_window(crop, self.spec.shape) for crop in crops]
        if not (self.spec.mirror and len(crops)):
            return self._outputs(crops)
        both = self._outputs([view for crop in crops for view in (crop, crop[:, ::-1])])
        return (both[::2] + both[1::2]) / 2

    def _outputs(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        fixed = self.fixed_batch
        if not fixed and self.traced_batch and len(crops) not in (0, self.traced_batch):
            fixed = None if self._takes_any_batch else self.traced_batch
        size = fixed or self.batch_size
        outputs = []
        for start in range(0, len(crops), size):
            batch = list(crops[start : start + size])
            padding = [batch[-1]] * (size - len(batch)) if fixed else []
            outputs.append(self._run(batch + padding)[: len(batch)])
        return np.concatenate(outputs) if outputs else np.empty((0, 0), np.float32)

    def _run(self, crops: list[np.ndarray]) -> np.ndarray:
        if not isinstance(self.network, Network):
            return self._checked(self.network.numbers(self.preprocess(crops)), len(crops))
        output = self.network(self.preprocess(crops))
        is_squeezed = len(crops) == 1 and np.ndim(output) == 1  # A graph may drop the axis of a batch of one.
        return self._checked(output[None] if is_squeezed else output, len(crops))

    @cached_property
    def _takes_any_batch(self) -> bool:
        """Whether two crops get the same vectors together as alone.

        A graph that is tied to its traced batch may fail on another, give another shape, or silently mix the crops.
        """
        noise = np.random.default_rng(0).integers(0, 128, (2, *self.spec.shape, 3), np.uint8)
        crops = [noise[0], noise[1] + 128]  # One is dark and one bright, so that any mixing shows.
        # OpenVINO corrupts its memory on a batch that does not fit the graph, so onnxruntime makes the trial.
        assert isinstance(self.network, Network)
        trial = replace(self, network=Network(self.spec.name, self.network.graph, Engine("onnxruntime", threads=1)))
        try:
            alone = np.concatenate([trial._run([crop]) for crop in crops])
            gaps = np.linalg.norm(trial._run(crops) - alone, axis=1)
        except (ModelError, InferenceError, ValueError):
            return False
        return bool((gaps <= _BATCH_TOLERANCE * np.linalg.norm(alone, axis=1)).all())

    def embed_photo(self, image: np.ndarray) -> np.ndarray | None:
        """Return the unit vector (D,) of a model that takes whole RGB photos, or None if it sees no face."""
        assert isinstance(self.network, UserCode)
        try:
            vector = self.network.numbers(image.copy())
        except NoFaceError:
            return None
        if vector is None or not vector.any():
            return None
        if vector.ndim == 2 and len(vector) > 1:
            raise InferenceError(f'"{self.spec.name}" gave {len(vector)} vectors for one photo. Return one, or None.')
        return unit_vectors(self._checked(vector[None] if vector.ndim == 1 else vector, 1))[0]

    @cached_property
    def witness(self) -> np.ndarray | None:
        """The embedding of a fixed picture, which shows when a user's code has changed. It is None for a graph.

        Code has no weights to hash. Galleries and calibrations store this instead, so the pictures can never change.
        """
        if isinstance(self.network, Network):
            return None
        if self.spec.input == "crop":
            y, x, channel = np.indices((*self.spec.shape, 3))
            pattern = (x * (channel + 1) + y * (3 - channel) + (x // 14) * (y // 14) * 37) % 256
            return self.embed_crops([pattern.astype(np.uint8)])[0]
        with suppress(InferenceError):
            if (vector := self.embed_photo(read_image(sample_portrait()))) is not None:
                return vector
        # Code that sees no face in the portrait is known by its name alone.
        bits = np.unpackbits(np.frombuffer(hashlib.sha256(self.spec.name.encode()).digest(), np.uint8))
        return (bits.astype(np.float32) * 2 - 1) / 16

    def is_model(self, fingerprint: str, witness: Sequence[float] | np.ndarray | None) -> bool:
        """Whether something stored with this fingerprint and witness came from this model."""
        if fingerprint != self.spec.fingerprint:
            return False
        if self.witness is None or witness is None:
            return self.witness is None and witness is None
        return len(witness) == len(self.witness) and float(np.dot(witness, self.witness)) > 0.999

    def shares_space(self, fingerprint: str, witness: Sequence[float] | np.ndarray | None) -> bool:
        """Whether something stored with this fingerprint and witness came from this model or from an ancestor."""
        return self.is_model(fingerprint, witness) or (witness is None and fingerprint in self.spec.space)

    def preprocess(self, crops: list[np.ndarray]) -> np.ndarray:
        """Turn RGB uint8 crops of the model's shape into the batch that the network takes."""
        spec = self.spec
        pixels = np.stack(crops)
        if spec.channel_order == "bgr":
            pixels = pixels[..., ::-1]
        batch = pixels.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        batch -= np.array(spec.mean, np.float32)[:, None, None]
        batch /= np.array(spec.std, np.float32)[:, None, None]
        return np.ascontiguousarray(batch if spec.layout == "nchw" else batch.transpose(0, 2, 3, 1), self.input_type)

    def _checked(self, output: np.ndarray | None, rows: int) -> np.ndarray:
        shape = np.shape(output)  # type: ignore[arg-type]
        widths = [side for side in shape[1:] if side != 1]
        if output is None or shape[:1] != (rows,) or len(widths) != 1 or not 1 < widths[0] <= _MAX_DIMENSIONS:
            raise ModelError(
                f'"{self.spec.name}" gave an output of shape {shape} for {rows} {self.spec.input}(s). '
                "A recogniser gives one vector for each."
            )
        vectors = output.reshape(rows, -1).astype(np.float64)
        norms = np.linalg.norm(vectors, axis=1, keepdims=True)
        if not (np.isfinite(norms).all() and norms.all()):
            raise InferenceError(
                f'"{self.spec.name}" gave an embedding that is zero or not finite. '
                f"Check its pre-processing ({self.spec.preprocessing})."
            )
        return vectors


def unit_vectors(vectors: np.ndarray) -> np.ndarray:
    return (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
