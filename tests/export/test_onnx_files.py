"""An .onnx file is used only if it is whole, and within a limit of memory."""

from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx import TensorProto, helper, numpy_helper

from tests.support.runs import peak_of


@pytest.fixture
def exported(cli, classifier_run):
    cli("export", classifier_run, "--out", "m.onnx")
    return Path("m.onnx")


def test_a_changed_file_is_refused_until_it_is_stamped(cli, exported, classifier_run, pictures):
    content = bytearray(exported.read_bytes())
    content[content.index(torch.load(classifier_run / "best.pth")["state_dict"]["head.bias"].numpy().tobytes())] ^= 1
    Path("edited.onnx").write_bytes(content)
    for command in ("eval", "predict"):
        assert "ignite-cls stamp" in cli(command, "edited.onnx", pictures / "val", status=2).err
    cli("stamp", "edited.onnx", "--out", "stamped.onnx")
    scores = [cli("eval", file, pictures / "val", "--json").json["acc"] for file in (exported, "stamped.onnx")]
    assert scores[0] == scores[1] and Path("edited.onnx").read_bytes() == content


def test_a_small_graph_cannot_take_gigabytes(cli, exported, pictures):
    model = onnx.load(exported)
    graph, logits = model.graph, model.graph.output[0].name
    graph.node[-1].output[0] = "honest"
    graph.initializer.append(numpy_helper.from_array(np.array([2**15, 2**15]), "huge"))
    one = helper.make_tensor("one", TensorProto.FLOAT, [1], [1])
    graph.node.append(helper.make_node("ConstantOfShape", ["huge"], ["ones"], value=one))
    graph.node.append(helper.make_node("ReduceMean", ["ones"], ["mean"], keepdims=0))
    graph.node.append(helper.make_node("Mul", ["honest", "mean"], [logits]))
    model.metadata_props.remove(next(entry for entry in model.metadata_props if entry.key == "checksum"))
    onnx.save(model, "greedy.onnx")
    status, output, extra_mb = peak_of("predict", "greedy.onnx", pictures / "val/a/0.png")
    assert (status, "IGNITE_CLS_ONNX_MEMORY_MB" in output, extra_mb < 500) == (2, True, True), (output, extra_mb)
