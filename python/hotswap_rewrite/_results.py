"""What the functions return."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, cast

from . import _native
from .report import Report, VerdictName


class LazyReport:
    """Parsing a report takes longer than the rewrite, and most callers never look at it."""

    def __init__(self, source: _native.Report | str) -> None:
        self._source = source

    def _json(self) -> str:
        return self._source if isinstance(self._source, str) else self._source.json()

    @cached_property
    def parsed(self) -> Report:
        return cast(Report, json.loads(self._json()))

    def __reduce__(self) -> tuple[Any, ...]:
        return LazyReport, (self._json(),)


class Result:
    """What a rewrite did."""

    def __init__(self, report: LazyReport) -> None:
        self._report = report

    @property
    def report(self) -> Report:
        """The JSON report. Its verdicts are those of the input."""
        return self._report.parsed


class Rewritten(Result):
    """A rewrite whose output is in memory."""

    data: bytes
    """The code object or container to load."""

    def __init__(self, data: bytes, report: LazyReport) -> None:
        super().__init__(report)
        self.data = data

    def __repr__(self) -> str:
        return f"<Rewritten: {len(self.data)} bytes>"


class Verdict(str):
    """The string "safe", "needs-rewrite", "unknown" or "unfixable". Only "safe" is true."""

    _report: LazyReport

    @property
    def report(self) -> Report:
        """The JSON report."""
        return self._report.parsed

    def __bool__(self) -> bool:
        return self == "safe"


def verdict(name: VerdictName, report: LazyReport) -> Verdict:
    made = Verdict(name)
    made._report = report
    return made


@dataclass(frozen=True)
class Verification:
    """A verification that passed. The figures are None for paths."""

    executed_sites: int | None = None
    """At how many places execution showed that different code has the same effect."""
    unchanged_instructions: int | None = None
    """How many instructions of the original were found again."""
    rounding_difference: float | None = None
    """If matrix sums are reordered, how far an element moved, as a part of the largest."""
