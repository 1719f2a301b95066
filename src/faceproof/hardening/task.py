"""A student sees a degraded crop, and learns the frozen original's embedding of the clean one."""

import hashlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor

from faceproof.datasets.crops import Crop, Crops
from faceproof.errors import DatasetError, Failure, ModelError
from faceproof.hardening.batches import DistillationBatch, DistillationJob
from faceproof.hardening.recipe import HardeningRecipe
from faceproof.hardening.student import Student
from faceproof.hardening.targets import teacher_targets
from faceproof.hardening.thresholds import carried_over
from faceproof.nets.attention import diversity_loss
from faceproof.nets.distillation import distillation_losses
from faceproof.nets.onnx_graph import OnnxGraph
from faceproof.nets.patch_aligner import PatchAligner
from faceproof.parallel.workers import Workers, chunked
from faceproof.recognition.recognizer import backend_of
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.loading import load_model
from faceproof.runtime.models import Model, unit_vectors
from faceproof.runtime.spec import Ancestor
from faceproof.storage.files import PathLike
from faceproof.training.augment import augmented
from faceproof.training.batches import Batch
from faceproof.training.checkpoints import load_network
from faceproof.training.export import TOLERANCE, checked, write_with_spec
from faceproof.training.recipe import Optimiser
from faceproof.training.sampling import hold_out_faces, random_for
from faceproof.training.sources import Sources
from faceproof.training.task import Task

PART, _PLACER = "student", "placer"
_PLACER_RATE = 0.006
_MAX_RIVALS = 2**15
_NEAR = 0.003  # keeps a root's slope finite
_CHUNK = 32
_TYPICAL = 96
_HALF_TOLERANCE = 0.05  # a graph in 16 bits rounds that much more than its copy in 32


def prepare(
    recipe: HardeningRecipe, sources: Sources, data: PathLike, validate: PathLike | None, *, resuming: bool
) -> "HardeningTask":
    """The photos of `validate` are kept out of training, for an audit on them."""
    original, student = load_pair(recipe)
    teacher = load_teacher(recipe, original)
    crops = sources.open(data, original.spec, labelled=False, limit=recipe.faces, without=validate)
    task = HardeningTask(recipe, original, teacher, student, crops, sources.workers)
    for name, part in task.parts.items() if recipe.init is not None and not resuming else ():
        load_network(part, Path(recipe.init or ""), f"{name}.")
    return task


def load_pair(recipe: HardeningRecipe) -> tuple[Model, Student]:
    """The original, and a copy to train that is checked to give the same embeddings."""
    original = load_model(recipe.model, recipe.spec, Engine())
    spec, name = original.spec, f'"{original.spec.name}"'
    if not isinstance(original.network, Network):
        raise ModelError(f"{name} is code, and only an ONNX graph can be hardened. Export it to one.")
    source = original.network.graph()
    model = onnx.load_from_string(source) if isinstance(source, bytes) else onnx.load(source, format="protobuf")
    torch.manual_seed(recipe.seed)
    graph = OnnxGraph(model, name, frozen=recipe.frozen_layers)

    cells = np.random.default_rng(0).integers(0, 256, (3, 8, 8, 3), np.uint8)
    places = np.arange(spec.size) * 8 // spec.size
    crops = list(cells[:, places][:, :, places])
    exact = load_model(recipe.model, spec.model_dump() | {"mirror": False}, Engine("onnxruntime"))
    features = exact.features(crops)
    if features.shape[1] < 8 or ((features >= 0).all() and np.allclose(features.sum(axis=1), 1, atol=1e-2)):
        raise ModelError(f"{name} is no recogniser: it gives {features.shape[1]} class scores and not an embedding.")
    if np.ptp(unit_vectors(features), axis=0).max() < 1e-6:
        raise ModelError(f"{name} is no recogniser: it gives one embedding for all pictures ({spec.preprocessing}).")
    if recipe.placer and (spec.layout, original.input_type) != ("nchw", np.float32):
        raise ModelError(f"The `placer` needs a model that takes 32-bit floats, channels first, and {name} does not.")
    student = Student(graph, spec, recipe.attention_maps)
    if not (gap := np.abs(_embed(student, crops) - unit_vectors(features)).max()) <= _tolerance(model):
        raise ModelError(f"{name} cannot be trained: in PyTorch its embeddings differ by {gap:.2g}.")
    return original, student


def load_teacher(recipe: HardeningRecipe, original: Model) -> Model:
    """A model that is hardened again can learn from its ancestor, so that the errors of both runs do not add up."""
    if recipe.teacher is None:
        return original
    teacher = load_model(recipe.teacher, None, Engine())
    if not original.shares_space(teacher.spec.fingerprint, teacher.witness):
        raise ModelError(f'"{original.spec.name}" was not hardened from "{teacher.spec.name}". Leave out `teacher`.')
    return teacher


class HardeningTask(Task[HardeningRecipe]):
    def __init__(
        self, recipe: HardeningRecipe, original: Model, teacher: Model, student: Student, crops: Crops, workers: Workers
    ) -> None:
        self.recipe, self.crops, self._student = recipe, crops, student
        self.original, self._teacher = original, teacher
        self.parts, self.may_skip_parameters = {PART: student}, True
        self._placer = PatchAligner(teacher.spec.size) if recipe.placer else None
        self.parts |= {_PLACER: self._placer} if self._placer else {}
        self.fingerprint = hashlib.sha256(f"{crops.fingerprint} {original.spec.fingerprint}".encode()).hexdigest()
        split = hold_out_faces(crops, recipe.validation.people, recipe.faces)
        rows = np.r_[split.validation, split.training]
        table = teacher_targets(teacher, crops, rows, workers)
        usable, is_held = table.any(axis=1), np.isin(rows, split.validation)
        read = {row: crops.read(row) for row in rows[is_held | ~usable].tolist()}
        self.failed = [*crops.failures, *(crop for crop in read.values() if isinstance(crop, Failure))]
        self.held_out = [crop for crop in read.values() if isinstance(crop, Crop)]
        self.rows = rows[usable & ~is_held]
        if min(len(self.held_out), len(self.rows)) < 5:
            raise DatasetError(f"Too few images of {crops.name} can be read. {self.failed[0].error}")
        self.summary = f"{len(self.rows):,} faces. {len(self.held_out):,} others validate it"

        self._targets, self._held_targets = table[usable & ~is_held], table[usable & is_held]
        self._centre = unit_vectors(self._targets).mean(axis=0)
        if np.median(np.linalg.norm(unit_vectors(self._targets) - self._centre, axis=1)) < 1e-4:
            raise DatasetError(f'To "{teacher.spec.name}", the faces of {crops.name} all look the same.')
        self._rivals = torch.from_numpy(self._centred(self._targets))
        harsh = recipe.staged[-1].augment.model_copy(update={"degraded": 1, "flip": 0})
        self._degraded = [
            augmented(crop, harsh, random_for("held out", 0, at)) for at, crop in enumerate(self.held_out)
        ]

        first = self.batch_job(recipe.staged[0]).batch(
            0, list(enumerate(np.linspace(0, len(self.rows) - 1, _TYPICAL).astype(int).tolist()))
        )
        student.whiten(torch.from_numpy(first.pixels))

    def batch_job(self, stage: HardeningRecipe) -> DistillationJob:
        recipe = self.recipe
        return DistillationJob(
            self.crops, self.rows, stage.augment, recipe.seed, self._teacher, self._targets, recipe.invented
        )

    def optimiser(self, part: str, stage: HardeningRecipe) -> Optimiser:
        return stage.optimiser.model_copy(update={"rate": _PLACER_RATE} if part == _PLACER else {})

    def losses(self, part: str, batch: Batch, stage: HardeningRecipe, progress: float) -> dict[str, Tensor]:
        assert isinstance(batch, DistillationBatch)
        device, loss = self._student.mean.device, stage.loss
        pixels, targets, centre, own = (
            torch.from_numpy(values).to(device)
            for values in (batch.pixels, batch.targets, self._centre, np.c_[batch.samples, batch.partners])
        )
        if self._placer and part == _PLACER:
            return self._placer.losses(pixels)
        self._rivals = self._rivals.to(device)
        drawn = torch.arange(len(self._rivals), device=device)
        if len(drawn) > _MAX_RIVALS:
            drawn = torch.randint(len(drawn), (_MAX_RIVALS,), device=device)
        against = (targets, centre, self._rivals[drawn], (own[:, :, None] == drawn).any(dim=1), loss.temperature)
        parts, relevance, attention = self._student.parts(pixels)
        whole = distillation_losses(parts.mean(dim=1, keepdim=True), *against)
        whole["direction"] = (whole["direction"] + _NEAR) ** loss.power - _NEAR**loss.power
        terms = {name: values.mean() for name, values in whole.items()}
        if attention is not None:  # the thesis's weighted cross-entropy, with the targets as class weights
            terms["contrast"] = (distillation_losses(parts, *against)["contrast"] * relevance).sum(dim=1).mean()
            terms["diversity"] = diversity_loss(attention)
        weights = loss.model_dump() | {"direction": 1}
        return {"loss": sum(weights[name] * term for name, term in terms.items())} | terms

    def validate(self) -> dict[str, float]:
        """Likeness is the centred cosine to the original's embedding of the clean face."""
        clean, degraded = map(self._embed, ([one.pixels for one in self.held_out], self._degraded))
        wanted, gallery = self._centred(self._held_targets), unit_vectors(self._held_targets)
        return {
            "clean_likeness": float(np.mean(np.sum(self._centred(clean) * wanted, axis=1))),
            "degraded_likeness": float(np.mean(np.sum(self._centred(degraded) * wanted, axis=1))),
            "degraded_rank1": float(np.mean((degraded @ gallery.T).argmax(axis=1) == np.arange(len(gallery)))),
        }

    def export(self, path: Path) -> None:
        original, model, clean = self.original.spec, self._student.to_onnx(), [one.pixels for one in self.held_out]
        if self._placer:
            model = self._placer.before(model, self._student.graph.input, original)
        lineage = (*original.lineage, Ancestor(name=original.name, sha256=original.sha256))
        changes: dict[str, object] = {
            "name": f"{original.name}-hardened",
            "lineage": lineage,
            "figures": {},
            "published_threshold": None,
        }
        spec = original.model_copy(update=changes | {"calibration": None})
        one_view = spec.model_copy(update={"mirror": False})
        with checked(model, one_view, clean, self._embed(clean), _tolerance(model)) as (recognizer, _):
            if original.calibration:
                hardened, old = replace(backend_of(recognizer).model, spec=spec), self.original.embed_crops(clean)
                new, degraded = map(hardened.embed_crops, (clean, self._degraded))
                calibration = carried_over(original.calibration, old, [(new, new), (old, new), (old, degraded)])
                spec = spec.model_copy(update={"calibration": calibration})
        write_with_spec(path, model, spec)

    def _embed(self, crops: list[np.ndarray]) -> np.ndarray:
        if self._placer is None:
            return _embed(self._student, crops)
        embeddings = _embed(self._student, crops, self._placer.eval())
        self._placer.train()
        return embeddings

    def _centred(self, features: np.ndarray) -> np.ndarray:
        return unit_vectors(unit_vectors(features) - self._centre)


def _embed(student: Student, crops: list[np.ndarray], placer: PatchAligner | None = None) -> np.ndarray:
    # An export is checked against these vectors, and TF32 on a GPU would be too coarse for that.
    with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        batches = (torch.from_numpy(np.stack(some)).to(student.mean.device) for some in chunked(crops, _CHUNK))
        return unit_vectors(torch.cat([student(placer(batch) if placer else batch).cpu() for batch in batches]).numpy())


def _tolerance(model: onnx.ModelProto) -> float:
    halves = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer)
    return _HALF_TOLERANCE if halves else TOLERANCE
