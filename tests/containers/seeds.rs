//! The fuzzer's seeds. One that is refused would leave it stuck at the first check.

use crate::caches::{AOTRITON, MIOPEN};
use crate::hidden::HOLDERS;
use crate::samples::*;
use crate::shipped::{python, sh, workshop};
use crate::support::{FIXTURES, fixture};
use hotswap::Options;
use std::path::PathBuf;

/// `cargo xtask fuzz` names a folder here, and gets one in it for each target.
const FOLDER_VARIABLE: &str = "HOTSWAP_FUZZ_SEEDS";

fn sections(object: &[u8]) -> Vec<(String, &[u8])> {
    let elf = goblin::elf::Elf::parse(object).unwrap();
    let named = |it: &goblin::elf::SectionHeader| {
        Some((elf.shdr_strtab[it.sh_name].into(), &object[it.file_range()?]))
    };
    elf.section_headers.iter().filter_map(named).collect()
}

#[test]
fn every_seed_is_valid() {
    let (small, grows, other) = (same_size(), fixture("in_place"), object_for("gfx942"));
    let entries = [(GFX1250, &grows[..]), (GFX942, &other), (GFX950, BITCODE)];
    let (plain, tiny) = (bundle_with(&entries, "", 3), bundle_with(&[(GFX1250, &small)], "", 3));
    let images = [("gfx1250", &grows[..]), ("gfx942", &other)];
    let host = ".section .hip_fatbin,\"a\"\n1: .incbin \"bundle\"\n.p2align 3\n2: .incbin \"bundle\"\n\
                .section .hipFatBinSegment,\"aw\"\n.p2align 3\n\
                .long 0x48495046, 1\n.quad 1b, 0\n.long 0x48495046, 1\n.quad 2b, 0";
    let mut seeds = vec![
        ("bundle", [&tiny[..], &[0; 8], &plain].concat()),
        ("bundle", plain.clone()),
        ("offload_binary", offload_binary(&images)),
        ("kpack", kpack(&images, false)),
        ("kpack", kpack(&images, true)),
        ("host", library(host, &compress(&plain, 3, false))),
        ("host", library(host, &plain)),
        ("host", library(".section .rodata\n.incbin \"bundle\"", &tiny)),
        ("host", kpack_host("k.kpack")),
    ];
    for (version, uses_zlib) in [(1, false), (1, true), (2, false), (3, true), (3, false)] {
        seeds.push(("compressed", compress(&plain, version, uses_zlib)));
    }
    let scratch = workshop();
    python(
        scratch.write("k.co", &small).write("b0.co", &grows),
        &[AOTRITON, MIOPEN, HOLDERS, "create('k.kdb', 'delete')"].join("\n"),
    );
    sh(
        &scratch,
        "zip -q0 a.zip b0.co; zip -q - k.co | cat > b.zip; tar cf a.tar --format=posix b0.co; \
                  gzip -k k.co; zstd -q k.co; xz -k k.co; bzip2 -k k.co; tail -c +17 k.aks2 | xz -d > plain",
    );
    for (target, names) in [
        ("zip", "a.zip b.zip"),
        ("tar", "a.tar"),
        ("miopen", "k.kdb"),
        ("search", "in/pickle2 in/pickle4 in/flydsl"),
        ("compressed_file", "k.co.gz k.co.zst k.co.xz k.co.bz2"),
    ] {
        seeds.extend(names.split(' ').map(|name| (target, scratch.read(name))));
    }
    let objects: Vec<_> = FIXTURES.into_iter().chain(["debug"]).map(fixture).collect();
    for object in objects.iter().chain([&small, &unfixable()]) {
        // The fuzzer lets inputs grow to the largest seed, and these two are slow on large ones.
        let targets =
            if object.len() <= 8 << 10 { &["elf", "rewrite", "verify"][..] } else { &["elf"] };
        seeds.extend(targets.iter().map(|&target| (target, object.clone())));
    }
    for (target, seed) in &seeds {
        let report = hotswap::check(seed, &Options::new()).unwrap();
        assert!(!report.objects().is_empty() || !report.skipped().is_empty(), "{target}");
    }

    // These targets build a container around their input.
    seeds.push(("aotriton", [&scratch.read("k.aks2")[8..16], &scratch.read("plain")].concat()));
    seeds
        .push(("record", b"k.co,sha256=x,1\r\n\"a,\"\"b\",md5=y,2\nk.dist-info/RECORD,,\n".into()));
    let documents = r#"{"schemaVersion":2,"manifests":[{"digest":"sha256:m"}]}
        {"schemaVersion":2,"config":{"digest":"sha256:c"},"layers":[{"digest":"sha256:@"}]}
        {"rootfs":{"diff_ids":["sha256:@"]}}"#;
    seeds.push(("image", documents.into()));

    let isa = "amdgcn-amd-amdhsa--gfx1250";
    let names =
        [&format!("{isa}:xnack+:gfx1250-b0-specific+\n{isa}:sramecc-"), "wmma-k128\nscaled"];
    seeds.extend(names.map(|text| ("isa_name", text.into())));
    for (name, bytes) in objects.iter().flat_map(|object| sections(object)) {
        match name.as_str() {
            ".text" => seeds.extend(bytes.chunks(1024).map(|code| ("instructions", code.into()))),
            ".note" => seeds.push(("metadata", bytes[20..].into())),
            _ if name.starts_with(".debug_") => {
                seeds.push(("debug", [name.as_bytes(), &[0], bytes].concat()))
            }
            _ => {}
        }
    }
    let Some(folder) = std::env::var_os(FOLDER_VARIABLE).map(PathBuf::from) else { return };
    for (index, (target, seed)) in seeds.into_iter().enumerate() {
        std::fs::create_dir_all(folder.join(target)).unwrap();
        std::fs::write(folder.join(target).join(format!("seed-{index}")), seed).unwrap();
    }
}
