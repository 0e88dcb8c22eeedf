"""The functions on files and folders."""

import os
import signal
from pathlib import Path

import hotswap_rewrite as hotswap
import pytest
from support import K128, as_generic, listing, write


def test_checks_fixes_and_verifies_a_folder(gemm):
    kernel = write("stack/package/k.co", gemm)
    write("stack/notes.txt", b"no code")
    verdict = hotswap.check("stack")
    assert verdict == "needs-rewrite"
    assert [file["path"] for file in verdict.report["files"]] == [str(kernel)]

    result = hotswap.rewrite(Path("stack"), output="a0")
    assert result.report["files"][0]["objects"][0]["changed"]
    assert K128 not in listing(Path("a0/package/k.co").read_bytes())
    assert kernel.read_bytes() == gemm and Path("a0/notes.txt").exists()
    assert hotswap.verify("stack", "a0")
    with pytest.raises(hotswap.VerificationError, match="fault in gemm_fp8"):
        hotswap.verify("stack", "stack")

    hotswap.rewrite("stack", in_place=True)
    assert hotswap.check(["stack", "a0"]) == "safe"


def test_the_worst_file_decides(gemm, safe, unfixable):
    write("in/safe.co", safe)
    assert hotswap.check("in") == "safe"
    write("in/generic.co", as_generic(gemm))
    with pytest.warns(hotswap.RewriteWarning, match="generic.co"):
        assert hotswap.check("in") == "unknown"
    write("in/unfixable.co", unfixable)
    assert hotswap.check("in", exclude="generic.co") == "unfixable"
    assert hotswap.check("in", exclude=["generic.co", "unfix*"]) == "safe"
    write("in/cut.co", gemm[:99])
    with pytest.raises(hotswap.InputError, match="cut.co"):
        hotswap.check("in")


def test_a_failure_names_its_file_and_stops_no_other(gemm, unfixable):
    good, bad = write("in/good.co", gemm), write("in/bad.co", unfixable)
    with pytest.raises(hotswap.UnfixableError) as raised:
        hotswap.rewrite("in", in_place=True)
    assert [(site["path"], site["function"]) for site in raised.value.sites] == [(str(bad), "k")]
    assert bad.read_bytes() == unfixable and K128 not in listing(good.read_bytes())


@pytest.mark.parametrize("name", ["-", "--check", "a b", os.fsdecode(b"\xff.co")])
def test_any_name_is_a_path(gemm, name):
    hotswap.rewrite(gemm, output=name)
    assert K128 not in listing(Path(name).read_bytes())
    assert hotswap.check(name) == "safe"


def test_a_missing_file_is_an_input_error():
    with pytest.raises(hotswap.InputError, match="missing.co"):
        hotswap.check("missing.co")


def test_arguments_that_do_not_go_together(gemm):
    path = write("in/k.co", gemm)
    for call in [
        lambda: hotswap.rewrite("in"),
        lambda: hotswap.rewrite(path, output="out", in_place=True),
        lambda: hotswap.check([]),
        lambda: hotswap.verify(path, gemm),
    ]:
        with pytest.raises(hotswap.UsageError):
            call()


def test_a_lost_exit_status_is_not_taken_for_safe(gemm):
    before = signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    try:
        with pytest.raises(hotswap.Error, match="SIGCHLD"):
            hotswap.check(write("k.co", gemm))
    finally:
        signal.signal(signal.SIGCHLD, before)
