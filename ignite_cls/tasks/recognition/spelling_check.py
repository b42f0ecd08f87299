"""Report what cannot be seen in labels: their Unicode form, their invisible characters and their direction."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from ...config.schema import Config
from ...errors import listed
from ...inference.text.direction import is_right_to_left
from ...inference.text.spelling import composed, is_invisible, named
from ...support.findings import Findings
from .codec import TextCodec


class SpellingCheck:
    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, str] = {}
        self._invisible: Counter[str] = Counter()

    def note(self, label: str, where: Callable[[], str]) -> None:
        invisible = [] if label.isprintable() and "\ufe0f" not in label else list(filter(is_invisible, label))
        self._invisible.update(invisible)
        traits = {
            "decomposed": composed(label) != label,
            "invisible": invisible,
            "right_to_left": is_right_to_left(label),
        }
        for trait in filter(traits.get, traits):
            self._counts[trait] += 1
            if trait not in self._first:
                self._first[trait] = f"\n  {where()}: {label[:60]!a}"

    def report(self, title: str, codec: TextCodec, config: Config, findings: Findings, is_training: bool) -> None:
        if (count := self._counts["decomposed"]) and codec.normal_form:
            findings.warn(
                "unicode_forms",
                f"{title}: {count:,} labels are not in Unicode's composed form (NFC): an accent, say, is stored apart "
                "from its letter. Both forms look alike, so they are normalised to NFC and count as the same text. "
                f"The files are left as they are.{self._first['decomposed']}",
            )
        if count := self._counts["invisible"]:
            kinds = listed((f"{named(character)} x{n:,}" for character, n in self._invisible.most_common()), 6)
            findings.warn(
                "invisible_characters",
                f"{title}: {count:,} labels hold characters that cannot be seen, or pass for a space: {kinds}. "
                f"Remove those that leave no trace in the image, as no model can read them.{self._first['invisible']}",
            )
        is_settled = codec.reverse_readings or config.settings.right_to_left is not None or not codec.has_frames
        if (count := self._counts["right_to_left"]) and is_training and not is_settled:
            (findings.warn if findings.has_begun or config.was_stored else findings.error)(
                "right_to_left",
                f"{title}: {count:,} labels run from right to left, but the model reads from the left. Set "
                "Global.right_to_left: true, or false if they are stored in the order of the page.",
            )
