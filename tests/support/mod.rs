//! What the suites share. Its judges, `llvm`, `loader` and `tracer`, are independent of the rewriter.

// Each test binary uses its own part of this.
#![allow(dead_code)]

pub mod llvm;
pub mod loader;
pub mod rewriting;
#[cfg(feature = "cli")]
pub mod scratch;
pub mod tracer;

pub fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/fixtures/{name}.co", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

pub const FIXTURES: [&str; 5] = ["calls", "gemm_fp8", "gemm_fp8_banks", "in_place", "wmma"];

/// The header of the first section with this name, and where in the file that header lies.
pub fn section_header(file: &[u8], name: &str) -> (goblin::elf::SectionHeader, usize) {
    let elf = goblin::elf::Elf::parse(file).unwrap();
    let index = elf.section_headers.iter().position(|it| &elf.shdr_strtab[it.sh_name] == name);
    let index = index.unwrap_or_else(|| panic!("there is no {name}"));
    (elf.section_headers[index].clone(), elf.header.e_shoff as usize + 64 * index)
}

/// A metadata note for kernels given as (name, the rest of its fields).
pub fn metadata(kernels: &[(&str, &str)]) -> String {
    let record = |(name, fields): &(&str, &str)| {
        format!(
            "  - {{.name: {name}, .symbol: {name}.kd, .wavefront_size: 32, .kernarg_segment_size: 0, \
             .kernarg_segment_align: 4, .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, {fields}}}\n"
        )
    };
    let records: String = kernels.iter().map(record).collect();
    format!(
        ".amdgpu_metadata\namdhsa.version: [1, 2]\namdhsa.kernels:\n{records}.end_amdgpu_metadata\n"
    )
}

/// What an LLVM tool prints about a file; it must print no warning.
pub fn inspect(program: &str, arguments: &[&str], file: &[u8]) -> String {
    let output = llvm::run_with_input(llvm::command(program).args(arguments).arg("-"), file);
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout).into_owned()
}
