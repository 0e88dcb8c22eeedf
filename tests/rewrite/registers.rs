//! Kernels that have to declare more registers.

use crate::rewritten;
use crate::support::llvm::{code_object, disassemble};
use crate::support::loader::load;
use crate::support::{inspect, metadata};
use hotswap::Options;

const NEEDS_A_VGPR: &str = "ds_store_addtid_b32 v7";

fn counts(vgprs: u32, sgprs: u32, workgroup: u32) -> String {
    format!(".vgpr_count: {vgprs}, .sgpr_count: {sgprs}, .max_flat_workgroup_size: {workgroup}")
}

fn all_live(vgprs: u32, workgroup: u32) -> Vec<u8> {
    let note = metadata(&[("k", &counts(vgprs, 10, workgroup))]);
    code_object(&format!(
        "KERNEL k\n{NEEDS_A_VGPR}\nREAD_VGPRS 0, {}\ns_endpgm\nEND_KERNEL k, {vgprs}\n{note}",
        vgprs - 1
    ))
}

/// The values of one metadata key, as LLVM reads them through the section and through the segment.
fn declared(file: &[u8], key: &str) -> Vec<u32> {
    let notes = inspect("llvm-readelf", &["--notes"], file);
    let elf = goblin::elf::Elf::parse(file).unwrap();
    let descs = |notes: Option<goblin::elf::note::NoteIterator>| {
        notes.unwrap().map(|note| note.unwrap().desc.to_vec()).collect::<Vec<_>>()
    };
    assert_eq!(descs(elf.iter_note_headers(file)), descs(elf.iter_note_sections(file, None)));
    notes.lines().filter_map(|line| line.split_once(key)?.1.trim().parse().ok()).collect()
}

#[test]
fn the_rest_of_the_granule_costs_nothing() {
    let (output, report) = rewritten(&all_live(20, 1024), &Options::new());
    assert_eq!((load(&output).vgprs("k"), declared(&output, ".vgpr_count:")), (32, vec![21]));
    assert_eq!(
        (report.growth()[0].vgprs(), report.growth()[0].waves_per_simd()),
        ((20, 21), (16, 16))
    );
    assert!(report.warnings().iter().all(|it| it.function().is_none()));
}

#[test]
fn growth_that_costs_occupancy_is_reported() {
    let (output, report) = rewritten(&all_live(128, 512), &Options::new());
    assert_eq!((load(&output).vgprs("k"), declared(&output, ".vgpr_count:")), (144, vec![129]));
    assert_eq!((report.growth()[0].kernel(), report.growth()[0].waves_per_simd()), ("k", (8, 7)));
    assert!(report.warnings()[0].message().contains("7 waves fit on a SIMD instead of 8"));
}

#[test]
fn the_largest_workgroup_must_still_launch() {
    for (vgprs, workgroup) in [(128, 1024), (256, 512)] {
        let (output, _) = rewritten(&all_live(vgprs, workgroup), &Options::new());
        assert_eq!(
            (load(&output).vgprs("k"), declared(&output, ".vgpr_count:")),
            (vgprs, vec![vgprs])
        );
    }
}

/// `small` can launch as long as it does not make the call. Only v200 is dead at the site.
#[test]
fn a_kernel_that_only_seems_to_reach_a_large_function_must_still_launch() {
    let note = metadata(&[("large", &counts(208, 34, 128)), ("small", &counts(32, 34, 1024))]);
    let call = "s_cbranch_scc0 1f\ns_call_i64 s[30:31], f\n1: s_endpgm";
    let input = code_object(&format!(
        "KERNEL large\n{call}\nEND_KERNEL large, 208\nKERNEL small\n{call}\nEND_KERNEL small, 32\n\
         .type f,@function\nf: {NEEDS_A_VGPR}\nREAD_VGPRS 0, 199\nv_mov_b32 v200, 0\n\
         s_set_pc_i64 s[30:31]\n{note}"
    ));
    let (output, _) = rewritten(&input, &Options::new());
    // Eight waves on each SIMD share 1,024 registers.
    assert!(load(&output).vgprs("small") <= 128);
}

#[test]
fn a_count_that_needs_another_byte_moves_the_note() {
    for vgprs in [127, 255, 256] {
        let input = all_live(vgprs, 256);
        let (output, _) = rewritten(&input, &Options::new());
        assert_eq!(declared(&output, ".vgpr_count:"), [vgprs + 1]);
        let other_lines = |file| {
            inspect("llvm-readelf", &["--notes"], file)
                .lines()
                .filter(|line| line.contains(": ") && !line.contains("vgpr"))
                .collect::<String>()
        };
        assert_eq!(other_lines(&output), other_lines(&input));
    }
}

#[test]
fn a_dead_register_serves_when_all_are_declared() {
    let note = metadata(&[("k", &counts(1024, 106, 128))]);
    let input = code_object(&format!(
        "KERNEL k\n{NEEDS_A_VGPR}\nv_mov_b32 v200, 0\nREAD_VGPRS 0, 255\ns_endpgm\nEND_KERNEL k, 1024\n{note}"
    ));
    let (output, report) = rewritten(&input, &Options::new());
    assert!(
        disassemble(&output).iter().any(|(_, text)| text.starts_with("v_mbcnt_lo_u32_b32 v200,"))
    );
    assert!(report.growth().is_empty());
}

#[test]
fn a_shared_function_charges_every_kernel_that_reaches_it() {
    let address =
        |name| format!("s_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], {name}@rel64+4\n");
    let call = "s_swap_pc_i64 s[30:31], s[4:5]";
    let kernel = |name, body: String, vgprs| {
        format!("KERNEL {name}\n{body}\ns_endpgm\nEND_KERNEL {name}, {vgprs}\n")
    };
    let source = [
        format!(
            "FUNCTION shared\n{NEEDS_A_VGPR}\ntensor_load_to_lds s[8:11], s[12:19]\ns_set_pc_i64 s[30:31]\nEND_FUNCTION shared\n"
        ),
        format!("FUNCTION middle\n{}s_set_pc_i64 s[4:5]\nEND_FUNCTION middle\n", address("shared")),
        kernel("direct", address("middle") + call, 16),
        kernel("indirect", format!("s_load_b64 s[4:5], s[0:1]\n{call}"), 48),
        kernel("apart", String::new(), 16),
        ".data\n.quad shared\n".into(),
        metadata(&[
            ("direct", &counts(16, 34, 256)),
            ("indirect", &counts(48, 40, 256)),
            ("apart", &counts(16, 4, 256)),
        ]),
    ];
    let (output, _) = rewritten(&code_object(&source.concat()), &Options::new());
    // A callee in another object may read v0 to v31, so v32 is the first that is dead.
    assert_eq!(["direct", "indirect", "apart"].map(|name| load(&output).vgprs(name)), [48, 48, 16]);
    assert_eq!(declared(&output, ".vgpr_count:"), [33, 48, 16]);
    assert_eq!(declared(&output, ".sgpr_count:")[2], 4);
}

fn needy_function() -> String {
    format!("FUNCTION f\n{NEEDS_A_VGPR}\ns_set_pc_i64 s[30:31]\nEND_FUNCTION f\n")
}

#[test]
fn a_function_that_is_called_and_also_stored_charges_those_who_call_pointers() {
    let call = "s_swap_pc_i64 s[30:31], s[4:5]";
    let input = code_object(&format!(
        "{}KERNEL stores\ns_get_pc_i64 s[4:5]\ns_add_nc_u64 s[4:5], s[4:5], f@rel64+4\n{call}\nv_mov_b64 v[0:1], s[4:5]\ns_endpgm\nEND_KERNEL stores, 16\n\
         KERNEL loads\ns_load_b64 s[4:5], s[0:1]\n{call}\ns_endpgm\nEND_KERNEL loads, 32",
        needy_function()
    ));
    let image = load(&rewritten(&input, &Options::new()).0);
    assert_eq!([image.vgprs("stores"), image.vgprs("loads")], [48, 48]);
}

#[test]
fn a_function_that_no_kernel_reaches_is_fixed_too() {
    // Nothing in the object reads v0; with no kernel at all, the calling convention lends v32.
    for (kernel, borrowed) in [("KERNEL k\ns_endpgm\nEND_KERNEL k, 48", "v0"), ("", "v32")] {
        let input = code_object(&(needy_function() + kernel));
        let (output, _) = rewritten(&input, &Options::new());
        assert!(
            disassemble(&output)
                .iter()
                .any(|(_, text)| text.starts_with(&format!("v_mbcnt_lo_u32_b32 {borrowed},")))
        );
        assert!(
            hotswap::verify(&input, &output, &Default::default()).unwrap().findings().is_empty()
        );
    }
}

#[test]
fn a_kernel_of_size_zero_still_owns_its_code() {
    let input = code_object(&format!(
        "KERNEL k\nEND_KERNEL k, 16\n{NEEDS_A_VGPR}\nREAD_VGPRS 0, 15\ns_endpgm"
    ));
    let (output, report) = rewritten(&input, &Options::new());
    assert_eq!((load(&output).vgprs("k"), report.sites()[0].function()), (32, "k"));
}
