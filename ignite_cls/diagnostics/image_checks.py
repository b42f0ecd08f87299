"""The checks that need every image decoded."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..data.bit_depth import peak_of
from ..errors import listed
from ..experiment.build import Experiment
from ..experiment.splits import Split
from ..handlers.progress import progress_bar
from ..images.decoding import UnreadableImage, as_array, opened
from ..support.findings import Findings
from ..tasks.classes import class_of_each, has_classes

_EXAMPLES = 10
_BLANK_LEVELS = 4
_SHORTCUT_ACCURACY = 0.9
_LEAST_SAMPLES_FOR_SHORTCUT = 10
_MOST_SAMPLES_FOR_SHORTCUT = 20_000


@dataclass
class _Decoded:
    split: Split
    samples: list[int] = field(default_factory=list)
    digests: list[bytes] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)
    sizes: list[tuple[int, ...]] = field(default_factory=list)

    def where(self, sample: int) -> str:
        part, row = self.split.samples.locate(sample)
        return part.source.where(row)


def check_images(experiment: Experiment) -> None:
    splits, findings = experiment.splits, experiment.task.findings
    assert splits.training is not None
    training = _decode_all(splits.training, experiment)
    scored = [_decode_all(replace(split, samples=split.whole or split.samples), experiment) for split in splits.scored]
    _find_conflicts([training, *scored], experiment)
    if has_classes(experiment.task):
        classes = class_of_each(experiment.task, splits.training.samples)
        _find_shortcuts(training, [experiment.task.labels[index] for index in classes[training.samples]], findings)


def _lines(examples: Sequence[str]) -> str:
    more = f"\n  and {len(examples) - _EXAMPLES:,} more" if len(examples) > _EXAMPLES else ""
    return "".join(f"\n  {example}" for example in examples[:_EXAMPLES]) + more


def _decode_all(split: Split, experiment: Experiment) -> _Decoded:
    decoded, faults, blank, clipped = _Decoded(split), [], [], []
    decoder = experiment.pipelines.evaluation.decoder
    white_level = getattr(decoder, "white_level", None)
    with progress_bar(len(split.samples), split.title, "image") as bar:
        for sample, (source, row) in enumerate(split.samples):
            bar.update()
            if source.is_generated:
                continue
            try:
                stored = source.read(row)
                pixels = as_array(decoder(stored))
            except UnreadableImage as fault:
                faults.append(f"{source.where(row)}: {fault}")
                continue
            if np.ptp(pixels) <= _BLANK_LEVELS:
                blank.append(source.where(row))
            if white_level and pixels.max() == 255 and (peak_of(stored) or 0) > white_level:
                clipped.append(source.where(row))
            file_format = ""
            if isinstance(stored, bytes):
                with opened(stored) as image:
                    file_format = f"{image.format} {image.mode}"
            decoded.samples.append(sample)
            decoded.digests.append(hashlib.sha1(str(pixels.shape).encode() + pixels.tobytes()).digest())
            decoded.formats.append(file_format)
            decoded.sizes.append(pixels.shape[:2])
    findings = experiment.task.findings
    if blank:
        fix = "Remove them. For 16-bit files set Decode's white_level, and for transparent ones its background."
        findings.warn(
            "blank_image", f"{split.title}: {len(blank):,} images are blank once decoded. {fix}{_lines(blank)}"
        )
    if clipped:
        cause = f"have values above Decode's white_level of {white_level}, which are cut off. Raise it."
        findings.warn("clipped_image", f"{split.title}: {len(clipped):,} images {cause}{_lines(clipped)}")
    if faults:
        is_fatal = len(faults) == len(split.samples) or (
            split is experiment.splits.training and len(faults) > experiment.skip_budget
        )
        message = f"{split.title}: {len(faults):,} images cannot be decoded. Replace or remove them.{_lines(faults)}"
        (findings.error if is_fatal else findings.warn)("unreadable_image", message)
    return decoded


def _find_conflicts(splits: Sequence[_Decoded], experiment: Experiment) -> None:
    first: dict[bytes, tuple[_Decoded, int, str]] = {}
    conflicts = []
    for decoded in splits:
        for sample, digest in zip(decoded.samples, decoded.digests, strict=True):
            label = experiment.task.scoring.truth(decoded.split.samples.label(sample))
            other, other_sample, other_label = first.setdefault(digest, (decoded, sample, label))
            if other_label != label:
                conflicts.append(
                    f"{other.where(other_sample)} is {other_label!r}, {decoded.where(sample)} is {label!r}"
                )
    if conflicts:
        message = f"{len(conflicts):,} images stand under two labels. Keep the right one of each.{_lines(conflicts)}"
        experiment.task.findings.warn("conflicting_labels", message)


def _find_shortcuts(training: _Decoded, labels: list[str], findings: Findings) -> None:
    """Can a small tree tell the class without seeing the picture? It is scored on samples that it was not fitted to."""
    from sklearn.model_selection import KFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    chosen = slice(None, None, 1 + len(labels) // _MOST_SAMPLES_FOR_SHORTCUT)
    names, classes = np.unique(labels[chosen], return_inverse=True)
    if len(classes) < max(_LEAST_SAMPLES_FOR_SHORTCUT, 3 * len(names)) or len(names) < 2:
        return
    formats, format_codes = np.unique(training.formats[chosen], return_inverse=True)
    clues = {
        "file format": (format_codes[:, None], f"Save all images in one format; there are {listed(formats)}."),
        "image size": (np.array(training.sizes[chosen]), "Bring all classes to the same sizes in the same way."),
    }
    for clue, (features, fix) in clues.items():
        tree = DecisionTreeClassifier(max_leaf_nodes=2 * len(names), class_weight="balanced", random_state=0)
        guessed = cross_val_predict(tree, features, classes, cv=KFold(5, shuffle=True, random_state=0))
        hits, support, claimed = (
            np.bincount(v, minlength=len(names)) for v in (classes[guessed == classes], classes, guessed)
        )
        is_given_away = (hits >= _SHORTCUT_ACCURACY * np.maximum(support, claimed)) & (support >= 3)
        # A class that is nearly all of the data is 'predicted' by any constant guess.
        is_given_away &= support < _SHORTCUT_ACCURACY * len(classes)
        if is_given_away.any():
            findings.warn(
                "shortcut",
                f"The {clue} alone predicts the class {listed(repr(str(name)) for name in names[is_given_away])} in "
                f"{training.split.samples.parts[0].source.title}, and the model may learn just that. {fix}",
            )
