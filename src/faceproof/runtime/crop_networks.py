"""Networks from RGB uint8 crops (B, S, S, 3) to pictures from 0 to 255, as ONNX files.

A completer gives each crop's filling and mask (B, S, S, 4), a spotter a coarse map of its thin covers (B, N, N),
and an aggregator one face (1, S, S, 3).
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
from faceproof.runtime.trained_files import trained_file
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
    noun: str
    title: str
    format: int
    named: dict[str, catalog.Weights]

    def with_metadata(self, model: Any, template: str) -> Any:
        import onnx

        facts = json.dumps({"format": self.format, "template": template})
        onnx.helper.set_model_props(model, {f"faceproof.{self.noun}": facts})
        return model

    def load(self, source: PathLike, engine: Engine) -> CropNetwork:
        """`source` is a name from the catalogue, or a file that `train` made."""
        from faceproof.runtime.convert.quantization import ranges_file

        named = self.named.get(source) if isinstance(source, str) else None
        path = package_file(named.location, named.sha256) if named else Path(source).absolute()
        if not os.path.isfile(path):  # noqa: PTH113 (never raises)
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
            return TEMPLATES[facts["template"]].resized(model.graph.input[0].type.tensor_type.shape.dim[1].dim_value)


COMPLETERS = CropNetworkKind("completer", "a completion network", 1, catalog.COMPLETERS)
SPOTTERS = CropNetworkKind("spotter", "a spotter of thin covers", 1, catalog.SPOTTERS)
AGGREGATORS = CropNetworkKind("aggregator", "an aggregation network", 1, catalog.AGGREGATORS)
