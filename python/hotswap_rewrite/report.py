"""The types of the JSON report, and of the verifier's findings. At run time they are plain dicts.

Later releases may add keys, and values of `verdict`, `outcome`, `placement` and `kind`.
"""

from typing import Literal, TypedDict

VerdictName = Literal["safe", "needs-rewrite", "unknown", "unfixable"]


class Pair(TypedDict):
    before: int
    after: int


class Size(TypedDict):
    before: int
    after: int | None


class Digests(TypedDict):
    before: str
    after: str | None


class Source(TypedDict):
    file: str
    line: int


class Site(TypedDict):
    rule: str
    function: str
    address: int
    new_address: int | None
    instruction: str
    source: Source | None
    outcome: str
    placement: str | None


class Count(TypedDict):
    rule: str
    outcome: str
    placement: str | None
    count: int


class Failure(TypedDict):
    rule: str
    function: str
    address: int
    instruction: str
    source: Source | None
    reason: str
    advice: str


class FailedSite(Failure):
    """A failure, with the `path` of its file and the `location` of its object."""

    path: str | None
    location: str


class ObjectWarning(TypedDict):
    rule: str | None
    function: str | None
    address: int | None
    message: str


class Kernel(TypedDict):
    name: str
    entry: Pair


class Registers(TypedDict):
    kernel: str
    vgprs: Pair
    sgprs: Pair | None
    waves_per_simd: Pair


class Cost(TypedDict):
    function: str
    loop_instructions: int
    loop_waits: int
    jumps: int
    registers: Registers | None


class MappedRange(TypedDict):
    address: Pair
    size: Pair
    replaced: bool


class Object(TypedDict):
    location: str
    verdict: VerdictName
    changed: bool
    size: Size
    kernels: list[Kernel] | None
    counts: list[Count]
    sites: list[Site] | None
    failures: list[Failure]
    warnings: list[ObjectWarning]
    register_growth: list[Registers]
    costs: list[Cost] | None
    address_map: list[MappedRange] | None


class Skipped(TypedDict):
    location: str
    kind: str
    may_run: bool
    message: str
    archives: list[str]


class File(TypedDict):
    path: str | None
    verdict: VerdictName | Literal["error"]
    error: str | None
    size: Size | None
    sha256: Digests | None
    objects: list[Object]
    skipped: list[Skipped]


class Report(TypedDict):
    version: int
    tool: str
    options: list[str] | None
    files: list[File]


class Finding(TypedDict):
    """A place that did not pass `verify`."""

    kind: Literal["difference", "fault", "not-verified"]
    location: str
    symbol: str
    original_address: int
    rewritten_address: int
    original_code: list[str]
    rewritten_code: list[str]
    detail: str
