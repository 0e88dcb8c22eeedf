//! The variety of valid objects, and what must stay as it was.

use crate::support::llvm::{code_object, command, disassemble, linked_with, stdout_of};
use crate::support::loader::load;
use crate::support::{fixture, inspect, metadata};
use crate::{PLACEMENTS, SITE, rewritten};
use hotswap::{Error, Options};

const MACHINE_BYTE: usize = 48;
const B0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";
const A0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific-";

fn kernel(name: &str) -> String {
    format!("KERNEL {name}\n{SITE}\ns_endpgm\nEND_KERNEL {name}\n")
}

fn tagged(body: &str) -> Vec<u8> {
    let fields = ".vgpr_count: 64, .sgpr_count: 8, .max_flat_workgroup_size: 256, .gfx1250_revision: B0, .language: HIP";
    code_object(&format!(
        "KERNEL B0\n{body}\ns_endpgm\nEND_KERNEL B0\n{}",
        metadata(&[("B0", fields)])
    ))
}

fn differences(a: &[u8], b: &[u8]) -> Vec<(u8, u8)> {
    assert_eq!(a.len(), b.len());
    a.iter().copied().zip(b.iter().copied()).filter(|(a, b)| a != b).collect()
}

fn assert_all_fixed(input: &[u8], sites: usize) {
    for placement in PLACEMENTS {
        let (output, report) = rewritten(input, &Options::new().placement(placement));
        assert_eq!(
            report.sites().iter().filter(|site| site.rule() == "ds-2addr-split").count(),
            sites
        );
        assert!(disassemble(&output).iter().all(|(_, text)| !text.contains("2addr")));
        inspect("llvm-readelf", &["--all"], &output);
    }
}

#[test]
fn only_the_patched_word_and_the_revision_change() {
    let input = tagged("s_clause 0\ns_load_b32 s0, s[0:1]");
    let (output, _) = rewritten(&input, &Options::new());
    assert_eq!(differences(&input, &output), [(b'B', b'A'), (0x85, 0x80)]);
    assert!(inspect("llvm-readelf", &["--notes"], &output).contains(".gfx1250_revision: A0"));
    assert_eq!(
        differences(&tagged(""), &rewritten(&tagged(""), &Options::new()).0),
        [(b'B', b'A')]
    );
}

#[test]
fn an_object_with_a_fault_left_in_is_not_tagged_a0() {
    let input = tagged(SITE);
    let output = hotswap::rewrite(&input, &Options::new().rule("all", "off").unwrap()).unwrap();
    assert!(!output.is_changed() && output.bytes() == input);
    assert!(output.report().objects()[0].warnings()[0].message().contains("not safe on A0"));
}

#[test]
fn an_a0_tag_is_not_trusted() {
    let mut input = tagged(SITE);
    let tag = input.windows(11).position(|text| text == b"revision\xa2B0").unwrap();
    input[tag + 9] = b'A';
    assert_all_fixed(&input, 1);
}

#[test]
fn other_stepping_pairs_select_no_work() {
    let input = tagged(SITE);
    for (source, target) in [(A0, A0), (B0, B0), (A0, B0)] {
        assert!(
            !hotswap::rewrite(&input, &Options::new().isa(source, target).unwrap())
                .unwrap()
                .is_changed()
        );
    }
    assert!(hotswap::rewrite(&input, &Options::new().isa(B0, A0).unwrap()).unwrap().is_changed());
}

#[test]
fn a_strict_object_is_a0_code_already() {
    let mut input = tagged(SITE);
    input[MACHINE_BYTE] = 0xeb;
    assert!(!hotswap::rewrite(&input, &Options::new()).unwrap().is_changed());
}

#[test]
fn other_processors_get_entry_stubs_and_no_rules() {
    for (machine, name) in [(0x5a, "gfx1251"), (0x5b, "gfx12-5-generic")] {
        let (mut input, isa) = (tagged(SITE), format!("amdgcn-amd-amdhsa--{name}"));
        input[MACHINE_BYTE] = machine;
        assert!(
            matches!(hotswap::rewrite(&input, &Options::new()), Err(Error::WrongInput(text)) if text.contains(name))
        );
        let (output, report) =
            rewritten(&input, &Options::new().isa(&isa, &isa).unwrap().entry_trampolines(true));
        assert!(report.sites().is_empty());
        assert_eq!(load(&output).entry("B0"), load(&output).address("B0.stub"));
    }
}

#[test]
fn an_object_with_no_code() {
    let input = code_object(".data\n.globl x\nx: .long 0xbf850001");
    assert!(!hotswap::rewrite(&input, &Options::new()).unwrap().is_changed());
}

#[test]
fn code_with_no_descriptor_or_symbol() {
    assert_all_fixed(&code_object(&format!("{SITE}\ns_endpgm")), 1);
}

#[test]
fn several_executable_sections_and_data_after_them() {
    let more =
        format!(".section .more,\"ax\"\n{SITE}\ns_endpgm\n.data\n.long 1\n.bss\n.zero 300000\n");
    assert_all_fixed(&code_object(&format!("{}{more}", kernel("k"))), 2);
}

#[test]
fn executables_weak_descriptors_and_kept_relocations() {
    for options in
        [&["--entry=k"][..], &["-shared", "--emit-relocs"], &["-shared", "-z", "separate-code"]]
    {
        let input = linked_with(options, &format!("{}.weak k.kd\n", kernel("k")));
        assert_all_fixed(&input, 1);
        let names = |file: &[u8]| -> Vec<String> {
            inspect("llvm-readelf", &["--relocs"], file)
                .lines()
                .filter_map(|line| Some(line.split_whitespace().nth(4)?.to_owned()))
                .collect()
        };
        assert_eq!(names(&rewritten(&input, &Options::new()).0), names(&input));
    }
}

#[test]
fn a_stripped_object() {
    let stripped =
        stdout_of(command("llvm-objcopy").args(["--strip-all", "-", "-"]), &fixture("calls"));
    assert!(goblin::elf::Elf::parse(&stripped).unwrap().syms.is_empty());
    assert_all_fixed(&stripped, 6);
}

#[test]
fn every_code_object_and_dwarf_version() {
    for (version, dwarf) in [(4, "-gdwarf-4"), (5, "-gdwarf-5"), (6, "-gdwarf-2")] {
        let (dir, source) = (
            tempfile::tempdir().unwrap(),
            concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/src/calls.hip"),
        );
        let mut clang = command("clang");
        clang.args([
            "-x",
            "hip",
            "--offload-arch=gfx1250",
            "--offload-device-only",
            "--no-gpu-bundle-output",
            "-nogpulib",
            "-nogpuinc",
        ]);
        stdout_of(
            clang
                .args(["-O2", dwarf, &format!("-mcode-object-version={version}"), source, "-o"])
                .arg(dir.path().join("k")),
            &[],
        );
        let input = std::fs::read(dir.path().join("k")).unwrap();
        assert_all_fixed(&input, 6);
        assert!(
            !rewritten(&input, &Options::new())
                .1
                .warnings()
                .iter()
                .any(|warning| warning.message().contains("debug"))
        );
    }
}

#[test]
fn a_relocated_instruction_is_neither_moved_nor_patched() {
    let link = |code: &str| {
        linked_with(
            &["-shared", "-z", "notext"],
            &format!("KERNEL k\n{code}\ns_endpgm\nEND_KERNEL k"),
        )
    };
    let input = link(&format!("{SITE}\n.long 0xbe8001fe\n.quad k"));
    let (output, _) = rewritten(&input, &Options::new().placement(hotswap::Placement::Inline));
    assert_eq!(load(&output).entry("k"), load(&input).entry("k"));

    let input = link(".long 0xb9800641\n.quad k");
    let Err(Error::Unfixable(sites)) = hotswap::rewrite(&input, &Options::new()) else {
        panic!("it was patched")
    };
    assert!(sites[0].reason().contains("relocation"));
}

#[test]
fn a_relocated_instruction_does_not_become_a_trap_that_the_loader_overwrites() {
    // A tensor load whose descriptor groups overlap, which cannot be fixed.
    let source = "KERNEL k\n.long 0xd0710001\n.quad k\ns_endpgm\nEND_KERNEL k";
    let input = linked_with(&["-shared", "-z", "notext"], source);
    let result = hotswap::rewrite(&input, &Options::new().on_failure(hotswap::OnFailure::Trap));
    let Err(Error::Unfixable(sites)) = result else { panic!("{result:?}") };
    assert!(sites.iter().any(|site| site.rule() == "tensor-load-mask"));
}
