"""Tests of the installed wheel. `cargo xtask python` runs them."""

import pytest
from support import FIXTURES, assemble


@pytest.fixture(scope="session")
def gemm():
    return (FIXTURES / "gemm_fp8.co").read_bytes()


@pytest.fixture(scope="session")
def safe():
    return assemble("s_mov_b32 s0, 1")


@pytest.fixture(scope="session")
def unfixable():
    return assemble("s_barrier_signal_isfirst -3\n s_cselect_b32 s2, 1, 0")


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
