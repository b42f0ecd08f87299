"""Datasets by name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...config.components import construct, find
from ...config.schema import operations_in
from ...config.section import Section
from ..leaving_out import only_listed, without_left_out
from ..samples import Part, Samples
from ..transforms.catalogue import build_operation
from . import databases, files, label_files, pages, parquet, rendered, shards, sidecars, standard
from .adapted import AdaptedDataset
from .base import Source

MULTI_SIZE = {"RatioDataSetTVResize": "bicubic", "RatioDataSet": "bilinear"}
RATIO_OPTIONS = ("base_shape", "base_h", "padding", "padding_rand", "padding_doub")

_SOURCES: dict[str, Any] = {
    "ImageFolder": files.ImageFolder,
    "GroupedImageFolder": files.GroupedImageFolder,
    "SimpleDataSet": label_files.simple_dataset,
    "SidecarDataSet": sidecars.SidecarDataSet,
    "FileNameDataSet": files.FileNameDataSet,
    "PageDataSet": pages.PageDataSet,
    "WebDataset": shards.WebDataset,
    "ParquetDataSet": parquet.ParquetDataSet,
    **dict.fromkeys(("LMDBDataSet", "STRLMDBDataSet"), databases.lmdb_dataset),
    **dict.fromkeys(MULTI_SIZE, databases.multi_size_dataset),
    "CIFAR10": standard.cifar10,
    "CIFAR100": standard.cifar100,
    "MNIST": standard.mnist,
    "FashionMNIST": standard.fashion_mnist,
    "Digits": standard.digits,
    "SyntheticText": rendered.SyntheticText,
    "MixedDataSet": None,
}
_READ_ELSEWHERE = ("name", "transforms", "cache_dir", "cache_size", "samples_per_epoch", "leave_out", "only")


def read_samples(dataset: Section, provided: Mapping[str, Any]) -> Samples:
    """``provided`` has the ``split``, the ``encoding``, and whatever the task offers its sources."""
    return _chosen(_all_samples(dataset, provided), dataset, provided.get("encoding"))


def _chosen(samples: Samples, dataset: Section, encoding: str | None) -> Samples:
    return without_left_out(only_listed(samples, dataset, encoding), dataset, encoding)


def _all_samples(dataset: Section, provided: Mapping[str, Any]) -> Samples:
    if dataset.get("name") != "MixedDataSet":
        return Samples(_parts(dataset, provided, _READ_ELSEWHERE))
    sources: Section = construct(_mixed_sources, dataset, ignored=_READ_ELSEWHERE)
    members = {name: sources.child(name) for name, member in sources.items() if member is not None}
    parts = []
    for name, member in members.items():
        weight = construct(_weight, member.without(*(key for key in member if key != "weight")))
        augment = [build_operation(*operation) for operation in operations_in(member, "augment")]
        if weight:
            samples = Samples(_parts(member, provided, ("name", "weight", "augment", "leave_out", "only")))
            chosen = _chosen(samples, member, provided.get("encoding"))
            parts += [replace(part, group=name, weight=weight, augment=augment) for part in chosen.parts]
    if not parts:
        raise dataset.error("needs at least one source with a weight above 0.", "sources")
    return Samples(parts)


def _mixed_sources(sources: Section) -> Section:
    return sources


def _weight(weight: float = 1.0) -> float:
    if weight < 0:
        raise ValueError("weight must be 0 or more")
    return weight


def _parts(dataset: Section, provided: Mapping[str, Any], ignored: tuple[str, ...]) -> list[Part]:
    factory = find(dataset, _SOURCES, "dataset")
    if factory is None:
        raise dataset.error("a MixedDataSet cannot be a source of another. List its sources directly.")
    if factory is rendered.SyntheticText and "alphabet" not in provided:
        raise dataset.error("SyntheticText is for recognisers, and this Architecture is a classifier.", "name")
    if "download" in dataset and not dataset.trusts("download"):
        dataset = dataset.without("download")  # a model file may use data that is here, but not fetch any
    if not dataset.trusted:
        provided, dataset = {**provided, "may_write": False}, dataset.without("may_write")
    made = construct(factory, dataset, provided, ignored + (RATIO_OPTIONS if dataset["name"] in MULTI_SIZE else ()))
    if dataset["name"] not in _SOURCES and not isinstance(made, Source):
        made = AdaptedDataset(made, dataset["name"])
    return [
        Part(source, np.arange(len(source), dtype=np.int32)) for source in (made if isinstance(made, list) else [made])
    ]
