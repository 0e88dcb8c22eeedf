"""What the wheel holds, and `--run` after each way of installing."""

import importlib.metadata
import os
import re
import shutil
import sys
import zipfile
from pathlib import Path

import hotswap_rewrite as hotswap
from support import CHECKOUT, COMMAND, FIXTURES, TOOL, run, write

WHEEL = Path(os.environ["HOTSWAP_WHEEL"])
MODULE = Path(hotswap._native.__file__)


def tool_given_by(*command, **variables):
    """The library that a program under `--run` is told to load."""
    ran = run(*command, "--run", "--", "/usr/bin/printenv", "HSA_TOOLS_LIB", env=variables)
    return Path(ran.stdout.decode().strip())


def test_it_is_the_installed_package_that_is_tested():
    assert MODULE.is_relative_to(sys.prefix) and not MODULE.is_relative_to(CHECKOUT)
    assert importlib.metadata.version("hotswap-rewrite") == hotswap.__version__
    assert run(COMMAND, "--version").stdout.decode().split()[-1] == hotswap.__version__


def test_auditwheel_agrees_with_the_tag():
    assert "-cp310-abi3-manylinux_2_28_" in WHEEL.name
    shown = " ".join(run(sys.executable, "-m", "auditwheel", "show", WHEEL).stdout.decode().split())
    needed = re.search(r'consistent with the following platform tag: "manylinux_2_(\d+)_', shown)
    assert needed and int(needed[1]) <= 28, shown


def test_no_file_names_a_folder_of_the_machine_that_built_it():
    cargo_home = os.environ.get("CARGO_HOME", Path.home() / ".cargo")
    sources = [CHECKOUT / "src", CHECKOUT / "python", Path(cargo_home, "registry")]
    products = [WHEEL.parents[1] / "portable", WHEEL.parents[1] / "conda"]
    with zipfile.ZipFile(WHEEL) as wheel:
        for name in wheel.namelist():
            data = wheel.read(name)
            assert not [it for it in sources + products if os.fsencode(it) in data], name


def test_everything_loads_on_glibc_2_28(gemm):
    libraries = os.environ["HOTSWAP_OLD_LIBRARIES"]
    old = [Path(libraries.split(":")[0], "ld-2.28.so"), "--library-path", libraries]
    loading = {"LD_PRELOAD": str(TOOL), "LD_BIND_NOW": "1"}
    ran = run(*old, COMMAND, "-", "--output=-", "--quiet", input=gemm, env=loading)
    assert ran.stdout == hotswap.rewrite(gemm).data and ran.stderr == b""
    # The module needs Python's symbols, so this only checks the versions of the others.
    listed = run(*old, "--list", MODULE)
    assert b"not found" not in listed.stdout + listed.stderr


def test_run_finds_the_wheels_tool():
    assert tool_given_by(COMMAND) == TOOL.resolve()


def test_a_target_folder_works_too(tmp_path):
    run(sys.executable, "-m", "pip", "install", "--no-index", "--target=target", WHEEL)
    # pip leaves `lib` out there, so the command falls back on its own copy.
    assert tool_given_by("target/bin/hotswap-rewrite", HOME=tmp_path).is_file()
    script = "import sys, hotswap_rewrite; print(hotswap_rewrite.check(sys.argv[1]))"
    python = [sys.executable, "-S", "-c", script, FIXTURES / "gemm_fp8.co"]
    assert run(*python, env={"PYTHONPATH": "target"}).stdout == b"needs-rewrite\n"


def test_the_command_alone_unpacks_its_tool(tmp_path):
    """`cargo install` leaves it so."""
    Path("bin").mkdir()
    command, home = shutil.copy(COMMAND, "bin"), tmp_path / "home"
    tool = tool_given_by(command, HOME=home)
    assert tool.is_relative_to(home / ".cache/hotswap-rewrite")
    run(sys.executable, "-c", "import ctypes, sys; ctypes.CDLL(sys.argv[1]).OnLoad", tool)

    whole, inode = tool.read_bytes(), tool.stat().st_ino
    assert tool_given_by(command, HOME=home).stat().st_ino == inode
    tool.write_bytes(whole[:1000])
    assert tool_given_by(command, HOME=home).read_bytes() == whole
    assert list(tool.parent.iterdir()) == [tool]

    cache = tmp_path / "cache"
    assert tool_given_by(command, HOME=home, XDG_CACHE_HOME=cache).is_relative_to(cache)
    for variables in {}, {"HOME": write(tmp_path / "file", b"")}:
        ran = run(command, "--run", "--", "/bin/echo", "started", env=variables, status=2)
        assert b"XDG_CACHE_HOME" in ran.stderr and ran.stdout == b""


def test_the_stubs_match_the_native_module():
    ran = run(sys.executable, "-m", "mypy.stubtest", "hotswap_rewrite._native")
    assert b"Success" in ran.stdout


def test_a_type_checker_sees_the_types():
    program = """import hotswap_rewrite as hotswap
data: bytes = hotswap.rewrite(bytearray(), preset="fast", rule={"all": "on"}).data
size: int = hotswap.check(["a", "b"]).report["files"][0]["objects"][0]["size"]["before"]
hotswap.rewrite(data, preset="sideways")
hotswap.rewrite("folder", in_place=True).data
hotswap.triton.install(allways=True)
"""
    ran = run(sys.executable, "-m", "mypy", "--strict", write("a.py", program.encode()), status=1)
    assert set(re.findall(rb"a\.py:(\d+): error", ran.stdout)) == {b"4", b"5", b"6"}
