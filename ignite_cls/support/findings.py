"""What was found wrong with the data or the settings. Training logs the findings; ``check`` lists them."""

from __future__ import annotations

import logging
from dataclasses import dataclass
from typing import Literal

from ..errors import UserError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finding:
    level: Literal["error", "warning"]
    code: str
    message: str


class Findings:
    """Logs each warning once, as it is found. Errors wait for ``raise_errors``, so that all are told together."""

    def __init__(self) -> None:
        self.found: list[Finding] = []
        self.has_begun = False
        """Whether they are of a run that is under way, which what would stop a new one must not stop."""

    def warn(self, code: str, message: str) -> None:
        finding = Finding("warning", code, message)
        if finding not in self.found:
            self.found.append(finding)
            logger.warning("%s", message, extra={"finding": True})

    def error(self, code: str, message: str) -> None:
        self.found.append(Finding("error", code, message))

    @property
    def errors(self) -> list[str]:
        return [finding.message for finding in self.found if finding.level == "error"]

    def raise_errors(self) -> None:
        if self.errors:
            raise UserError("\n".join(self.errors))
