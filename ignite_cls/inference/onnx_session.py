"""Run an ONNX file within a limit of memory. A few bytes of graph can ask for any amount."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import UserError, first_line, import_extra
from ..formats.onnx_metadata import verify_checksum
from ..support.processes import usable_cores
from ..support.text_files import missing_path

LIMIT_VARIABLE, _LIMIT_MB = "IGNITE_CLS_ONNX_MEMORY_MB", 1024
_COPIES_OF_WEIGHTS = 3  # as they are read, reordered and packed
_AS_MUCH_AS_ASKED = 1  # how the arena grows; by default it doubles
_HOLDERS = ("Graph", "Function", "Node", "Attribute", "TensorProto", "SparseTensor")
_AFTER_A_LAYER = (
    "Add Mul Div Cast Identity Flatten Reshape Squeeze GlobalAveragePool ReduceMean QuantizeLinear DequantizeLinear"
).split()


def read_model(path: Path) -> Any:
    """An ``onnx.ModelProto``, without any weights that lie in other files."""
    onnx = import_extra("onnx", "onnx")
    if not path.is_file():
        raise UserError(missing_path(path, "The model file"))
    try:
        return onnx.load(path, format="protobuf", load_external_data=False)
    except Exception as error:  # protobuf's own type
        raise UserError(f"{path} is damaged, or is not an ONNX file: {first_line(error)}.") from None


class Session:
    """An ONNX Runtime session whose values, beside the weights, take at most ``IGNITE_CLS_ONNX_MEMORY_MB``."""

    def __init__(self, path: Path) -> None:
        """One of our exports is refused, before anything in it is run, unless it matches its checksum."""
        self._path, self._runtime = path, import_extra("onnxruntime", "onnx")
        model = read_model(path)
        if any(map(_is_unbounded, _messages_in(model))):
            raise UserError(f"{path} has sparse weights, or weights in other files. Save it as one dense file.")
        self.metadata: Mapping[str, str] = {entry.key: entry.value for entry in model.metadata_props}
        verify_checksum(path, self.metadata)
        # The file has one output, since OpenCV and most scripts take whichever comes last, or the only one.
        self._outputs = [model.graph.output[0].name, *_last_layers_input(model.graph)] if model.graph.output else []
        for name in self._outputs[1:]:
            model.graph.output.add().name = name
        self._limit_mb = _limit_mb()
        self._use_arena((self._limit_mb << 20) + _COPIES_OF_WEIGHTS * path.stat().st_size)
        options = self._runtime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = _thread_count(), 4
        # Its threads may spin between operators, but not between runs, as it shares the cores with torch.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        options.add_session_config_entry("session.use_env_allocators", "1")
        try:
            # Folding computes outside the arena. Without it, moving transposes about would leave the bicubic resize
            # of a transformer's position table in a layout that has no kernel.
            has_resize = any(node.op_type == "Resize" for node in model.graph.node)
            disabled = [
                "ConstantFolding",
                *["TransposeOptimizer", "TransposeOptimizer_CPUExecutionProvider"] * has_resize,
            ]
            self._session = self._runtime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"], disabled_optimizers=disabled
            )
        except Exception as error:  # its error types derive from Exception alone
            raise UserError(f"{path} is damaged, or is not an ONNX file: {error}") from None
        self.input = self._session.get_inputs()[0]

    def _use_arena(self, most_bytes: int) -> None:
        """For the next session. Earlier ones keep theirs."""
        runtime = self._runtime
        kind, place = runtime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, runtime.OrtMemType.DEFAULT
        settings = runtime.OrtArenaCfg({"max_mem": most_bytes, "arena_extend_strategy": _AS_MUCH_AS_ASKED})
        runtime.create_and_register_allocator(runtime.OrtMemoryInfo("Cpu", kind, 0, place), settings)

    def run(self, images: np.ndarray) -> np.ndarray:
        """The first output."""
        return self._run(images, self._outputs[:1])[0]

    def run_with_features(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first output, and [N, D] of what the last layer takes."""
        outputs, *features = self._run(images, self._outputs)
        if not features or len(features[0]) != len(images):
            raise UserError(f"{self._path} does not end in a linear layer, so it has no features to give.")
        return outputs, features[0].mean(axis={2: (), 4: (2, 3)}.get(features[0].ndim, 1))

    def _run(self, images: np.ndarray, outputs: list[str]) -> list[np.ndarray]:
        """A batch that needs too much is run in halves."""
        tidying = self._runtime.RunOptions()
        tidying.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        # Batches of other shapes may have left the arena in pieces. A failed run that tidies up frees those.
        for options in (None, tidying, None):
            try:
                return self._session.run(outputs, {self.input.name: images}, options)
            except Exception as error:
                if "Available memory of" not in str(error):
                    raise
        if len(images) > 1:
            halves = [self._run(half, outputs) for half in np.array_split(images, 2)]
            return [*map(np.concatenate, zip(*halves, strict=True))]
        raise UserError(
            f"{self._path} asks for more than {self._limit_mb:,} MB of memory for one image. "
            f"If it really needs that, raise the environment variable {LIMIT_VARIABLE}."
        )


def _last_layers_input(graph: Any) -> list[str]:
    """The name of that value, if the first output comes straight from a layer with weights."""
    makers = {name: node for node in graph.node if node.op_type != "Constant" for name in node.output}
    node = makers.pop(graph.output[0].name, None)
    while node is not None and node.op_type in _AFTER_A_LAYER:
        node = next((makers.pop(name) for name in node.input if name in makers), None)
    is_layer = node is not None and node.op_type in ("Gemm", "MatMul", "Conv")
    return [name for name in node.input[:1] if name in makers] if node is not None and is_layer else []


def _thread_count() -> int:
    """As many as torch uses, or would."""
    if torch := sys.modules.get("torch"):
        return torch.get_num_threads()
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return int(wanted) if wanted.isdecimal() else usable_cores()


def _limit_mb() -> int:
    text = os.environ.get(LIMIT_VARIABLE, str(_LIMIT_MB))
    if not text.isdecimal() or not 0 < int(text) < 1 << 30:
        raise UserError(f"{LIMIT_VARIABLE} must be a whole number of megabytes, not '{text}'.")
    return int(text)


def _messages_in(message: Any) -> Iterator[Any]:
    """At any depth, but for tensors' contents and descriptions of types."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type and field.message_type.name.startswith(_HOLDERS):
            value = getattr(message, field.name)
            for inner in value if hasattr(value, "__len__") else [value] * message.HasField(field.name):
                yield from _messages_in(inner)


def _is_unbounded(message: Any) -> bool:
    """Such weights are expanded or read while the session is made, whatever the size of the file."""
    name = message.DESCRIPTOR.name
    return name == "SparseTensorProto" or (name == "TensorProto" and message.data_location == message.EXTERNAL)
