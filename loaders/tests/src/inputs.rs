//! The code objects that the tests load.

use crate::support::{checkout, fresh_dir, llvm, succeed};
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

const FAULTY: &str = "s_clause 0
    global_load_b32 v4, v[2:3], off
    ds_load_2addr_b32 v[0:1], v2 offset1:5
    tensor_load_to_lds s[0:3], s[4:11]";
const UNFIXABLE: &str = "s_barrier_signal_isfirst -3\n s_cselect_b32 s2, 1, 0";
const CROWDED_METADATA: &str = ".amdgpu_metadata
amdhsa.version: [1, 2]
amdhsa.kernels:
  - {.name: k, .symbol: k.kd, .vgpr_count: 128, .sgpr_count: 106, .max_flat_workgroup_size: 512,
     .wavefront_size: 32, .kernarg_segment_size: 0, .kernarg_segment_align: 4,
     .group_segment_fixed_size: 0, .private_segment_fixed_size: 0}
.end_amdgpu_metadata";

fn kernel(name: &str, body: &str) -> String {
    format!("KERNEL {name}\n{body}\ns_endpgm\nEND_KERNEL {name}\n")
}

/// Their folder.
pub static INPUTS: LazyLock<PathBuf> = LazyLock::new(|| {
    let (dir, source) = (fresh_dir("inputs"), fresh_dir("source").join("input.s"));
    let build = |name: &str, flags: &[&str], text: &str| {
        fs::write(&source, format!(".include \"kernel.inc\"\n{text}\n")).unwrap();
        succeed(
            llvm("clang")
                .args(["--target=amdgcn-amd-amdhsa", "-nostdlib", "-I"])
                .args([&checkout("tests/lit"), &source])
                .args(flags)
                .arg("-o")
                .arg(dir.join(name)),
        );
    };
    let gfx1250 = |name, text: &str| build(name, &["-mcpu=gfx1250"], text);
    gfx1250("faulty.co", &kernel("k", FAULTY));
    gfx1250("safe.co", &kernel("k", "v_nop\nv_mov_b32 v0, 1"));
    gfx1250("unfixable.co", &kernel("elects", UNFIXABLE));
    gfx1250("data.co", ".data\n.long 7");
    gfx1250(
        "full.co",
        &fs::read_to_string(checkout("tests/lit/scratch-refused.s"))
            .unwrap()
            .replace(".include \"kernel.inc\"", ""),
    );
    // Every VGPR is live where a fix needs one. With 512 threads, the kernel has room for more.
    for (name, scalars) in [("crowded.co", ""), ("overcrowded.co", "READ_ALL_SCALARS")] {
        let body = format!("{FAULTY}\nds_store_addtid_b32 v7\n{scalars}\nREAD_VGPRS 0, 127");
        gfx1250(
            name,
            &format!("KERNEL k\n{body}\ns_endpgm\nEND_KERNEL k, 128\n{CROWDED_METADATA}"),
        );
    }
    gfx1250("huge.co", &(kernel("k", FAULTY) + ".data\n.fill 1 << 22, 8, 1"));
    // It takes long enough for threads to meet, and the rewriter starts threads of its own for it.
    let long = format!("{FAULTY}\n.fill 20000, 4, 0xbf800000");
    gfx1250("large.co", &(0..8).map(|n| kernel(&format!("k{n}"), &long)).collect::<String>());

    let function = "FUNCTION f\ns_endpgm\nEND_FUNCTION f";
    build("gfx942.co", &["-mcpu=gfx942"], function);
    build("gfx1251.co", &["-mcpu=gfx1251"], function);
    build("no_text.co", &["-mcpu=gfx1250", "-Wl,--gc-sections"], ".data\n.globl x\nx: .long 7");

    // LLVM 22 cannot build these. The low half of `e_flags` holds the machine and the features.
    let faulty = fs::read(dir.join("faulty.co")).unwrap();
    for (name, flags) in [("generic.co", 0x55bu16), ("strict.co", 0x5eb), ("features.co", 0xe49)] {
        let bytes = [&faulty[..48], &flags.to_le_bytes(), &faulty[50..]].concat();
        fs::write(dir.join(name), bytes).unwrap();
    }
    fs::write(dir.join("stub.co"), &faulty[..16]).unwrap();
    fs::write(dir.join("text.co"), "s_endpgm").unwrap();
    fs::copy(checkout("fixtures/calls.co"), dir.join("calls.co")).unwrap();
    dir
});
