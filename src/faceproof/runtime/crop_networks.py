"""The ONNX files of the networks that turn RGB uint8 crops (B, S, S, 3) into pictures with values from 0 to 255.

A completer gives each crop's filling and mask (B, S, S, 4), a spotter gives a coarse map of each crop's thin
occlusions (B, N, N), and an aggregator gives one face for all of them (1, S, S, 3).
"""

import json
import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from faceproof.errors import ModelError, check_format
from faceproof.geometry.alignment import TEMPLATES, Template
from faceproof.runtime import catalog
from faceproof.runtime.engines import Engine, Network
from faceproof.runtime.onnx_files import trained_file
from faceproof.runtime.weights import built_in_graph, package_file
from faceproof.storage.files import PathLike, file_sha256


@dataclass(frozen=True)
class CropNetwork:
    name: str
    checksum: str
    template: Template
    run: Network


@dataclass(frozen=True)
class CropNetworkKind:
    """One kind of these files. Its metadata says which kind it is, and which template its crops follow."""

    noun: str  # It is also the key in the metadata, so it cannot change.
    title: str
    format: int
    named: dict[str, catalog.Weights]

    def with_metadata(self, model: Any, template: str) -> Any:
        """Mark an ONNX model as being of this kind, and return it."""
        import onnx

        facts = json.dumps({"format": self.format, "template": template})
        onnx.helper.set_model_props(model, {f"faceproof.{self.noun}": facts})
        return model

    def load(self, source: PathLike, engine: Engine) -> CropNetwork:
        """Load a network from its name in the catalogue, or from a file that `train` made."""
        from faceproof.runtime.convert.quantization import ranges_file

        named = self.named.get(source) if isinstance(source, str) else None
        path = package_file(named.location, named.sha256) if named else Path(source).absolute()
        if not os.path.isfile(path):  # noqa: PTH113 (unlike Path.is_file, it never raises)
            choice = f"Name {', '.join(self.named)}, or the model.onnx of a trained one."
            raise ModelError(f'There is no {self.noun} "{source}". {choice}')
        int8_graph = None
        if named and ranges_file(path.stem).exists():
            int8_graph = partial(built_in_graph, named.location, named.sha256, int8=True)
        network = Network(f"The {self.noun}", partial(Path, path), engine, int8_graph)
        return CropNetwork(os.fspath(source), file_sha256(path), self._template_of(path), network)

    def _template_of(self, path: Path) -> Template:
        with trained_file(path, self.title) as (model, metadata):
            facts = json.loads(metadata[f"faceproof.{self.noun}"])
            check_format(path, int(facts["format"]), self.format, ModelError)
            side = model.graph.input[0].type.tensor_type.shape.dim[1].dim_value
            return TEMPLATES[facts["template"]].resized(side)


COMPLETERS = CropNetworkKind("completer", "a completion network", 1, catalog.COMPLETERS)
SPOTTERS = CropNetworkKind("spotter", "a spotter of thin occlusions", 1, catalog.SPOTTERS)
AGGREGATORS = CropNetworkKind("aggregator", "an aggregation network", 1, catalog.AGGREGATORS)
