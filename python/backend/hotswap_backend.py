"""A PEP 517 backend: maturin's, after staging the command and the HSA tool for the wheel."""

import json
import os
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

import maturin

# As `data` in pyproject.toml. Its `scripts` is installed as PREFIX/bin, and its `data` as PREFIX.
STAGE = Path("target/wheel-data")


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, object] | None = None,
    metadata_directory: str | None = None,
) -> str:
    # As in .cargo/config.toml. Otherwise maturin sets its own, and links the module once more.
    os.environ.setdefault("PYO3_CONFIG_FILE", str(Path("python/pyo3-config.txt").absolute()))
    os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"
    command, tool = _compile()
    shutil.rmtree(STAGE, ignore_errors=True)
    for built, folder in [(command, STAGE / "scripts"), (tool, STAGE / "data/lib")]:
        folder.mkdir(parents=True)
        subprocess.run(["strip", built, "-o", folder / built.name], check=True)
    return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))


def build_sdist(sdist_directory: str, config_settings: Mapping[str, object] | None = None) -> str:
    STAGE.mkdir(parents=True, exist_ok=True)
    return str(maturin.build_sdist(sdist_directory, config_settings))


def _compile() -> tuple[Path, Path]:
    """Returns the command, and the tool that its build script made or was given."""
    if not shutil.which("cargo"):
        raise SystemExit("building hotswap-rewrite needs Rust, and cargo is not on PATH")
    # In one run the command and the module share the library, and are linked side by side.
    cargo = ["cargo", "build", "--release", "--locked", "--message-format=json-render-diagnostics"]
    cargo += ["--package=hotswap-rewrite", "--package=hotswap-python"]
    output = subprocess.run(cargo, check=True, stdout=subprocess.PIPE).stdout
    messages = [json.loads(line) for line in output.splitlines()]
    (command,) = (message["executable"] for message in messages if message.get("executable"))
    variables = dict(pair for message in messages for pair in message.get("env", []))
    return Path(command), Path(variables["HOTSWAP_EMBEDDED_TOOL"])
