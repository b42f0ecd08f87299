"""Fit an exported CTC recogniser to what RapidOCR feeds it.

RapidOCR scales each crop to 48 rows of BGR in [-1, 1], and pads a batch with zeros. Our models have their own colours,
sizes and padding, so the file takes each crop out of the batch and prepares it as the model's evaluation did.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ...data.pipeline import Pipeline, Pixels
from ...errors import UserError, import_extra
from ...formats.pp_ocr import USUAL_HEIGHT, published_transforms
from ...handlers.core.errors import TrainingError
from ...images.catalogue import DECODERS, TEXT_RESIZES
from ...images.decoding import Stored
from ...inference.onnx_session import Session
from ...inference.results import Prediction
from ...models.onnx_writer import OPSET
from .codec import TextCodec

_CPU = torch.device("cpu")
_WIDEST_CROP = 8192
_BATCH_SIZE = 6  # as RapidOCR's
_LARGEST_GAP = 1e-2
_LARGEST_PIXEL_GAP = 2.0  # grey levels, on average: the file does not round to 8 bits between its steps
_PORTABLE = {*DECODERS, *TEXT_RESIZES, "Normalize"}
_DONE_BY_RAPIDOCR = ("TurnTallText", "TrimMargins")

# No 8-bit value becomes exactly 0, so the zeros of a row are its padding.
_PREPARE = """
prepare (float[3, 48, padded] crop) => (float[1, channels, height, width] images) {{
    zero = Constant <value_ints = [0]> ()
    one = Constant <value_ints = [1]> ()
    last = Constant <value_ints = [-1]> ()
    origin = Constant <value_ints = [0, 0]> ()
    corner = Constant <value_ints = [1, 1]> ()
    first_row = Slice (crop, origin, corner)
    is_used = Cast <to = 9> (first_row)
    used_columns = Cast <to = 7> (is_used)
    counted = ReduceSum <keepdims = 0> (used_columns)
    used = Max (counted, one)
    unpadded = Slice (crop, zero, used, last)
    batch_of_one = Unsqueeze (unpadded, zero)
    entries = Min (used, widest_crop)
    entry = Squeeze (entries)
    size = Gather (sizes, entry)
    margin = Gather (margins, entry)
    resized = Resize <{resampling}> (batch_of_one, , , size)
    darkest = Constant <value_float = -1.0> ()
    lightest = Constant <value_float = 1.0> ()
    clipped = Clip (resized, darkest, lightest)
    normalised = Conv (clipped, colour_weight, colour_bias)
    images = Pad (normalised, margin)
}}
"""
_RESAMPLING = {
    "bicubic": 'mode = "cubic", cubic_coeff_a = -0.5, antialias = 1, exclude_outside = 1',  # Pillow's
    "bilinear": 'mode = "linear"',  # OpenCV's
}
# Frames of zeros read as blanks.
_EVEN_OUT = """
even_out (float[1, own_frames, classes] probabilities) => (float[frames, classes] evened) {
    of_crop = Squeeze (probabilities, zero)
    frame_count = Shape <start = 0, end = 1> (of_crop)
    missing = Sub (most_frames, frame_count)
    frame_margin = Concat <axis = 0> (zero, missing)
    evened = Pad (of_crop, frame_margin, , zero)
}
"""
_FOR_EACH_CROP = """
<ir_version: 9, opset_import: ["" : {opset}]>
for_each_crop (float[batch, 3, 48, padded] x) => (float[batch, frames, {classes}] fetch) {{
    padded_width = Shape <start = 3> (x)
    frames_entry = Min (padded_width, widest_crop)
    most_frames = Gather (frame_bounds, frames_entry)
}}
"""


def _rapidocr_pipeline() -> Pipeline:
    return Pipeline.from_description(
        {"channels": 3, "transforms": published_transforms(USUAL_HEIGHT)}, "RapidOCR", False
    )


class RapidOcrTarget:
    """An ``ExportTarget``."""

    def __init__(self, model: nn.Module, pipeline: Pipeline, codec: TextCodec) -> None:
        self._codec, labels = codec, codec.labels
        pipeline = Pipeline([op for op in pipeline.operations if op[0] not in _DONE_BY_RAPIDOCR], pipeline.channels)
        if foreign := [name for name, _ in pipeline.operations if name not in _PORTABLE]:
            raise UserError(f"RapidOCR cannot run the transform {foreign[0]}. Train without it in Eval's transforms.")
        if broken := [label for label in labels if label.splitlines() != [label]]:
            raise UserError(f"RapidOCR would take the character {broken[0]!r} for a line's end. Train without it.")
        self._onnx = import_extra("onnx", "onnx")
        self._model, self._pipeline, self._labels = model, pipeline, labels
        assert pipeline.text_resize
        self._resampling = _RESAMPLING[pipeline.text_resize.interpolation]
        places = [pipeline.text_resize.place(max(1, width), USUAL_HEIGHT) for width in range(_WIDEST_CROP + 1)]
        self._widths = np.array([width for (_, width), _ in places])
        self._tables = {
            "widest_crop": np.array([_WIDEST_CROP]),
            "sizes": np.array([[1, 3, height, right - left] for (height, _), (left, right) in places]),
            "margins": np.array([[0, 0, 0, left, 0, 0, 0, width - right] for (_, width), (left, right) in places]),
            **self._colours(),
        }

    def _inputs_of(self, image: Stored) -> Tensor:
        return self._pipeline.to_inputs(Pixels.stack([self._pipeline.load(image)]), _CPU)

    def _colours(self) -> dict[str, np.ndarray]:
        """The pipeline's grey conversion, channel order and normalisation are one affine map. Four colours give it."""

        def result_of(rgb: Sequence[int]) -> np.ndarray:
            return self._inputs_of(np.full((USUAL_HEIGHT, 96, 3), rgb, np.uint8))[0, :, 0, :].numpy()

        black, white = result_of([0, 0, 0]), result_of([255, 255, 255])
        column = np.abs(white - black).sum(axis=0).argmax()  # which is not padding
        slopes = [(result_of(rgb) - black)[:, column] / 2 for rgb in ([0, 0, 255], [0, 255, 0], [255, 0, 0])]
        weight = np.stack(slopes, axis=1)
        return {"colour_weight": weight[:, :, None, None], "colour_bias": black[:, column] + weight.sum(axis=1)}

    @torch.no_grad()
    def _frame_bounds(self) -> np.ndarray:
        """By the batch's width: no crop in it has more frames."""
        example = torch.zeros(1, *self._pipeline.input_shape)
        frames_a_column = (self._model(example).shape[1] + 1) / example.shape[3]
        return np.ceil(np.maximum.accumulate(self._widths) * frames_a_column).astype(np.int64) + 2

    def _with_tables(self, graph: Any, tables: dict[str, np.ndarray]) -> None:
        graph.initializer.extend(self._onnx.numpy_helper.from_array(table, name) for name, table in tables.items())

    def _preparation(self) -> Any:
        return self._onnx.parser.parse_graph(_PREPARE.format(resampling=self._resampling))

    def wrap(self, exported: Any) -> Any:
        onnx = self._onnx
        prepare, even_out = self._preparation(), onnx.parser.parse_graph(_EVEN_OUT)
        core = onnx.compose.add_prefix_graph(exported.graph, "model/")
        nodes = [
            *prepare.node,
            onnx.helper.make_node("Identity", ["images"], [core.input[0].name]),
            *core.node,
            onnx.helper.make_node("Identity", [core.output[0].name], ["probabilities"]),
            *even_out.node,
        ]
        body = onnx.helper.make_graph(nodes, "read_crop", prepare.input, even_out.output, core.initializer)
        whole = onnx.parser.parse_model(_FOR_EACH_CROP.format(classes=len(self._labels) + 1, opset=OPSET))
        whole.graph.node.append(onnx.helper.make_node("Scan", ["x"], ["fetch"], body=body, num_scan_inputs=1))
        self._with_tables(whole.graph, self._tables | {"frame_bounds": self._frame_bounds()})
        onnx.helper.set_model_props(whole, {"character": "\n".join(self._labels)})
        return whole

    @torch.no_grad()
    def verify(self, file: Path, images: Sequence[Stored]) -> float:
        session, preparing = Session(file), self._preparing_session()
        rapidocr, largest_gap = _rapidocr_pipeline(), 0.0
        for start in range(0, len(images), _BATCH_SIZE):
            loaded = [rapidocr.load(image) for image in images[start : start + _BATCH_SIZE]]
            batch = rapidocr.to_inputs(Pixels.stack(loaded), _CPU).contiguous().numpy()
            outputs = session.run(batch)
            for crop, output, (pixels, (_, used)) in zip(batch, outputs, loaded, strict=True):
                prepared = torch.from_numpy(preparing.run(None, {"crop": crop})[0])
                self._check_preparation(prepared, self._inputs_of(np.ascontiguousarray(pixels[:, :used, ::-1])))
                expected = self._model(prepared)[0].numpy()
                frames = len(expected)
                gap = np.abs(output[:frames] - expected).max() if frames <= len(output) else np.inf
                if not gap <= _LARGEST_GAP or output[frames:].any():
                    raise TrainingError(f"The exported model's outputs are {gap:.2g} off. No file was written.")
                largest_gap = max(largest_gap, float(gap))
        return largest_gap

    def reader(self, file: Path) -> Callable[[Sequence[Stored]], list[Prediction]]:
        """By the best class of each frame."""
        session, rapidocr = Session(file), _rapidocr_pipeline()
        return lambda images: [
            self._codec.decode(session.run(rapidocr.to_array([rapidocr.load(x)])))[0] for x in images
        ]

    def _preparing_session(self) -> Any:
        graph, helper = self._preparation(), self._onnx.helper
        self._with_tables(graph, self._tables)
        model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", OPSET)])
        return import_extra("onnxruntime", "onnx").InferenceSession(model.SerializeToString())

    def _check_preparation(self, found: Tensor, expected: Tensor) -> None:
        grey_level = 1 / (255 * min(self._pipeline.normalize.std))
        if found.shape != expected.shape or not (found - expected).abs().mean() <= _LARGEST_PIXEL_GAP * grey_level:
            raise TrainingError("The exported model does not prepare a crop as evaluation does. No file was written.")
