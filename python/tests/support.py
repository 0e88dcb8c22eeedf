import io
import os
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
FIXTURES = CHECKOUT / "fixtures"
COMMAND = Path(sys.prefix, "bin/hotswap-rewrite")
TOOL = Path(sys.prefix, "lib/libhotswap_hsa.so")
K128 = "v_wmma_f32_16x16x128_fp8_fp8"


def run(*words, status=0, **keywords):
    ran = subprocess.run(words, capture_output=True, **keywords)
    assert ran.returncode == status, (ran.stdout + ran.stderr).decode(errors="replace")
    return ran


def llvm(program, *words, **keywords):
    return run(Path(os.environ["HOTSWAP_LLVM_BIN"], program), *words, **keywords).stdout


def assemble(body):
    """A code object with the one kernel `k`."""
    source = f'.include "kernel.inc"\nKERNEL k\n{body}\ns_endpgm\nEND_KERNEL k\n'
    flags = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-nostdlib", "-xassembler", "-"]
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "k.co")
        llvm("clang", *flags, "-I", CHECKOUT / "tests/lit", "-o", output, input=source.encode())
        return output.read_bytes()


def listing(code):
    return llvm("llvm-objdump", "-d", "-", input=code).decode()


def write(path, data):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


def zipped(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def as_generic(code):
    """LLVM 22 cannot build for gfx12-5-generic. `e_flags` starts with the machine."""
    return code[:48] + (0x55B).to_bytes(2, "little") + code[50:]
