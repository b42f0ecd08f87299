"""Transforms by name: ours, then torchvision's v2, then an import path."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from ...config.components import construct, find, is_import_path, numbers_in
from ...config.schema import operations_in
from ...config.section import Section
from ...errors import UserError, first_line
from ...images.catalogue import LIKE_TORCHVISION, PIXEL_OPERATIONS
from ...images.decoding import Picture, as_array, as_pil, stored_size
from ...images.framing import Resize, height_and_width
from ...images.limits import LARGEST_PADDING, LONGEST_SIDE, check_size
from . import batched, parseq, photo, scene

OWN_OPERATIONS: dict[str, Any] = {
    **PIXEL_OPERATIONS,
    **{op.__name__: op for op in (photo.RandomResizedCrop, photo.JPEG, batched.AlternatingFlip)},
    **{op.__name__: op for op in (scene.SceneAug, scene.PenAug)},
    **dict.fromkeys(("PARSeqAug", "PARSeqAugPIL"), parseq.PARSeqAug),
}
LABEL_OPERATIONS = ("CTCLabelEncode", "ARLabelEncode", "GTCLabelEncode")
IMPLICIT = (*LABEL_OPERATIONS, "KeepKeys", "ToTensor", "ToImage", "ToDtype", "PILToTensor", "ConvertImageDtype")
"""Accepted in the list, but done by the task or when the batch is made."""

_NEED_TENSORS = ("RandomErasing", "GaussianNoise")


@dataclass
class Foreign:
    """An operation from torchvision or from the user, given the kind of image that it expects."""

    operation: Callable[[Any], Any]
    needs_tensor: bool = False
    location: str | None = None
    """Where the config lists it. Set for torchvision's, whose errors come from their options, and are no bugs."""

    def __call__(self, image: Picture | torch.Tensor) -> Any:
        try:
            return self._apply(image)
        except (ValueError, TypeError, RuntimeError, LookupError, ArithmeticError, MemoryError) as error:
            if self.location is None:
                raise
            width, height = (
                (image.shape[-1], image.shape[-2]) if isinstance(image, torch.Tensor) else stored_size(image)
            )
            raise UserError(
                f"{self.location}: it fails on an image of {width} x {height}: {first_line(error)}. "
                "Change its options, or put a Resize before it."
            ) from None

    def _apply(self, image: Picture | torch.Tensor) -> Any:
        if isinstance(image, torch.Tensor) and image.is_floating_point():  # it stands after Normalize
            result = self.operation(image)
            if self.location and getattr(result, "shape", None) != image.shape:
                raise ValueError("after Normalize, a transform must keep the size")
            return result
        if self.needs_tensor:
            return as_array(self.operation(torch.tensor(np.atleast_3d(as_array(image))).permute(2, 0, 1)))
        result = self.operation(as_pil(image))
        if self.location and not isinstance(result, Picture | torch.Tensor):
            raise TypeError("it gives several images, where one is needed")
        return as_array(result) if isinstance(result, torch.Tensor | np.ndarray) else result


def _check_torchvision_options(size: int | Sequence[int] | None = None, **others: Any) -> None:
    if size is not None:
        check_size("size", size)
    for name, value in others.items():
        largest = LARGEST_PADDING if name == "padding" else LONGEST_SIDE
        if name != "transforms" and any(abs(number) > largest for number in numbers_in(value)):
            raise ValueError(f"{name} must be at most {largest:,}")


def build_operation(name: str, options: Section, after_normalize: bool = False) -> Any:
    if name in OWN_OPERATIONS and not (after_normalize and name in LIKE_TORCHVISION):
        if after_normalize:
            raise options.error("it works on pixels, so it must come before Normalize. Move it there.")
        return construct(OWN_OPERATIONS[name], options, ignored=())
    if is_import_path(name):
        factory = find(options, {}, "transform", name=name)
        is_the_operation = inspect.isfunction(factory) and not options
        return Foreign(factory if is_the_operation else construct(factory, options, ignored=()))
    from torchvision.transforms import InterpolationMode, v2

    known = {
        key: value for key, value in vars(v2).items() if inspect.isclass(value) and issubclass(value, v2.Transform)
    }
    if name in ("MixUp", "CutMix"):
        raise options.error("mixing needs the labels too. Use the handler: Handlers: {mixup: {alpha: 0.2}}.")
    factory = find(options, OWN_OPERATIONS | known | dict.fromkeys(IMPLICIT), "transform", name=name)
    if factory is None:
        raise options.error(f"{name} is done by the trainer, and cannot stand here. Remove it.")
    provided: dict[str, Any] = {}
    if "transforms" in options:
        provided["transforms"] = [
            build_operation(*inner, after_normalize) for inner in operations_in(options, "transforms")
        ]
    if isinstance(options.get("interpolation"), str):
        modes = {mode.value: mode for mode in InterpolationMode}
        provided["interpolation"] = find(options, modes, "interpolation", name=options["interpolation"].lower())
    construct(_check_torchvision_options, options, ignored=())
    operation = construct(factory, options, provided, ignored=tuple(provided))
    return Foreign(operation, name in _NEED_TENSORS, options.locate())


def as_batch_operation(name: str, operation: Any, size: tuple[int, int] | None) -> batched.BatchOperation | None:
    """The same operation for a whole batch, if there is one. ``size`` is that of all its inputs, where known."""
    if isinstance(operation, batched.AlternatingFlip):
        return operation
    inner: Any = getattr(operation, "operation", None)
    if name in ("RandomHorizontalFlip", "RandomVerticalFlip"):
        return batched.Flip(2 if "Horizontal" in name else 1, inner.p)
    output = size_after(name, operation, size)
    if size is None or output is None:
        return None
    if isinstance(operation, Resize):
        mode = operation.filter.name.lower()
        return batched.Resize(output, mode) if mode in ("bilinear", "bicubic") else None
    if name == "RandomCrop" and isinstance(inner.fill, int) and len(padding := set(inner.padding or [0])) == 1:
        pad = padding.pop()
        if all(wanted <= available + 2 * pad for wanted, available in zip(output, size, strict=True)):
            return batched.Crop(output, pad, inner.padding_mode, inner.fill)
    return None


def size_after(name: str, operation: Any, size: tuple[int, int] | None) -> tuple[int, int] | None:
    if name in ("Resize", "RandomCrop", "CenterCrop"):
        wanted = getattr(operation, "operation", operation).size
        is_square = size is not None and size[0] == size[1]
        return height_and_width(wanted) if wanted and (len(wanted) == 2 or is_square) else None
    return size if name.endswith("Flip") or getattr(operation, "keeps_size", False) else None
