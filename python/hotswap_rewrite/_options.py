"""Keyword arguments, and their form on the command line."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict

from . import _native
from ._errors import UsageError


class VerifyOptions(TypedDict, total=False):
    """The keyword arguments of `verify`. Each is the command's option of that name.

    source_isa, target_isa: comgr's names, both or neither. The default is B0 to A0.
    strict_mode: for a B0 target, no tensor load may multicast outside a cluster.
    jobs: the most threads to use. The default is one for each core.
    exclude: globs for the files of a folder or an archive that are left alone.
    """

    source_isa: str
    target_isa: str
    strict_mode: bool
    jobs: int
    exclude: str | Iterable[str]


class Options(VerifyOptions, total=False):
    """The keyword arguments of `rewrite` and `check`: those of `VerifyOptions`, and these.

    preset: how many waits and pads to leave out.
    rule: a mode for each rule or for "all", as {"wmma-k128": "scaled"} or "wmma-k128=scaled".
    only: where `rule` and `preset` hold, as "KERNEL[@START[..END]]".
    placement: where replacements go that are longer than what they replace.
    on_failure: with "trap", a site that cannot be fixed stops its wave, and gives a warning.
    device_name: the name under which the runtime is to find the code.
    entry_trampolines: start each kernel with a harmless memory instruction.
    brief: keep the report to counts, failures and warnings.
    """

    preset: Literal["cautious", "standard", "fast"]
    rule: Mapping[str, str] | str | Iterable[str]
    only: str | Iterable[str]
    placement: Literal["auto", "trampoline", "inline"]
    on_failure: Literal["error", "trap"]
    device_name: Literal["gfx1250", "gfx1250-strict", "both"]
    entry_trampolines: bool
    brief: bool


class Settings:
    """Options that have been checked, for the library or for the command."""

    def __init__(self, options: Mapping[str, object], known: type) -> None:
        self._pairs: list[tuple[str, str | None]] = []
        isa = {}
        for name, value in options.items():
            if name not in known.__annotations__:
                names = ", ".join(known.__annotations__)
                raise TypeError(f"there is no option {name!r}; the options are {names}")
            if value is None or value is False:
                continue
            if name in ("source_isa", "target_isa"):
                isa[name] = str(value)
            else:
                self._pairs += [(name.replace("_", "-"), word) for word in _words(value)]
        if len(isa) == 1:
            raise UsageError("source_isa and target_isa must be given together")
        self.isa = (isa["source_isa"], isa["target_isa"]) if isa else None
        self.native = _native.Options(self._pairs, self.isa)

    @property
    def needs_command(self) -> bool:
        """Only the command matches globs and kernel names."""
        return any(name in ("exclude", "only") for name, _ in self._pairs)

    @property
    def flags(self) -> list[str]:
        """All but the ISA names, which follow the inputs."""
        return [f"--{name}" if word is None else f"--{name}={word}" for name, word in self._pairs]

    @property
    def key(self) -> str:
        """Differs if the output can. Only the order among settings of one option matters."""
        pairs = [pair for pair in self._pairs if pair[0] not in ("jobs", "brief")]
        return ascii((sorted(pairs, key=lambda pair: pair[0]), self.isa))


def _words(value: object) -> list[str | None]:
    """The value at each mention of an option. A switch has none."""
    if value is True:
        return [None]
    if isinstance(value, Mapping):
        return [f"{key}={item}" for key, item in value.items()]
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [str(item) for item in value]
    return [str(value)]
