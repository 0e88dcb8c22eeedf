"""The functions on bytes-like objects."""

import array
import json
import mmap
import pickle
import random
import re
import types
import typing
import warnings
from pathlib import Path

import hotswap_rewrite as hotswap
import pytest
from support import CHECKOUT, COMMAND, FIXTURES, K128, as_generic, listing, llvm, run, write, zipped

ISA = "amdgcn-amd-amdhsa--gfx1250"
B0 = f"{ISA}:gfx1250-b0-specific+"


def test_a_gemm_loses_what_a0_lacks_and_verifies(gemm):
    result = hotswap.rewrite(gemm, preset="standard")
    before, after = listing(gemm), listing(result.data)
    assert K128 in before and K128 not in after
    sites = result.report["files"][0]["objects"][0]["sites"]
    assert sum(site["rule"] == "wmma-k128" for site in sites) == before.count(K128)
    assert hotswap.verify(gemm, result.data).executed_sites >= before.count(K128)
    assert (hotswap.check(gemm), hotswap.check(result.data)) == ("needs-rewrite", "safe")


def test_only_a_safe_verdict_is_true(gemm, safe, unfixable):
    verdicts = [hotswap.check(code) for code in (safe, gemm, unfixable)]
    assert verdicts == ["safe", "needs-rewrite", "unfixable"]
    assert [bool(verdict) for verdict in verdicts] == [True, False, False]
    assert [verdict.report["files"][0]["verdict"] for verdict in verdicts] == verdicts


def test_what_needs_nothing_is_not_copied(safe):
    assert hotswap.rewrite(safe).data is safe


def test_takes_any_bytes_like_object(gemm):
    spread = bytearray(2 * len(gemm))
    spread[::2] = gemm
    with open(FIXTURES / "gemm_fp8.co", "rb") as file:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    subclass = type("Subclass", (bytes,), {})
    expected = hotswap.rewrite(gemm).data
    for data in bytearray(gemm), memoryview(spread)[::2], array.array("I", gemm), subclass(gemm):
        assert hotswap.rewrite(data).data == expected
    assert hotswap.rewrite(mapped).data == expected
    # This fails while a view of it is left.
    mapped.close()


OPTIONS = [
    ({"preset": "cautious"}, ["--preset=cautious"]),
    ({"placement": "trampoline"}, ["--placement=trampoline"]),
    ({"rule": {"wmma-k128": "scaled"}}, ["--rule=wmma-k128=scaled"]),
    ({"rule": "wmma-k128=scaled"}, ["--rule=wmma-k128=scaled"]),
    ({"rule": ["all=off", "wmma-k128=on"]}, ["--rule=all=off", "--rule=wmma-k128=on"]),
    ({"rule": "all=off", "only": "@0x0..0x2000"}, ["--rule=all=off", "--only=@0x0..0x2000"]),
    ({"entry_trampolines": True, "jobs": 1}, ["--entry-trampolines"]),
    ({"device_name": "gfx1250-strict"}, ["--device-name=gfx1250-strict"]),
    ({"source_isa": ISA, "target_isa": B0, "strict_mode": True}, ["--strict-mode", ISA, B0]),
]


@pytest.mark.filterwarnings("ignore::hotswap_rewrite.RewriteWarning")
@pytest.mark.parametrize(("options", "flags"), OPTIONS)
def test_an_option_does_what_the_commands_does(gemm, options, flags):
    path = write("k.co", gemm)
    expected = run(COMMAND, path, *flags, "--output=-").stdout
    assert expected != hotswap.rewrite(gemm).data
    assert hotswap.rewrite(gemm, **options).data == expected
    assert hotswap.rewrite(path, **options).data == expected


def test_every_option_is_named_as_in_the_command():
    words = re.findall(r"[\w-]+", run(COMMAND, "--help").stdout.decode())
    for name in hotswap.Options.__annotations__:
        assert name.upper() in words or f"--{name.replace('_', '-')}" in words


@pytest.mark.parametrize(
    "options",
    [
        {"preset": "sideways"},
        {"preset": True},
        {"rule": {"no-such-rule": "on"}},
        {"rule": "wmma-k128"},
        {"jobs": -1},
        {"entry_trampolines": "no"},
        {"source_isa": ISA},
        {"source_isa": ISA, "target_isa": "gfx942"},
        {"only": "k@nowhere"},
    ],
)
def test_a_bad_option_is_a_usage_error(gemm, options):
    for source in gemm, write("k.co", gemm):
        with pytest.raises(hotswap.UsageError):
            hotswap.rewrite(source, **options)


def test_a_wrong_call_is_a_type_error(gemm):
    for source in None, 7, [gemm], {"k.co": gemm}:
        with pytest.raises(TypeError):
            hotswap.check(source)
    with pytest.raises(TypeError, match="no option 'preset'"):
        hotswap.verify(gemm, gemm, preset="fast")


def test_the_report_is_the_commands(gemm):
    (theirs,) = json.loads(run(COMMAND, "-", "-o", "out", "--report=-", input=gemm).stdout)["files"]
    theirs["objects"][0]["kernels"] = None
    assert hotswap.rewrite(gemm).report["files"] == [{**theirs, "path": None, "sha256": None}]
    assert hotswap.rewrite(gemm, brief=True).report["files"][0]["objects"][0]["sites"] is None


def conforms(value, kind, seen):
    arguments, origin = typing.get_args(kind), typing.get_origin(kind)
    if origin in (typing.Union, types.UnionType):
        return any(conforms(value, choice, seen) for choice in arguments)
    if origin is typing.Literal:
        return value in arguments
    if origin is list:
        return isinstance(value, list) and all(conforms(it, arguments[0], seen) for it in value)
    if not (typing.is_typeddict(kind) and isinstance(value, dict)):
        return type(value) is kind
    seen.add(kind)
    fields = typing.get_type_hints(kind)
    assert value.keys() == fields.keys(), kind
    return all(conforms(value[name], field, seen) for name, field in fields.items())


@pytest.mark.filterwarnings("ignore::hotswap_rewrite.RewriteWarning")
def test_the_types_describe_real_reports(gemm, unfixable):
    for name, data in {"a": gemm, "b": unfixable, "c": as_generic(gemm), "d": gemm[:99]}.items():
        write(f"in/{name}.co", data)
    with pytest.raises(hotswap.InputError) as damaged:
        hotswap.check("in")
    with pytest.raises(hotswap.VerificationError) as unfixed:
        hotswap.verify(gemm, gemm)
    kinds, seen = hotswap.report, set()
    assert conforms(damaged.value.report, kinds.Report, seen)
    assert conforms(hotswap.rewrite(unfixable, on_failure="trap").report, kinds.Report, seen)
    assert conforms(damaged.value.sites, list[kinds.FailedSite], seen)
    assert conforms(unfixed.value.findings, list[kinds.Finding], seen)
    assert seen == set(filter(typing.is_typeddict, vars(kinds).values()))


def test_a_failure_carries_its_sites(gemm, unfixable):
    address = re.search(r"s_barrier_signal_isfirst.*// (\w+):", listing(unfixable))[1]
    with pytest.raises(hotswap.UnfixableError, match="s_barrier_signal_isfirst") as raised:
        hotswap.rewrite(zipped({"good.co": gemm, "bad.co": unfixable}))
    (site,) = raised.value.sites
    assert (site["location"], site["function"]) == ("bad.co", "k")
    assert (site["rule"], site["address"]) == ("barrier-isfirst", int(address, 16))


def test_b0_code_that_cannot_be_changed_is_a_failure(gemm):
    write("k.co", gemm)
    llvm("llvm-ar", "rcS", "inner.a", "k.co")
    llvm("llvm-ar", "rcS", "outer.a", "inner.a")
    for source in Path("outer.a").read_bytes(), "outer.a":
        with pytest.raises(hotswap.UnfixableError, match="cannot be changed") as raised:
            hotswap.rewrite(source)
        assert raised.value.report["files"][0]["skipped"][0]["kind"] == "embedded"


def test_what_is_left_unfixed_gives_a_warning_at_the_call(gemm, unfixable):
    generic = zipped({"k.co": as_generic(gemm)})
    for given in bytes, lambda data: write("input", data):
        with pytest.warns(hotswap.RewriteWarning, match="not known to be safe") as caught:
            hotswap.rewrite(given(generic))
            assert hotswap.check(given(generic)) == "unknown"
        assert [warning.filename for warning in caught] == [__file__] * 2
        with pytest.warns(hotswap.RewriteWarning, match="barrier-isfirst"):
            trapped = hotswap.rewrite(given(unfixable), on_failure="trap")
        assert "s_trap 2" in listing(trapped.data)


def test_verify_raises_for_a_wrong_rewrite(gemm):
    with pytest.raises(hotswap.VerificationError, match="fault in gemm_fp8") as raised:
        hotswap.verify(gemm, gemm)
    assert raised.value.findings[0]["kind"] == "fault"
    assert hotswap.verify(gemm, gemm, source_isa=ISA, target_isa=B0).executed_sites == 0


def test_results_and_errors_cross_to_other_processes(gemm, unfixable):
    result, verdict = hotswap.rewrite(gemm), hotswap.check(gemm)
    with pytest.raises(hotswap.UnfixableError) as failed:
        hotswap.rewrite(unfixable)
    with pytest.raises(hotswap.VerificationError) as unfixed:
        hotswap.verify(gemm, gemm)
    copies = pickle.loads(pickle.dumps([result, verdict, failed.value, unfixed.value]))
    assert (copies[0].data, copies[0].report) == (result.data, result.report)
    assert (copies[1], copies[1].report) == (verdict, verdict.report)
    assert (str(copies[2]), copies[2].sites) == (str(failed.value), failed.value.sites)
    assert copies[3].findings == unfixed.value.findings


def test_damaged_input_raises_our_errors_only():
    code, choose = (FIXTURES / "calls.co").read_bytes(), random.Random(0)
    for data in b"", b"text", code[:20], code[:-1]:
        with pytest.raises(hotswap.InputError):
            hotswap.rewrite(data)
    outcomes = set()
    warnings.simplefilter("ignore")
    for _ in range(300):
        damaged = bytearray(code)
        for _ in range(8):
            damaged[choose.randrange(len(code))] = choose.randrange(256)
        try:
            outcomes.add(type(hotswap.rewrite(damaged)))
        except (hotswap.InputError, hotswap.UnfixableError) as error:
            outcomes.add(type(error))
    assert {hotswap.Rewritten, hotswap.InputError} <= outcomes


def test_the_manuals_example_runs(gemm):
    write("kernel.co", gemm)
    write("site-packages/k.co", gemm)
    exec(re.search(r"```python\n(.*?)```", (CHECKOUT / "docs/python.md").read_text(), re.S)[1], {})
    assert K128 not in listing(Path("site-packages/k.co").read_bytes())
