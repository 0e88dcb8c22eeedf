"""Rewrites each gfx1250 kernel as Triton compiles it."""

from __future__ import annotations

import hashlib
import importlib
import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _native
from ._api import rewrite_to_memory
from ._errors import Error
from ._options import Options, Settings

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["UnsupportedTritonError", "install"]

_KNOB = "add_stages_inspection_hook"


class UnsupportedTritonError(Error):
    """Triton is not installed, or is too old to have the stage hook."""


def install(*, always: bool = False, **options: Unpack[Options]) -> bool:
    """Sets Triton's stage hook in this process, and returns whether it did.

    It does so if the machine has an A0, or with `always`, as for building a cache elsewhere.
    The options are those of `rewrite`. A hook that is set already keeps working, and a second call
    replaces the options of the first. Compiling a kernel that cannot be fixed raises
    `UnfixableError`.
    """
    settings, runtime = Settings(options, Options), _runtime_knobs()
    if not (always or _native.has_a0()):
        return False
    previous = getattr(runtime, _KNOB)
    if isinstance(previous, _Hook):
        previous = previous.previous
    setattr(runtime, _KNOB, _Hook(previous, settings))
    return True


def _runtime_knobs() -> Any:
    try:
        triton = importlib.import_module("triton")
    except ImportError as error:
        raise UnsupportedTritonError(f"Triton cannot be imported: {error}") from error
    runtime = getattr(getattr(triton, "knobs", None), "runtime", None)
    if not hasattr(runtime, _KNOB) or not _asks_hook_for_key():
        raise UnsupportedTritonError(
            f"Triton {getattr(triton, '__version__', '')} lacks knobs.runtime.{_KNOB}, or leaves "
            "it out of its cache key; use Triton 3.9, or start the program with "
            "`hotswap-rewrite --run --`"
        )
    return runtime


def _asks_hook_for_key() -> bool:
    """A Triton that has the hook and does not ask it would load plain kernels from its cache."""
    try:
        return f"{_KNOB}()" in inspect.getsource(
            importlib.import_module("triton.compiler.compiler")
        )
    except (ImportError, OSError):
        return False


class _Hook:
    def __init__(self, previous: Any, settings: Settings) -> None:
        self.previous, self._settings = previous, settings
        # Builds from git share a version, so the code itself counts too, as Triton's own does.
        build = hashlib.sha256(Path(_native.__file__).read_bytes()).hexdigest()
        self._key = f"hotswap-rewrite {_native.VERSION} {build} {settings.key}"
        self._hash = hashlib.sha256(self._key.encode()).hexdigest()

    def __call__(self, *arguments: Any) -> tuple[str, str] | None:
        # With no arguments, Triton asks for the keys of its caches on disk and in memory.
        if not arguments:
            other_key, other_hash = self.previous() if self.previous else ("", "")
            return f"{other_key}{self._key}", f"{other_hash}{self._hash}"
        if self.previous:
            self.previous(*arguments)
        _backend, stages, options, *_ = arguments
        if str(options.arch).split(":")[0] == "gfx1250":
            link = stages["hsaco"]
            stages["hsaco"] = lambda *inputs: rewrite_to_memory(link(*inputs), self._settings).data
        return None
