//! Inputs, made by LLVM's tools wherever they can make them.

use crate::support::llvm::{code_object, command, stdout_of};
use crate::support::scratch::{Ran, Scratch};
use md5::{Digest, Md5};
use rmpv::Value;
use std::io::Write;

pub const HOST: &str = "host-x86_64-unknown-linux-gnu";
pub const GFX1250: &str = "hipv4-amdgcn-amd-amdhsa--gfx1250";
pub const GFX942: &str = "hipv4-amdgcn-amd-amdhsa--gfx942";
pub const GFX950: &str = "hipv4-amdgcn-amd-amdhsa--gfx950";
/// LLVM 22 would drop `gfx12-5-generic` from an id.
pub const GENERIC: &str = "hipv4-amdgcn-amd-amdhsa--gfx12-generic";
pub const BITCODE: &[u8] = b"BC\xc0\xde and so on";
pub const SPIR_V: &[u8] = b"\x03\x02\x23\x07 and so on";

pub fn object_for(gpu: &str) -> Vec<u8> {
    let scratch = Scratch::new();
    scratch.write("k.s", "s_endpgm");
    scratch.llvm("clang", &format!("-target amdgcn-amd-amdhsa -mcpu={gpu} -nostdlib k.s -o k"));
    scratch.read("k")
}

/// LLVM 22 does not know this target.
pub fn generic_object() -> Vec<u8> {
    const FLAGS: usize = 48;
    let mut object = object_for("gfx1250");
    object[FLAGS] = 0x5b;
    object
}

/// An object whose rewrite keeps its size.
pub fn same_size() -> Vec<u8> {
    code_object("KERNEL k\ncluster_load_b32 v1, v[2:3], off\ns_endpgm\nEND_KERNEL k")
}

/// An object that grows by more than the padding between two bundles can take up.
pub fn growing() -> Vec<u8> {
    code_object(
        "KERNEL k\n.rept 600\nds_store_2addr_b32 v0, v1, v2 offset1:3\n.endr\ns_endpgm\nEND_KERNEL k",
    )
}

pub fn unfixable() -> Vec<u8> {
    code_object(
        "KERNEL stuck\ns_clause 0\ns_load_b32 s4, s[0:1], 0\ns_barrier_signal_isfirst -3\n\
         s_cselect_b32 s2, 1, 0\ns_endpgm\nEND_KERNEL stuck",
    )
}

pub fn bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    bundle_with(entries, "--bundle-align=4096", 3)
}

pub fn compressed_bundle(entries: &[(&str, &[u8])]) -> Vec<u8> {
    bundle_with(entries, "--bundle-align=4096 --compress", 3)
}

pub fn bundle_with(entries: &[(&str, &[u8])], options: &str, version: u8) -> Vec<u8> {
    let (scratch, mut targets) = (Scratch::new(), HOST.to_owned());
    let mut bundler = scratch.command(command("clang-offload-bundler").get_program(), options);
    bundler.args(["--type=o", "--output=out", "--input=/dev/null"]);
    for (index, (id, payload)) in entries.iter().enumerate() {
        scratch.write(index.to_string(), payload);
        bundler.arg(format!("--input={index}"));
        targets += &format!(",{id}");
    }
    bundler.arg(format!("--targets={targets}"));
    stdout_of(bundler.env("COMPRESSED_BUNDLE_FORMAT_VERSION", version.to_string()), &[]);
    scratch.read("out")
}

/// The payloads, by LLVM, which must also find the hash of a compressed bundle right.
pub fn unbundle(bundle: &[u8], ids: &[&str]) -> Vec<Vec<u8>> {
    let scratch = Scratch::new();
    scratch.write("in", bundle);
    let outputs: String = (0..ids.len()).map(|index| format!(" --output={index}")).collect();
    let arguments = format!("--unbundle --verbose --type=o --input=in --targets={}", ids.join(","));
    let bundler = command("clang-offload-bundler");
    let said = if bundle.starts_with(b"CCOB") { "Hashes match: Yes" } else { "" };
    Ran::of(&mut scratch.command(bundler.get_program(), &(arguments + &outputs))).expect(0, said);
    (0..ids.len()).map(|index| scratch.read(index.to_string())).collect()
}

/// For the versions and the method that LLVM 22 reads but does not write.
pub fn compress(bundle: &[u8], version: u16, uses_zlib: bool) -> Vec<u8> {
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(bundle).unwrap();
    let stream =
        if uses_zlib { zlib.finish().unwrap() } else { zstd::bulk::compress(bundle, 1).unwrap() };
    let (size, stream_size) = (bundle.len() as u64, stream.len() as u64);
    let sizes = match version {
        1 => size.to_le_bytes()[..4].to_vec(),
        2 => [&(24 + stream_size).to_le_bytes()[..4], &size.to_le_bytes()[..4]].concat(),
        _ => [(32 + stream_size).to_le_bytes(), size.to_le_bytes()].concat(),
    };
    let method = u16::from(!uses_zlib).to_le_bytes();
    [b"CCOB", &version.to_le_bytes()[..], &method, &sizes, &Md5::digest(bundle)[..8], &stream]
        .concat()
}

pub fn offload_binary(images: &[(&str, &[u8])]) -> Vec<u8> {
    let (scratch, mut arguments) = (Scratch::new(), String::from("-o out"));
    for (index, (arch, image)) in images.iter().enumerate() {
        scratch.write(format!("{index}.o"), image);
        arguments +=
            &format!(" --image=file={index}.o,triple=amdgcn-amd-amdhsa,arch={arch},kind=hip");
    }
    scratch.llvm("llvm-offload-binary", &arguments);
    scratch.read("out")
}

pub fn map<'a>(members: impl IntoIterator<Item = (&'a str, Value)>) -> Value {
    Value::Map(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
}

pub fn encoded(value: &Value) -> Vec<u8> {
    let mut bytes = Vec::new();
    rmpv::encode::write_value(&mut bytes, value).unwrap();
    bytes
}

/// No tool at hand writes these. Each entry is (processor, payload), for a binary of its own.
pub fn kpack(entries: &[(&str, &[u8])], is_compressed: bool) -> Vec<u8> {
    let mut archive = b"KPAK\x01\0\0\0".to_vec();
    archive.resize(64, 0);
    let (mut toc, mut blobs) = (Vec::new(), Vec::new());
    if is_compressed {
        archive.extend((entries.len() as u32).to_le_bytes());
    }
    for (ordinal, (arch, payload)) in entries.iter().enumerate() {
        blobs.push(map([("offset", archive.len().into()), ("size", payload.len().into())]));
        if is_compressed {
            let frame = zstd::bulk::compress(payload, 3).unwrap();
            archive.extend([&(frame.len() as u32).to_le_bytes(), &frame[..]].concat());
        } else {
            archive.extend(*payload);
        }
        let record = map([
            ("type", "hsaco".into()),
            ("ordinal", ordinal.into()),
            ("original_size", payload.len().into()),
            ("metadata", map([("from the future", 1.5.into())])),
        ]);
        toc.push((format!("lib/libk.so#{ordinal}").into(), map([(*arch, record)])));
    }
    let scheme = match is_compressed {
        true => vec![
            ("compression_scheme", "zstd-per-kernel".into()),
            ("zstd_offset", 64.into()),
            ("zstd_size", (archive.len() - 64).into()),
        ],
        false => vec![("compression_scheme", "none".into()), ("blobs", blobs.into())],
    };
    let names = std::collections::BTreeSet::from_iter(entries.iter().map(|entry| entry.0));
    let common = [
        ("format_version", 1.into()),
        ("group_name", "k".into()),
        ("gfx_arches", names.into_iter().collect()),
        ("toc", Value::Map(toc)),
    ];
    let table_offset = archive.len() as u64;
    crate::set_number(&mut archive, 8, table_offset);
    [archive, encoded(&map(common.into_iter().chain(scheme)))].concat()
}

/// A library as ROCm's packager leaves it: no code, and a wrapper that points at a note.
pub fn kpack_host(search_path: &str) -> Vec<u8> {
    let paths = Value::Array(vec![search_path.into()]);
    let note = map([("kernel_name", "lib/libk.so".into()), ("kpack_search_paths", paths)]);
    let source = ".section .hip_fatbin,\"a\"\n.zero 4096\n\
                  .section .rocm_kpack_ref,\"a\"\nnote: .incbin \"bundle\"\n\
                  .section .hipFatBinSegment,\"aw\"\n.p2align 3\n.long 0x4b504948, 1\n.quad note, 0";
    library(source, &encoded(&note))
}

/// Assembles a library in which `bundle` is a file of these bytes.
pub fn library(source: &str, bytes: &[u8]) -> Vec<u8> {
    let scratch = Scratch::new();
    scratch.write("bundle", bytes).write("k.s", source);
    scratch.llvm("clang", "-shared -nostdlib -fuse-ld=lld k.s -o k.so");
    scratch.read("k.so")
}
