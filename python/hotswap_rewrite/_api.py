"""The three functions. Bytes go to the library, in this process, and paths to the command."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal, overload

from . import _command, _native
from ._errors import RewriteWarning, UsageError
from ._options import Options, Settings, VerifyOptions
from ._results import LazyReport, Result, Rewritten, Verdict, Verification, verdict

if TYPE_CHECKING:
    from typing_extensions import Buffer, Unpack

    Path = str | os.PathLike[str]
    Input = Buffer | Path | Sequence[Path]


@overload
def rewrite(
    source: Input,
    *,
    output: None = None,
    in_place: Literal[False] = False,
    **options: Unpack[Options],
) -> Rewritten: ...
@overload
def rewrite(
    source: Input, *, output: Path | None = None, in_place: bool = False, **options: Unpack[Options]
) -> Result: ...
def rewrite(
    source: Input, *, output: Path | None = None, in_place: bool = False, **options: Unpack[Options]
) -> Result:
    """Rewrites B0 code so that it runs on A0.

    `source` is a bytes-like object that holds a code object or a container, or a path, or a list
    of paths. The result's `data` has the new bytes, unless they go to the path `output` or replace
    the source `in_place`. A folder or a list needs one of those two. See `Options` for the rest.

    Raises `UnfixableError` if a site cannot be fixed. Code that could not be examined gives a
    `RewriteWarning`.
    """
    settings, inputs = Settings(options, Options), _inputs(source)
    if output is None and not in_place:
        return rewrite_to_memory(inputs, settings)
    flags = ["--in-place"] if in_place else []
    flags += [] if output is None else [f"--output={_path(output)}"]
    run, report = _command.rewrite(inputs, flags, settings)
    _warn(run.warnings())
    return Result(report)


def rewrite_to_memory(inputs: bytes | list[str], settings: Settings) -> Rewritten:
    if isinstance(inputs, bytes) and not settings.needs_command:
        data, native_report = _native.rewrite(inputs, settings.native)
        _warn(native_report.warnings(), depth=2)
        return Rewritten(data, LazyReport(native_report))
    if isinstance(inputs, list) and (len(inputs) != 1 or os.path.isdir(inputs[0])):
        raise UsageError("a folder or a list of paths needs output or in_place")
    run, report = _command.rewrite(inputs, ["--output=-"], settings)
    _warn(run.warnings(), depth=2)
    return Rewritten(run.output, report)


def check(source: Input, **options: Unpack[Options]) -> Verdict:
    """Tells whether code is safe on A0 as it is, and writes nothing.

    `source` and the options are as for `rewrite`. Sites that cannot be fixed raise nothing here:
    the verdict is then "unfixable", and its report has them.
    """
    settings, inputs = Settings(options, Options), _inputs(source)
    if isinstance(inputs, bytes) and not settings.needs_command:
        report = _native.check(inputs, settings.native)
        _warn(report.warnings())
        return verdict(report.verdict(), LazyReport(report))
    run, found = _command.check(inputs, settings)
    _warn(run.warnings())
    return found


def verify(
    original: Input, rewritten: Buffer | Path, **options: Unpack[VerifyOptions]
) -> Verification:
    """Checks by execution on a model that `rewritten` behaves on A0 as `original` does on B0.

    Both are bytes-like objects, or both are paths. Raises `VerificationError` unless it passes.
    A pass is evidence from a model, not from silicon.
    """
    settings, old, new = Settings(options, VerifyOptions), _inputs(original), _inputs(rewritten)
    if isinstance(old, bytes) and isinstance(new, bytes):
        if settings.needs_command:
            raise UsageError("to verify with exclude, give paths")
        return Verification(**_native.verify(old, new, settings.native))
    if isinstance(old, bytes) or isinstance(new, bytes) or len(new) != 1:
        raise UsageError("verify takes two bytes-like objects, or paths and then one path")
    _command.verify(old, new[0], settings)
    return Verification()


def _inputs(source: Input) -> bytes | list[str]:
    if type(source) is bytes:
        return source
    if isinstance(source, str | os.PathLike):
        return [_path(source)]
    try:
        view = memoryview(source)  # type: ignore[arg-type]
    except TypeError:
        if isinstance(source, Sequence):
            return [_path(path) for path in source]
        raise TypeError(f"expected bytes or paths, not {type(source).__name__}") from None
    # A copy, since another thread may change the buffer once the GIL is released.
    with view:
        return view.tobytes()


def _path(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"expected a path, not {type(path).__name__}")
    text = os.fsdecode(path)
    return "./-" if text == "-" else text


def _warn(message: str, depth: int = 1) -> None:
    """Blames the line that is `depth` calls above the caller."""
    if message:
        warnings.warn(message, RewriteWarning, stacklevel=2 + depth)
