"""Count what is usable before the first step, without decoding, and say why the rest is not."""

from __future__ import annotations

import hashlib
import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ..config.section import Section
from ..images.decoding import MissingImage, UnreadableImage
from ..support.findings import Findings
from .samples import Samples
from .sources.base import Source

logger = logging.getLogger(__name__)

_EXAMPLES = 3
_WITHOUT_A_SAMPLE = ("malformed", "missing_image", "unreadable_image")


@dataclass(frozen=True)
class Rejection:
    code: str
    reason: str
    """The same for all samples of this code."""
    detail: str
    fix: str
    need: int = 0
    """Of several fixes for one code, the one with the greatest need covers them all."""


class LabelCheck:
    """Sees each label of one split, and then reports on them all. This one accepts every label."""

    def __call__(self, source: Source, row: int, label: str) -> Rejection | None:
        """Why the sample cannot be trained on, or None."""
        return None

    def for_training(self) -> LabelCheck:
        """The one for the training split, which may ask more."""
        return self

    def report(self, title: str, is_training: bool) -> None:
        """Add to the task's findings what is wrong with the split as a whole."""

    def report_on_new_run(self) -> None:
        """Add what should keep a run from starting, though one that is under way may finish."""

    def report_forgetting(self, old_labels: Sequence[str]) -> None:
        """Warn of what a model that was trained on the old labels would forget on this split."""


@dataclass
class Screened:
    samples: Samples
    read: int = 0
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[str]] = field(default_factory=dict)
    worst: dict[str, Rejection] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    """What an evaluation will have to report as skipped."""
    without_image: list[int] = field(default_factory=list)
    label_digest: str = ""
    file_digest: str = ""

    def note(self, where: str, rejection: Rejection) -> None:
        self.counts[rejection.code] += 1
        if self.counts[rejection.code] <= _EXAMPLES:
            self.examples.setdefault(rejection.code, []).append(f"{where}: {rejection.detail}")
        if rejection.code not in self.worst or rejection.need > self.worst[rejection.code].need:
            self.worst[rejection.code] = rejection


def screen(
    samples: Samples, check: LabelCheck, is_training: bool, began_without: Sequence[int] | None = None
) -> Screened:
    """Training keeps the usable samples. Evaluation keeps all that have an image, since each must be counted.

    A resumed run passes the samples that had no image when it began, and keeps to that list so that its order stays
    the same. An image that has gone since is passed over when its turn comes.
    """
    result, absent_at_first = Screened(samples), None if began_without is None else set(began_without)
    for part in samples.parts:
        for where, fault in part.source.malformed if part.owns_malformed else ():
            result.note(where, malformed(fault))
            if not is_training:
                result.skipped[where] = fault
    result.read = len(samples) + result.counts.total()
    is_usable = np.ones(len(samples), bool)
    labels, files = hashlib.blake2b(digest_size=8), hashlib.blake2b(digest_size=8)
    for sample, (source, row) in enumerate(samples):
        label, no_image = "", None
        try:
            label = source.label(row)
            files.update(b"%d," % source.byte_count(row))
        except UnreadableImage as fault:
            no_image = _without_image(fault)
        labels.update(f"{source.key(row)}\0{label}\0".encode(errors="surrogatepass"))
        is_left_out = no_image is not None if absent_at_first is None else sample in absent_at_first
        if is_left_out:
            result.without_image.append(sample)
        unfit = None if is_left_out else check(source, row, label)
        if rejection := no_image or unfit:
            result.note(source.where(row), rejection)
        if is_left_out or (unfit and (is_training or unfit.code in _WITHOUT_A_SAMPLE)):
            is_usable[sample] = False
            if rejection and not is_training:
                result.skipped[source.where(row)] = rejection.detail
    result.label_digest, result.file_digest = labels.hexdigest(), files.hexdigest()
    if not is_usable.all():
        result.samples = samples.keeping(is_usable)
    return result


def malformed(detail: str) -> Rejection:
    return Rejection("malformed", "are not an image with a label", detail, "Correct or delete them.")


def _without_image(fault: UnreadableImage) -> Rejection:
    if isinstance(fault, MissingImage):
        fix = "Correct data_dir or the names; the path shown is the two joined."
        return Rejection("missing_image", "have no image", str(fault), fix)
    return Rejection("unreadable_image", "are unreadable", str(fault), "Replace or remove the files.")


def report_losses(
    name: str,
    screened: Screened,
    dataset: Section,
    max_lost_share: float,
    is_training: bool,
    findings: Findings,
    set_aside: int = 0,
) -> None:
    """A training sample is lost for any reason; an evaluation sample only for want of an image.

    ``set_aside`` counts the dataset's sound samples that this split does not use, such as those held out of it.
    """
    counts = screened.counts
    lost_codes = [code for code in counts if is_training or code in _WITHOUT_A_SAMPLE]
    lost = sum(counts[code] for code in lost_codes)
    logger.info("%s: %s samples read, %s usable.", name, f"{screened.read:,}", f"{screened.read - lost:,}")
    if not screened.read:
        titles = ", ".join(part.source.title for part in screened.samples.parts) or "it"
        findings.error(
            "empty_dataset", f"{dataset.locate()}: {name} is empty: {titles} holds no samples. Point it at your data."
        )
        return
    is_too_many = lost == screened.read or lost > max_lost_share * (screened.read + set_aside)
    for code, count in counts.items():
        rejection = screened.worst[code]
        fate = "they are left out" if code in lost_codes else "they still count, as errors against their raw labels"
        examples = "".join(f"\n  {example}" for example in screened.examples[code])
        message = (
            f"{name}: {count:,} of {screened.read:,} samples {rejection.reason}; {fate}. {rejection.fix}{examples}"
        )
        (findings.error if is_too_many and code in lost_codes else findings.warn)(code, message)
    if is_too_many:
        verdict = f"no sample of {name} is usable. Mend the above."
        if lost < screened.read:
            verdict = (
                f"{lost / (screened.read + set_aside):.0%} of {name} is lost, more than Global.max_lost_share "
                f"({max_lost_share:g}) allows. Mend the above, or raise that."
            )
        findings.error("too_many_lost", f"{dataset.locate()}: {verdict}")
