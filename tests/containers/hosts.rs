//! Host programs and libraries, which must still load, run, and hand over their bundles.

use crate::samples::*;
use crate::support::scratch::{REWRITER, Ran, Scratch};
use crate::support::{fixture, section_header};
use crate::{a0, position, rewritten, set_number};
use goblin::elf::program_header::{PT_LOAD, PT_NOTE};
use hotswap::{Error, Options, SkippedKind, Verdict, VerifyOptions};
use std::os::unix::fs::PermissionsExt;

const HIP: &str = "-x hip -nogpulib -nogpuinc -O2 -fPIC -c";
const KERNEL: &str = r#"
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" __attribute__((global)) void NAME(int *p) {
  __attribute__((shared)) int s[512];
  unsigned lane = __builtin_amdgcn_workitem_id_x();
  s[lane] = p[lane];
  __builtin_amdgcn_s_barrier();
  p[lane] = s[lane + 1] + s[lane + 9];
}"#;

struct Project {
    scratch: Scratch,
    objects: String,
}

impl Project {
    fn new() -> Project {
        let scratch = Scratch::new();
        scratch
            .write("runtime.c", include_str!("runtime.c"))
            .write("program.cpp", include_str!("program.cpp"))
            .write("main.c", "int run(void); int main(void) { return run(); }")
            .write("k.hip", KERNEL)
            .llvm("clang", "-fPIC -O1 -c runtime.c program.cpp main.c");
        Project { scratch, objects: "runtime.o program.o".into() }
    }

    /// One translation unit for each bundle.
    fn with_bundles(bundles: &[Vec<u8>]) -> Project {
        let mut project = Project::new();
        for (index, bundle) in bundles.iter().enumerate() {
            project.scratch.write("bundle", bundle);
            project
                .add(index, "--offload-host-only -Xclang -fcuda-include-gpubinary -Xclang bundle");
        }
        project
    }

    fn add(&mut self, index: usize, options: &str) {
        self.scratch.llvm("clang", &format!("{HIP} {options} -DNAME=k{index} k.hip -o k{index}.o"));
        self.objects += &format!(" k{index}.o");
    }

    /// Links `host`. If that is a library, `main` uses it.
    fn link(&self, options: &str) -> Vec<u8> {
        let main = if options.contains("-shared") { "" } else { "main.o" };
        self.scratch.llvm("clang++", &format!("{options} {} {main} -o host", self.objects));
        let _ = std::fs::remove_file(self.scratch.path("main"));
        if main.is_empty() {
            self.scratch.llvm("clang", "main.o ./host -o main");
        }
        self.scratch.read("host")
    }

    /// Runs it with these bytes as `host`, and returns the bundles that it registered.
    fn run(&self, host: &[u8]) -> Vec<Vec<u8>> {
        // Another thread's child may inherit a file that is open for writing, and that cannot be run.
        self.scratch.write("next", host).shell("rm -f host seen-*; cp next host").expect(0, "");
        let executable = std::fs::Permissions::from_mode(0o755);
        std::fs::set_permissions(self.scratch.path("host"), executable).unwrap();
        let program = if self.scratch.path("main").exists() { "main" } else { "host" };
        let ran = Ran::of(&mut self.scratch.command(self.scratch.path(program), ""));
        assert_eq!(ran.expect(0, "").stdout, "42\n");
        let seen = self.scratch.list("").into_iter().filter(|name| name.starts_with("seen-"));
        seen.map(|name| self.scratch.read(name)).collect()
    }
}

fn gfx1250_entries(bundles: &[Vec<u8>]) -> Vec<Vec<u8>> {
    bundles.iter().flat_map(|bundle| unbundle(bundle, &[GFX1250])).collect()
}

fn section_names(host: &[u8]) -> Vec<String> {
    let elf = goblin::elf::Elf::parse(host).unwrap();
    let names = elf.section_headers.iter().map(|section| &elf.shdr_strtab[section.sh_name]);
    names.filter(|name| name.starts_with(".hip_fatbin")).map(String::from).collect()
}

#[test]
fn every_kind_of_link_still_runs_when_bundles_outgrow_their_slots() {
    let (other, objects) =
        (object_for("gfx942"), [growing(), fixture("wmma"), fixture("in_place")]);
    let project = Project::with_bundles(&[
        bundle(&[(GFX1250, &objects[0]), (GFX942, &other)]),
        compressed_bundle(&[(GFX942, &other), (GFX1250, &objects[1])]),
        bundle(&[(GFX942, &other)]),
        bundle(&[(GFX1250, &objects[2])]),
    ]);
    for linker in ["-fuse-ld=bfd", "-fuse-ld=lld"] {
        let relr = "-Wl,-z,pack-relative-relocs";
        for kind in
            ["-pie", "-no-pie", "-shared", &format!("-pie {relr}"), &format!("-shared {relr}")]
        {
            let input = project.link(&format!("{linker} {kind}"));
            let is_packed = project.scratch.llvm("llvm-readelf", "-d host").contains("(RELR)");
            assert_eq!(is_packed, kind.contains(relr));
            let (before, output) = (project.run(&input), rewritten(&input));
            assert_eq!(section_names(&output), [".hip_fatbin.unused", ".hip_fatbin"]);
            let mut after = project.run(&output);
            let section = &output[section_header(&output, ".hip_fatbin").0.file_range().unwrap()];
            assert!(after.iter().all(|bundle| memchr::memmem::find(section, bundle).is_some()));
            assert!(after.remove(2) == before[2], "{linker} {kind}");
            assert!(gfx1250_entries(&after) == objects.each_ref().map(|object| a0(object)));
            assert!(unbundle(&after[0], &[GFX942]) == [other.clone()]);
            crate::support::inspect("llvm-readelf", &["--all"], &output);
        }
    }
}

#[test]
fn a_rewritten_file_can_still_be_stripped() {
    let object = growing();
    let project = Project::with_bundles(&[bundle(&[(GFX1250, &object)])]);
    for options in
        ["bfd -pie", "bfd -no-pie", "bfd -shared", "lld -pie", "lld -no-pie", "lld -shared"]
    {
        let output = rewritten(&project.link(&format!("-fuse-ld={options}")));
        let llvm_strip = crate::support::llvm::command("llvm-strip");
        for strip in ["strip".as_ref(), llvm_strip.get_program()] {
            project.scratch.write("whole", &output);
            Ran::of(&mut project.scratch.command(strip, "whole -o stripped")).expect(0, "");

            let seen = project.run(&project.scratch.read("stripped"));
            assert!(gfx1250_entries(&seen) == [a0(&object)], "{options} {strip:?}");
        }
    }
}

#[test]
fn a_program_with_no_spare_header_gets_a_longer_table() {
    let object = growing();
    let project = Project::with_bundles(&[bundle(&[(GFX1250, &object)])]);
    for options in ["-pie", "-no-pie", "-shared"] {
        let mut input = project.link(&format!("-fuse-ld=bfd {options}"));
        let elf = goblin::elf::Elf::parse(&input).unwrap();
        let kinds: Vec<_> = elf.program_headers.iter().map(|entry| entry.p_type).collect();
        for (index, _) in kinds.iter().enumerate().filter(|(_, kind)| **kind == PT_NOTE) {
            // A note becomes something unknown, which must be kept.
            input[64 + 56 * index..][..4].copy_from_slice(&0x6fff_f000u32.to_le_bytes());
        }
        let output = rewritten(&input);
        assert_eq!(
            goblin::elf::Elf::parse(&output).unwrap().program_headers.len(),
            kinds.len() + 1
        );
        assert!(gfx1250_entries(&project.run(&output)) == [a0(&object)], "{options}");
    }
}

/// No linker makes such a segment, but its bytes are mapped all the same.
#[test]
fn the_new_segment_lies_above_one_with_more_bytes_in_the_file_than_in_memory() {
    const MEMORY_SIZE: usize = 40;
    let loads = |host: &[u8]| {
        let headers = goblin::elf::Elf::parse(host).unwrap().program_headers.into_iter();
        headers.enumerate().filter(|(_, it)| it.p_type == PT_LOAD).collect::<Vec<_>>()
    };
    let source = ".section .hip_fatbin,\"a\"\n.p2align 12\n1: .incbin \"bundle\"\n\
                  .section .hipFatBinSegment,\"aw\"\n.p2align 3\n.long 0x48495046, 1\n.quad 1b, 0\n\
                  .fill 0x20000, 1, 7";
    let mut input = library(source, &bundle(&[(GFX1250, &growing())]));
    let (index, last) = loads(&input).pop().unwrap();
    assert!(last.p_filesz > 0x20000);
    set_number(&mut input, 64 + 56 * index + MEMORY_SIZE, 24);

    let output = hotswap::rewrite(&input, &Options::new()).unwrap().into_bytes();
    let (_, new) = loads(&output).pop().unwrap();
    assert!(new.p_vaddr >= last.p_vaddr + last.p_filesz, "{new:?} overlaps {last:?}");
    assert!(unbundle(&output[new.file_range()], &[GFX1250]) == [a0(&growing())]);
}

#[test]
fn what_clang_compiles_is_rewritten_and_llvm_finds_it_again() {
    let mut project = Project::new();
    project.add(0, "--offload-arch=gfx1250 --offload-arch=gfx942");
    let input = project.link("-fuse-ld=lld");
    let (before, output) = (gfx1250_entries(&project.run(&input)), rewritten(&input));
    assert!(gfx1250_entries(&project.run(&output)) == [a0(&before[0])]);
    project.scratch.llvm("llvm-objcopy", "--dump-section .hip_fatbin=dumped host copy");
    assert!(unbundle(&project.scratch.read("dumped"), &[GFX1250]) == [a0(&before[0])]);
}

#[test]
fn a_result_that_fits_changes_nothing_but_its_bundle() {
    let object = same_size();
    let project = Project::with_bundles(&[bundle(&[(GFX1250, &object)])]);
    let mut expected = project.link("");
    let (output, start) = (rewritten(&expected), position(&expected, &object));
    expected[start..][..object.len()].copy_from_slice(&a0(&object));
    assert!(output == expected);
}

#[test]
fn a_file_without_section_headers_is_followed_by_its_wrappers() {
    let object = growing();
    let project = Project::with_bundles(&[bundle(&[(GFX1250, &object)])]);
    project.link("-fuse-ld=lld -pie");
    project.scratch.llvm("llvm-objcopy", "--strip-sections host");
    let output = rewritten(&project.scratch.read("host"));
    assert!(gfx1250_entries(&project.run(&output)) == [a0(&object)]);
}

#[test]
fn a_second_rewrite_finds_bundles_that_the_first_one_moved() {
    let objects = [fixture("in_place"), fixture("wmma")];
    let project = Project::with_bundles(&objects.each_ref().map(|it| bundle(&[(GFX1250, it)])));
    let prefixing = Options::new().entry_trampolines(true);
    let first = rewritten(&project.link("-shared"));
    let second = hotswap::rewrite(&first, &prefixing).unwrap();
    let expected = objects.map(|it| hotswap::rewrite(&a0(&it), &prefixing).unwrap().into_bytes());
    assert!(gfx1250_entries(&project.run(second.bytes())) == expected);
}

#[test]
fn a_bundle_of_a_later_version_is_reported_and_its_neighbours_are_rewritten() {
    let object = growing();
    let good = compressed_bundle(&[(GFX1250, &object)]);
    let mut later = good.clone();
    later[4] = 4;
    let project = Project::with_bundles(&[good.clone(), later.clone(), good]);
    let input = project.link("");
    let output = hotswap::rewrite(&input, &Options::new()).unwrap();
    let skipped = &output.report().skipped()[0];
    assert!(skipped.location() == "bundle 1" && skipped.message().contains("version 4"));
    let mut seen = project.run(output.bytes());
    assert!(seen.remove(1) == later && gfx1250_entries(&seen) == [a0(&object), a0(&object)]);
}

#[test]
fn an_exported_bundle_takes_its_symbol_along() {
    let source = ".section .hip_fatbin,\"a\"\n.p2align 12\n.globl __hip_fatbin\n\
                  __hip_fatbin: .incbin \"bundle\"\n\
                  .section .hipFatBinSegment,\"aw\"\n.p2align 3\n.long 0x48495046, 1\n.quad __hip_fatbin, 0";
    let output = rewritten(&library(source, &bundle(&[(GFX1250, &growing())])));
    let elf = goblin::elf::Elf::parse(&output).unwrap();
    let symbol =
        elf.dynsyms.iter().find(|it| &elf.dynstrtab[it.st_name] == "__hip_fatbin").unwrap();
    let section = &elf.section_headers[symbol.st_shndx];
    assert_eq!(symbol.st_value, section.sh_addr);
    assert!(output[section.sh_offset as usize..].starts_with(b"__CLANG_OFFLOAD_BUNDLE__"));
    let relocation = elf.dynrelas.get(0).unwrap();
    assert_eq!((relocation.r_sym, relocation.r_addend), (0, Some(section.sh_addr as i64)));
}

#[test]
fn no_table_may_lie_in_the_bundles() {
    let source = ".section .hip_fatbin,\"a\"\n1: .incbin \"bundle\"\n\
                  .section .hipFatBinSegment,\"aw\"\n.p2align 3\n.long 0x48495046, 1\n.quad 1b, 0";
    let host = library(source, &bundle(&[(GFX1250, &fixture("in_place"))]));
    rewritten(&host);
    let start = section_header(&host, ".hip_fatbin").0.sh_offset;

    let mut long_headers = host.clone();
    long_headers[56] = (start / 56 + 1) as u8;
    let mut stray_symbols = host.clone();
    set_number(&mut stray_symbols, section_header(&host, ".symtab").1 + 24, start);
    for damaged in [long_headers, stray_symbols] {
        let error = hotswap::rewrite(&damaged, &Options::new()).unwrap_err();
        assert!(matches!(&error, Error::Malformed(why) if why.contains("share")), "{error}");
    }

    // A name that starts where its table ends must not become that of a section of bundles.
    let (mut nameless, table) = (host.clone(), section_header(&host, ".shstrtab").0);
    let (_, field) = section_header(&host, ".comment");
    nameless[field..field + 4].copy_from_slice(&(table.sh_size as u32).to_le_bytes());
    rewritten(&nameless);
}

#[test]
fn a_bundle_that_no_wrapper_names_is_not_moved() {
    let source = ".section .hip_fatbin,\"a\"\n.incbin \"bundle\"";
    rewritten(&library(source, &bundle(&[(GFX1250, &same_size())])));
    let input = library(source, &bundle(&[(GFX1250, &growing())]));
    let error = hotswap::rewrite(&input, &Options::new()).unwrap_err();
    assert!(matches!(&error, Error::TooLarge(why) if why.contains("cannot move")), "{error}");
}

#[test]
fn code_that_is_held_as_data_is_not_called_safe() {
    let (b0, array) = (growing(), ".section .rodata\n.byte 1\n.incbin \"bundle\"\n.byte 2");
    let mut project = Project::new();
    project.add(0, "--offload-arch=gfx1250");
    project.add(1, "--offload-arch=gfx1250 -fgpu-rdc");
    project.add(2, "--offload-arch=gfx1250 -flto");
    project.add(3, "--offload-arch=gfx1250 --offload-compress");
    let mut later = project.scratch.read("k3.o");
    let version = position(&later, b"CCOB") + 4;
    later[version] = 4;
    project.scratch.write("k3.o", &later);
    for index in [0, 2, 3] {
        project.scratch.llvm("llvm-ar", &format!("rc k{index}.a main.o k{index}.o"));
    }
    // The faults of this one are known, so leaving them is no success.
    let ran = project.scratch.run("k0.o -o copy.o").expect(1, "cannot be changed");
    assert_eq!(ran.stdout, "RESULT: ERROR\n");
    let openmp = ".section .llvm.offloading,\"a\"\n.incbin \"bundle\"";
    for (input, kind) in [
        (library(array, &b0), SkippedKind::Embedded),
        (library(array, &compressed_bundle(&[(GFX1250, &b0)])), SkippedKind::Embedded),
        (library(openmp, &offload_binary(&[("gfx1250", &b0)])), SkippedKind::Embedded),
        (project.scratch.read("k0.o"), SkippedKind::Embedded),
        (project.scratch.read("k0.a"), SkippedKind::Embedded),
        (project.scratch.read("k2.a"), SkippedKind::Bitcode),
        (project.scratch.read("k3.a"), SkippedKind::UnknownFormat),
        (later, SkippedKind::UnknownFormat),
        (project.scratch.read("k1.o"), SkippedKind::Bitcode),
    ] {
        let output = hotswap::rewrite(&input, &Options::new()).unwrap();
        let kinds: Vec<_> = output.report().skipped().iter().map(|code| code.kind()).collect();
        assert_eq!((output.report().verdict(), kinds), (Verdict::Unknown, vec![kind]));
        assert!(!output.is_changed());
    }
    let report = hotswap::check(&library(array, &a0(&b0)), &Options::new()).unwrap();
    assert_eq!((report.verdict(), report.objects().len()), (Verdict::Safe, 1));
    // This program holds the magics as constants, and no code.
    let own = hotswap::check(&std::fs::read(REWRITER).unwrap(), &Options::new());
    assert!(own.is_ok_and(|report| report.objects().is_empty() && report.skipped().is_empty()));
}

#[test]
fn verification_notices_a_change_to_the_host_itself() {
    let project = Project::with_bundles(&[bundle(&[(GFX1250, &growing())])]);
    let input = project.link("");
    let mut output = rewritten(&input);
    let format = position(&output, b"%d\n\0");
    output[format + 1] = b'x';
    let verification = hotswap::verify(&input, &output, &VerifyOptions::new()).unwrap();
    assert_eq!(verification.findings()[0].location(), ".rodata");
}
