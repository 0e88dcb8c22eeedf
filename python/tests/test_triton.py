"""The hook, in real Triton. Nothing here needs a GPU."""

import re
import sys
from types import SimpleNamespace

import hotswap_rewrite as hotswap
import pytest
import triton
import triton.language as tl
from support import K128, listing, llvm, write
from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

GFX1250 = GPUTarget("hip", "gfx1250", 32)


@pytest.fixture(autouse=True)
def fresh_triton(tmp_path, monkeypatch):
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(knobs.runtime, "add_stages_inspection_hook", None)


@triton.jit
def dot(a_ptr, b_ptr, c_ptr):
    side, depth = tl.arange(0, 32), tl.arange(0, 128)
    a = tl.load(a_ptr + side[:, None] * 128 + depth[None, :])
    b = tl.load(b_ptr + side[None, :] * 128 + depth[:, None])
    tl.store(c_ptr + side[:, None] * 32 + side[None, :], tl.dot(a, b))


@triton.jit
def one_instruction(text: tl.constexpr):
    tl.inline_asm_elementwise(text, "=v", [], tl.int32, is_pure=False, pack=1)


def compile_dot(target=GFX1250, element="*fp8e4nv"):
    signature = {"a_ptr": element, "b_ptr": element, "c_ptr": "*fp32"}
    return triton.compile(ASTSource(dot, signature), target=target)


def test_rewrites_a_kernel_and_never_mixes_it_with_others_in_the_cache():
    plain = compile_dot().kernel
    assert K128 in listing(plain)
    assert hotswap.triton.install(always=True)
    rewritten = compile_dot()
    assert K128 not in listing(rewritten.kernel) and hotswap.verify(plain, rewritten.kernel)

    hotswap.triton.install(always=True, rule={"wmma-k128": "scaled"})
    assert "v_wmma_scale" in listing(compile_dot().kernel)
    hotswap.triton.install(always=True, jobs=1)
    assert compile_dot().hash == rewritten.hash
    knobs.runtime.add_stages_inspection_hook = None
    assert compile_dot().kernel == plain


def test_our_version_is_in_both_keys(monkeypatch):
    hotswap.triton.install(always=True)
    key, digest = knobs.runtime.add_stages_inspection_hook()
    monkeypatch.setattr(hotswap._native, "VERSION", "99.0.0")
    hotswap.triton.install(always=True)
    later_key, later_digest = knobs.runtime.add_stages_inspection_hook()
    assert key != later_key and digest != later_digest


@pytest.mark.parametrize(
    "target",
    [
        GPUTarget("hip", "gfx942", 64),
        GPUTarget("hip", "gfx1250-strict", 32),
        GPUTarget("cuda", 90, 32),
    ],
    ids=lambda target: str(target.arch),
)
def test_leaves_other_targets_alone(target):
    plain = compile_dot(target, "*fp16").kernel
    hotswap.triton.install(always=True, entry_trampolines=True)
    assert compile_dot(target, "*fp16").kernel == plain


def test_keeps_a_hook_that_is_set():
    seen, keys = [], ["first"]

    def theirs(backend=None, stages=None, options=None, language=None, capability=None):
        if stages is None:
            return keys[-1], keys[-1]
        link = stages["hsaco"]
        stages["hsaco"] = lambda *inputs: seen.append(link(*inputs)) or seen[-1]

    knobs.runtime.add_stages_inspection_hook = theirs
    hotswap.triton.install(always=True)
    hotswap.triton.install(always=True)
    kernel = compile_dot().kernel
    assert len(seen) == 1 and K128 in listing(seen[0]) and K128 not in listing(kernel)
    compile_dot()
    assert len(seen) == 1
    keys.append("second")
    compile_dot()
    assert len(seen) == 2


def test_a_kernel_that_cannot_be_fixed_does_not_compile():
    # `s_barrier_signal_isfirst -3`, from LLVM 22. Triton's assembler refuses it by name.
    text = ".long 0xbe804fc3\ns_cselect_b32 vcc_lo, 1, 0\nv_mov_b32 $0, vcc_lo"
    hotswap.triton.install(always=True)
    with pytest.raises(hotswap.UnfixableError) as raised:
        source = ASTSource(one_instruction, {"text": "constexpr"}, {"text": text})
        triton.compile(source, target=GFX1250)
    assert raised.value.sites[0]["function"] == "one_instruction"


def vgpr_count(code):
    notes = llvm("llvm-readelf", "--notes", "-", input=code).decode()
    return int(re.search(r"\.vgpr_count: +(\d+)", notes)[1])


def test_a_launch_loads_the_rewritten_kernel_and_reports_its_registers(monkeypatch):
    """In the place of HIP, LLVM reads the count from the metadata of what Triton loads."""
    launches = []
    driver = SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda device: 0,
        get_current_target=lambda: GFX1250,
        launcher_cls=lambda *_: lambda x, y, z, stream, code, *rest: launches.append(code),
        utils=SimpleNamespace(
            get_device_properties=lambda device: {"max_shared_mem": 1 << 16},
            load_binary=lambda name, code, *_: (None, code, vgpr_count(code), 0, 1024),
        ),
    )
    monkeypatch.setattr(triton.runtime.driver, "_active", driver)
    # Its replacement needs a register for the address.
    text = "v_mov_b32 $0, 0\nds_store_addtid_b32 $0"
    plain = one_instruction[(1,)](text)
    hotswap.triton.install(always=True)
    rewritten = one_instruction[(1,)](text)
    assert ["_addtid_" in listing(code) for code in launches] == [True, False]
    highest = max(map(int, re.findall(r"\bv(\d+)", listing(launches[1]))))
    assert plain.n_regs <= highest < rewritten.n_regs


@pytest.mark.parametrize(
    ("gpus", "acts"),
    [
        ([], False),
        ([(120500, 0)], True),
        ([(120500, 1)], False),
        ([(90402, 0)], False),
        ([(120500, 1), (120500, 0)], True),
    ],
)
def test_acts_if_the_machine_has_an_a0(tmp_path, monkeypatch, gpus, acts):
    nodes = tmp_path / "sys/devices/virtual/kfd/kfd/topology/nodes"
    for index, (version, revision) in enumerate(gpus):
        text = (
            f"simd_count 16\ngfx_target_version {version}\ncapability {revision << 22 | 0x2000}\n"
        )
        write(nodes / f"{index}/properties", text.encode())
    monkeypatch.setenv("HOTSWAP_SYSROOT", str(tmp_path))
    assert hotswap.triton.install() == acts
    assert (knobs.runtime.add_stages_inspection_hook is not None) == acts


def test_a_triton_without_the_hook_is_a_clear_error(monkeypatch):
    for take_away, message in [
        (lambda patch: patch.setattr(knobs, "runtime", SimpleNamespace()), "Triton 3.9.0 lacks"),
        (lambda patch: patch.delattr(triton, "knobs"), "Triton 3.9.0 lacks"),
        (lambda patch: patch.setitem(sys.modules, "triton.compiler.compiler", re), "cache key"),
        (lambda patch: patch.setitem(sys.modules, "triton", None), "cannot be imported"),
    ]:
        with monkeypatch.context() as patch:
            take_away(patch)
            with pytest.raises(hotswap.triton.UnsupportedTritonError, match=message):
                hotswap.triton.install(always=True)
