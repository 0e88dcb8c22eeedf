"""Exceptions and warnings. The native module raises these too."""

from __future__ import annotations

from collections.abc import Iterable

from . import _native
from ._results import LazyReport
from .report import FailedSite, Finding, Report


class Error(Exception):
    """The base of this package's exceptions."""

    def __init__(self, message: str, report: _native.Report | str | None = None) -> None:
        super().__init__(message)
        self._report = None if report is None else LazyReport(report)

    @property
    def report(self) -> Report | None:
        """The JSON report, if the work got as far as one."""
        return self._report.parsed if self._report else None

    @property
    def sites(self) -> list[FailedSite]:
        """Every site that cannot be fixed."""
        return [
            {**failure, "path": file["path"], "location": code["location"]}
            for file in (self.report["files"] if self.report else [])
            for code in file["objects"]
            for failure in code["failures"]
        ]


class UsageError(Error, ValueError):
    """An option has a value that it cannot have, or the arguments do not go together."""


class InputError(Error):
    """The input is wrong, damaged or too large, or a file cannot be read or written."""


class UnfixableError(Error):
    """B0 code would be left: see `sites`, and in the report `skipped` and `error`."""


class InternalError(Error):
    """The rewriter has a bug, or its command is missing or was killed."""


class VerificationError(Error):
    """The rewritten code differs from the original, meets a fault, or cannot be verified."""

    findings: list[Finding]
    """The places that did not pass. For paths, only the message has them."""

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class RewriteWarning(UserWarning):
    """What the command prints as a warning, such as code that could not be examined."""
