"""Files that hold only how a fine-tuned network differs from its original."""

import numpy as np
import onnx
import onnxruntime

from faceproof.runtime.convert.graph import HEAD, Graph, put_in_front
from faceproof.runtime.convert.weight_changes import weights_of, with_original, without_original

RNG = np.random.default_rng(0)
FIRST, SECOND, BIAS = (RNG.standard_normal(shape).astype(np.float32) for shape in ((6, 40), (40, 30), (30,)))


def network(first, second):
    graph = Graph(["batch", 6], np.float32)
    hidden = graph.add("Relu", graph.add("MatMul", graph.input, first))
    return graph.serialize("two layers", {"out": (graph.add("Gemm", hidden, second, BIAS), ["batch", 30])})


def test_the_original_and_the_changes_give_the_fine_tuned_network_and_the_changes_alone_give_no_weight_away():
    step, left, right = (0.1 * RNG.standard_normal(shape, np.float32) for shape in ((6, 40), (40, 2), (2, 30)))
    head, scale = Graph(["batch", 6], np.float32, f"{HEAD}/"), np.arange(6, dtype=np.float32)
    scaled = {f"{HEAD}/out": (head.add("Mul", head.input, scale), ["batch", 6])}
    head = onnx.load_from_string(head.serialize("head", scaled)).graph
    head.node[-1].name = f"{HEAD}/rename"
    original, tuned = network(FIRST, SECOND), onnx.load_from_string(network(FIRST + step, SECOND + left @ right))
    changes = without_original(put_in_front(head, tuned, "input"), original, {"constant_1": (left, right)})

    inputs = RNG.standard_normal((5, 6), np.float32)
    (outputs,) = onnxruntime.InferenceSession(with_original(changes, original)).run(None, {"input": inputs})
    expected = ((inputs * scale) @ (FIRST + step)).clip(min=0) @ (SECOND + left @ right) + BIAS
    np.testing.assert_allclose(outputs, expected, atol=0.02)

    stored = weights_of(onnx.load_from_string(changes))
    assert set(stored) == {"change/constant_0", "left/constant_1", "right/constant_1", f"{HEAD}/constant_0"}
    np.testing.assert_allclose(stored["change/constant_0"], step, atol=1e-3)
    assert {values.dtype for values in stored.values()} == {np.dtype(np.float16)}
