//! Builds objects with debug data, and takes them apart.

use crate::support::llvm::{command, mc, stdout_of};
use goblin::elf::Elf;
use std::ops::Range;

pub const PROGRAM: &str = "tests/debug/program.hip";
pub const CALLS: &str = "fixtures/src/calls.hip";

/// Assembly, or LLVM's IR with `-emit-llvm`.
fn translate(source: &str, options: &str) -> String {
    let mut clang = command("clang");
    clang.current_dir(env!("CARGO_MANIFEST_DIR"));
    clang.args(["-x", "hip", "--offload-arch=gfx1250", "--offload-device-only", "-S", "-o", "-"]);
    clang.args(["-nogpulib", "-nogpuinc", &format!("-cuid={source}"), source]);
    String::from_utf8(stdout_of(clang.args(options.split_whitespace()), &[])).unwrap()
}

/// An object that is not linked yet.
pub fn compile(source: &str, options: &str) -> Vec<u8> {
    // The assembler writes the line table, so it must know the format too.
    let version = options.split_once("-gdwarf-").map_or("5", |(_, rest)| &rest[..1]);
    let wide = if options.contains("-gdwarf64") { "--dwarf64" } else { "" };
    assemble(&translate(source, options), &format!("--dwarf-version={version} {wide}"))
}

/// The macros of `tests/lit/kernel.inc` are available.
pub fn assemble(source: &str, options: &str) -> Vec<u8> {
    let source = format!("{}\n{source}\n", include_str!("../lit/kernel.inc"));
    let mut mc = mc();
    mc.args(["-filetype=obj", "-o", "-"]).args(options.split_whitespace());
    stdout_of(&mut mc, source.as_bytes())
}

pub fn link(objects: &[Vec<u8>], options: &str) -> Vec<u8> {
    let (dir, mut linker) = (tempfile::tempdir().unwrap(), command("ld.lld"));
    for (index, object) in objects.iter().enumerate() {
        let path = dir.path().join(format!("{index}.o"));
        std::fs::write(&path, object).unwrap();
        linker.arg(path);
    }
    stdout_of(linker.args(["-shared", "-o", "-"]).args(options.split_whitespace()), &[])
}

pub fn compiled(source: &str, options: &str) -> Vec<u8> {
    link(&[compile(source, options)], "")
}

/// Copies of `PROGRAM` that the linker compiles as one module, as it does for `-fgpu-rdc`.
pub fn optimised_together(count: usize) -> Vec<u8> {
    let module = translate(PROGRAM, "-O2 -g -emit-llvm");
    let copy = |number| {
        let rename =
            |text: String, name| text.replace(&format!("@{name}"), &format!("@u{number}_{name}"));
        let text =
            ["looping", "straight", "clean", "__hip"].into_iter().fold(module.clone(), rename);
        stdout_of(&mut command("llvm-as"), text.as_bytes())
    };
    link(&(0..count).map(copy).collect::<Vec<_>>(), "--lto-O0 --plugin-opt=mcpu=gfx1250")
}

pub fn assembled(source: &str, options: &str) -> Vec<u8> {
    link(&[assemble(source, options)], "")
}

/// The name and the place in the file of each section of debug or unwind data.
pub fn debug_sections(file: &[u8]) -> Vec<(String, Range<usize>)> {
    let elf = Elf::parse(file).unwrap();
    let all = elf.section_headers.iter().map(|section| {
        (elf.shdr_strtab[section.sh_name].to_owned(), section.file_range().unwrap_or_default())
    });
    all.filter(|(name, _)| name.starts_with(".debug_") || name.starts_with(".eh_frame")).collect()
}

pub fn section_range(file: &[u8], name: &str) -> Range<usize> {
    let found = debug_sections(file).into_iter().find(|section| section.0 == name);
    found.unwrap_or_else(|| panic!("there is no {name}")).1
}

pub fn section<'a>(file: &'a [u8], name: &str) -> &'a [u8] {
    &file[section_range(file, name)]
}
