"""Whether labels are classes, tags or text, and the signs that they were misread."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np

from ..errors import listed
from ..files.filesystem import is_file
from ..files.folders import files_in
from ..formats.labels import USUAL_SEPARATORS, is_list, items_in
from ..support.findings import Findings
from .readers.column_kinds import is_fraction, is_number, is_path, share_of
from .readers.split_names import role_in, role_of, words_of
from .samples import Samples

LabelKind = Literal["classes", "tags", "text"]

_WIDE, _TALL = 1.8, 0.4  # width over height
_LABELS_INSPECTED = 5000
_LOWEST_PHOTO = 150
_URL = re.compile(r"[a-z]://\S")
_JSON = re.compile(r"""\[\s*(["'{\[]|-?[\d.]+\s*,).*\]|\{\s*["'].*\}""")
_NO_VALUE = re.compile(r"#(N/A|REF!|VALUE!|NAME\?)|NaN|nan|NULL|null|<NA>")
_NUMBER_ROW = re.compile(r"(-?(0|[1-9]\d*)(\.\d+)?[ ,]+){3,}\S.*")


def are_shaped_like_text(sizes: np.ndarray) -> bool:
    aspects = sizes[:, 0] / sizes[:, 1]
    return bool(np.mean((aspects >= _WIDE) | (aspects <= _TALL)) >= 0.5)


def label_kind(labels: Sequence[str], sizes: np.ndarray, hint: LabelKind | None) -> LabelKind:
    """Classes repeat, and text comes in long, low crops. The hint is what a heading or a layout suggests."""
    distinct, aspects = len(set(labels)), sizes[:, 0] / sizes[:, 1]
    if hint in ("classes", "tags"):
        return hint
    if are_shaped_like_text(sizes):
        return hint or ("classes" if distinct <= min(20, len(labels) / 10) else "text")
    if distinct <= len(labels) / 2 or np.median(sizes[:, 1]) >= _LOWEST_PHOTO:
        return "classes"
    are_short_words = np.median([len(label) for label in labels]) <= 3 and share_of(labels, is_number) < 0.9
    return "text" if hint or are_short_words or np.median(aspects) >= 1.2 else "classes"


def signs_of_misreading(samples: Samples, kind: LabelKind, other_classes: Collection[str] = ()) -> list[str]:
    """Each is a clause about the labels. Generated samples are not looked at.

    ``other_classes`` are those of a model that these samples are for. With them, one class is enough.
    """
    real = samples.without_generated()
    located = [real.locate(sample) for sample in real.spread(_LABELS_INSPECTED)]
    labels = [part.source.label(row).strip() for part, row in located]
    if not any(labels):
        return []
    if kind == "tags":
        return [*_signs_in_tags(labels), *_several_rows(real)]
    signs = list(_signs_in_any(labels))
    if kind == "text":
        names = [part.source.key(row) for part, row in located]
        return signs + list(_signs_in_text(labels, names, Path(located[0][0].source.title)))
    are_named_by_hand = not any(part.source.numbers_are_indices for part in real.parts)
    if not are_named_by_hand:
        signs += [*_measurements(labels), *_several_tags(set(labels)), *_several_rows(real)]
    counts = Counter(label.strip() for label in real.labels())
    if len(names := [name for name in counts if name]) == 1 and not other_classes:
        signs.append(f"there is only one class, {_examples(names)}")
    return signs + list(_signs_in_classes(counts))


def report_misreading(samples: Samples, kind: LabelKind, findings: Findings, is_trusted: bool) -> None:
    """An error for each sign or, where the user vouches for the labels, a warning."""
    if len(samples) > 1 and len({samples.name(sample) for sample in samples.spread(_LABELS_INSPECTED)}) == 1:
        # People do this to try their sizes and memory. It gives no estimate, so it cannot mislead.
        findings.warn("misread_labels", f"Every sample is the picture {samples.name(0)}, so nothing can be learnt.")
        return
    for sign in signs_of_misreading(samples, kind):
        message = f"The labels of {samples.parts[0].source.title} seem misread: {sign}."
        if is_trusted:
            findings.warn("misread_labels", f"{message} Global.trust_labels says that they are right.")
        else:
            fix = (
                "See that data_dir, or label_column, names the right thing. If it does, set Global.trust_labels: true."
            )
            findings.error("misread_labels", f"{message} {fix}")


def _examples(labels: Sequence[str]) -> str:
    return ", ".join(repr(label[:40]) for label in list(dict.fromkeys(labels))[:3])


def _signs_in_any(labels: list[str]) -> Iterator[str]:
    if share_of(labels, lambda label: is_path(label) or _URL.search(label)) > 0.5:
        yield f"the labels are paths or addresses, such as {_examples(labels)}"
    elif len(lists := [label for label in labels if _JSON.fullmatch(label)]) > 0.02 * len(labels):
        yield f"labels hold lists or records, so several tags or boxes in one, such as {_examples(lists)}"
    elif share_of(labels, _is_number_row) > 0.8:
        yield f"the labels are rows of numbers, like boxes or indices into another file, such as {_examples(labels)}"


def _is_number_row(label: str) -> bool:
    """Card and telephone numbers come in groups of one length, or with leading zeros."""
    return bool(_NUMBER_ROW.fullmatch(label)) and len({len(group) for group in re.split("[ ,]+", label)}) > 1


def _signs_in_text(labels: list[str], names: list[str], file: Path) -> Iterator[str]:
    if len(set(labels)) == 1 < len(labels):
        yield f"every label is {_examples(labels)}"
    elif all(label.isdecimal() and (label == "0" or label[0] != "0") for label in labels):
        beside = files_in(file.parent) if is_file(file) else []
        lexicon = next((other for other in beside if "lexicon" in words_of(other.stem) and other != file), None)
        pairs = zip(names, labels, strict=True)
        if lexicon or all(re.search(rf"(^|/)\d+_.*[^\W\d_].*_{label}\.\w+$", name) for name, label in pairs):
            yield f"the labels are indices into {lexicon or 'another file'}, such as {_examples(labels)}"


def _signs_in_classes(counts: Counter[str]) -> Iterator[str]:
    names = [name for name in counts if name]
    if len(names) >= 0.75 * counts.total() and counts.total() >= 8:
        yield f"there are {len(names):,} classes for {counts.total():,} samples, such as {_examples(names)}"
    spellings = Counter(name.casefold() for name in names)
    if twins := [name for name in names if len(name) > 2 and spellings[name.casefold()] > 1]:
        yield f"classes differ only by case: {listed(sorted(twins, key=str.casefold))}"
    if gaps := [name for name in names if _NO_VALUE.fullmatch(name)]:
        yield f"a spreadsheet's mark for no value is a class: {listed(gaps)}"
    if like_splits := named_like_splits(names):
        yield f"classes are named like splits: {listed(like_splits)}"


def named_like_splits(names: Sequence[str]) -> list[str]:
    """A lone ``train`` may be a vehicle, and ``test tube`` is one class among many."""
    roles = {name: role for name in names if (role := role_in(name))}
    if len(set(roles.values())) > 1 and 2 * len(roles) >= len(names):
        return list(roles)
    plain = [name for name in roles if role_of(name) and name.lower() != "valid"]  # valid may face invalid
    return plain if any(roles[name] != "train" for name in plain) else []


def _measurements(labels: list[str]) -> Iterator[str]:
    if len(set(labels)) > 10 and share_of(labels, is_fraction) > 0.5:
        yield f"the labels are measurements, such as {_examples(labels)}"


def are_tags(labels: Sequence[str]) -> bool:
    """Beyond doubt: a name or two such as 'wild cat', beside 'wild' and 'cat', may be classes."""
    if share_of(labels, is_list) > 0.02:
        return True
    separator, combinations = _recombining(set(labels))
    return len(combinations) >= (1 if separator in ("|", ";") else 3)


def tag_separator_of(labels: Sequence[str]) -> str | None:
    """A space, if that and none of the usual separators parts the tags."""
    if any(is_list(label) or set(label) & set(USUAL_SEPARATORS) for label in set(labels)):
        return None
    uses = Counter(word for label in set(labels) for word in set(label.split()))
    words = [word for label in set(labels) if " " in label.strip() for word in label.split()]
    return " " if share_of(words, lambda word: uses[word] > 1 or word.isdecimal()) >= 0.8 else None


def _recombining(labels: set[str]) -> tuple[str | None, list[str]]:
    """The separator of tags, and the labels that have several.

    Tags recombine, whereas the words of a name such as 'sweet potato' mostly belong to that name alone.
    """
    for separator in "|;, ":
        tags = {frozenset(tag.strip() for tag in label.split(separator)): label for label in sorted(labels)[:1000]}
        several = [each for each in tags if len(each) > 1]
        uses = Counter(tag for each in tags for tag in each)
        combined = frozenset[str]().union(*several)
        shared = sum(uses[tag] > 1 for tag in combined) / max(1, len(combined))
        extended = sum(any(other < each for other in tags) for each in several)
        # Where most tags are rare, few of them recur, but those make up most of the mentions.
        mentions = [tag for each in several for tag in each]
        recurring = sum(uses[tag] > 1 for tag in mentions) / max(1, len(mentions))
        is_long_tail = separator != " " and len(several) >= 20 and recurring >= 0.8
        if is_long_tail or (shared >= 0.8 and (separator in "|;" or 2 * extended >= len(several))):
            return separator, [tags[each] for each in several]
    return None, []


def _several_tags(labels: set[str]) -> Iterator[str]:
    if combinations := _recombining(labels)[1]:
        yield f"labels hold several tags, such as {_examples(combinations)}"


def _signs_in_tags(labels: list[str]) -> Iterator[str]:
    separator = tag_separator_of(labels)
    lists = [items for label in labels if any(items := items_in(label, separator))]
    tags = [tag.strip() for items in lists for tag in items]
    if any(re.match(r"\[\s*[\[{]|\{.*:", label) for label in labels) or share_of(tags, is_fraction) > 0.5:
        yield f"labels hold records or measurements, such as {_examples(labels)}"
    elif sum(len(set(items)) < len(items) for items in lists) > 0.5 * len(lists):
        yield f"labels repeat their values, like rows of 0 and 1, such as {_examples(labels)}"
    elif len(set(tags)) >= max(8, 0.75 * len(tags)):
        yield f"hardly any tag is on two images: {_examples(labels)}"


def _several_rows(samples: Samples) -> Iterator[str]:
    first: dict[str, str] = {}
    repeated = []
    for part in samples.parts[:1]:
        for row in part.rows[:100_000].tolist():
            if first.setdefault(part.source.name(row), part.source.label(row)) != part.source.label(row):
                repeated.append(part.source.key(row))
    if len(repeated) > 0.05 * len(first):
        yield (
            f"images stand in several rows with different labels: {_examples(repeated)}. If each row gives one of an "
            "image's tags, the task is multi_label, with merge_rows: true in the dataset"
        )
