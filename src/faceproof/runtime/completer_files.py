"""A completion network as an ONNX file: from RGB uint8 crops (B, S, S, 3) to the filling and its mask (B, S, S, 4)."""

import json
from pathlib import Path
from typing import Any

from faceproof.errors import ModelError
from faceproof.geometry.alignment import TEMPLATES, Template

COMPLETER_FORMAT = 1
_METADATA_KEY = "faceproof.completer"
_MAX_BYTES = 2**30


def described(model: Any, template: str) -> Any:
    import onnx

    onnx.helper.set_model_props(model, {_METADATA_KEY: json.dumps({"format": COMPLETER_FORMAT, "template": template})})
    return model


def template_of(path: Path) -> Template:
    import onnx

    try:
        if path.stat().st_size > _MAX_BYTES:
            raise ValueError("it is too large")
        model = onnx.load(path, format="protobuf", load_external_data=False)
        facts = json.loads({entry.key: entry.value for entry in model.metadata_props}[_METADATA_KEY])
        if (version := int(facts["format"])) <= COMPLETER_FORMAT:
            return TEMPLATES[facts["template"]].resized(model.graph.input[0].type.tensor_type.shape.dim[1].dim_value)
    except Exception as error:
        raise ModelError(f"{path} is not a completion network that `faceproof train` made ({error!r}).") from error
    raise ModelError(f"{path} has completer format {version}, and this faceproof reads {COMPLETER_FORMAT}. Upgrade it.")
