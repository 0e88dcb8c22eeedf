"""Paths go to the wheel's own command, so that they mean exactly what they do there."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from . import _errors
from ._options import Settings
from ._results import LazyReport, Verdict, verdict

_DONE, _FAILED, _TROUBLE, _NEEDS_REWRITE = range(4)


@dataclass
class Run:
    status: int
    output: bytes
    messages: str
    report: str | None

    def warnings(self) -> str:
        lines = [line for line in self.messages.splitlines() if line.startswith("warning: ")]
        return "\n".join(line.removeprefix("warning: ") for line in lines)

    def error(self, refusal: type[_errors.Error] = _errors.UnfixableError) -> _errors.Error:
        """The exception for a status that is no answer. `refusal` is that for the answer no."""
        message = self.messages.strip().removeprefix("error: ")
        if self.status == _TROUBLE:
            # This is how the parser of the command line ends its complaints.
            is_usage = message.endswith("try '--help'.")
            return (_errors.UsageError if is_usage else _errors.InputError)(message, self.report)
        if self.status != _FAILED:
            return _errors.InternalError(f"the command ended with status {self.status}\n{message}")
        if "internal error, please report it" in message:
            return _errors.InternalError(message, self.report)
        return refusal(message, self.report) if self.report else refusal(message)


def rewrite(
    inputs: bytes | list[str], flags: list[str], settings: Settings
) -> tuple[Run, LazyReport]:
    run = _run(inputs, flags, settings)
    if run.status != _DONE or run.report is None:
        raise run.error()
    return run, LazyReport(run.report)


def check(inputs: bytes | list[str], settings: Settings) -> tuple[Run, Verdict]:
    run = _run(inputs, ["--check"], settings)
    if run.status not in (_DONE, _NEEDS_REWRITE, _FAILED) or run.report is None:
        raise run.error()
    report = LazyReport(run.report)
    if run.status != _FAILED:
        return run, verdict("safe" if run.status == _DONE else "needs-rewrite", report)
    verdicts = {file["verdict"] for file in report.parsed["files"]}
    if "error" in verdicts:
        raise run.error()
    return run, verdict("unfixable" if "unfixable" in verdicts else "unknown", report)


def verify(original: list[str], rewritten: str, settings: Settings) -> None:
    run = _run(original, [f"--verify={rewritten}"], settings, has_report=False)
    if run.status != _DONE:
        raise run.error(_errors.VerificationError)


def _run(
    inputs: bytes | list[str], flags: list[str], settings: Settings, has_report: bool = True
) -> Run:
    # Python would then take every exit status for 0, which means safe.
    if signal.getsignal(signal.SIGCHLD) == signal.SIG_IGN:
        raise _errors.UsageError("paths need a child process, and this program ignores SIGCHLD")
    data, paths = (inputs, ["-"]) if isinstance(inputs, bytes) else (b"", inputs)
    words = [_find(), "--quiet", *flags, *settings.flags]
    try:
        with tempfile.TemporaryDirectory(prefix="hotswap-") as folder:
            report, log = Path(folder, "report"), Path(folder, "log")
            words += [f"--report={report}"] if has_report else []
            status, output = _wait_for([*words, "--", *paths, *(settings.isa or ())], data, log)
            text = report.read_text("ascii") if report.exists() else None
            return Run(status, output, log.read_text("utf-8", "replace"), text)
    except OSError as error:
        raise _errors.InputError(f"cannot run the command: {error}") from error


def _wait_for(words: list[str], data: bytes, log: Path) -> tuple[int, bytes]:
    pipe, plain = subprocess.PIPE, {**os.environ, "NO_COLOR": "1"}
    with (
        log.open("wb") as messages,
        subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=messages, env=plain) as child,
    ):
        try:
            output, _ = child.communicate(data)
        except BaseException:
            # Unlike a kill, this lets it remove its temporary files.
            child.terminate()
            child.wait()
            raise
    return child.returncode, output


def _find() -> str:
    """Not through PATH, where another version may be, or none if the environment is not active."""
    site = Path(__file__).absolute().parent.parent
    # The first is for `pip install --target`, and the second for PREFIX/lib/python3/site-packages.
    places = [site / "bin/hotswap-rewrite", site / "../../../bin/hotswap-rewrite"]
    for place in places:
        if place.is_file():
            return str(place)
    raise _errors.InternalError(f"the command is not at {places[1]}; install the wheel again")
