//! What compilers emit.

use crate::dump::{self, dwarfdump};
use crate::inputs::{CALLS, PROGRAM, assemble, compile, compiled, link, optimised_together};
use crate::inputs::{debug_sections, section};
use crate::judge::{assert_follows, assert_follows_everywhere, assert_same_facts};
use crate::origins::Origins;
use crate::support::fixture;
use crate::{SITE, losses, rewritten};
use hotswap::{Options, Placement};

fn assert_has(file: &[u8], option: &str, texts: &[&str]) {
    let dump = dwarfdump(file, option);
    texts.iter().for_each(|text| assert!(dump.contains(text), "the input has no {text}"));
}

#[test]
fn unoptimised_code_keeps_its_lines_scopes_and_labels() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let input = compiled(PROGRAM, &format!("-O0 {version}"));
        assert_has(&input, "--debug-info", &["inlined_subroutine", "lexical_block", "TAG_label"]);
        assert_follows_everywhere(&input);
    }
}

#[test]
fn optimised_code_keeps_its_inlined_calls_variables_and_call_sites() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let input = compiled(PROGRAM, &format!("-O2 {version}"));
        assert_has(&input, "--debug-info", &["inlined_subroutine", "call_site", "): DW_OP_"]);
        for judged in assert_follows_everywhere(&input) {
            assert_eq!(dump::gnu_complaints(&judged.output), dump::gnu_complaints(&input));
        }
    }
}

#[test]
fn functions_that_are_called_through_pointers_follow() {
    assert_follows_everywhere(&compiled(CALLS, "-O2 -g"));
}

#[test]
fn triton_kernels_keep_their_lines_and_frames() {
    for name in ["gemm_fp8", "gemm_fp8_banks", "gemm_fp8_inlined"] {
        let input = fixture(name);
        assert_has(&input, "--all", &["triton_kernels.py", "DW_OP_LLVM_form_aspace_address"]);
        assert_follows_everywhere(&input);
    }
    assert_has(&fixture("gemm_fp8_inlined"), "--debug-info", &["inlined_subroutine"]);
}

#[test]
fn a_loop_that_outgrows_a_branch_keeps_its_debug_data() {
    let input = compiled(PROGRAM, "-O2 -g -DREPEAT=\"8400\"");
    let origins = assert_follows(&input, &Options::new()).origins;
    assert!(origins.hops > 0 && origins.jumps_over > 0);
}

#[test]
fn earlier_versions_and_bare_line_tables_follow() {
    let options = Options::new().placement(Placement::Trampoline);
    for format in ["-gdwarf-2", "-gdwarf-3", "-gline-tables-only", "-g -ffunction-sections"] {
        assert_follows(&compiled(PROGRAM, &format!("-O2 {format}")), &options);
    }
}

#[test]
fn compressed_sections_follow() {
    let object = [compile(PROGRAM, "-O2 -g")];
    let plain = link(&object, "");
    for method in ["zlib", "zstd"] {
        let input = link(&object, &format!("--compress-debug-sections={method}"));
        assert!(section(&input, ".debug_info").len() < section(&plain, ".debug_info").len());
        assert_follows(&input, &Options::new());
    }
}

/// Several units of different versions, so that every table after the first changes its offset.
#[test]
fn indices_macros_and_type_units_stay_valid() {
    let extras = "-O2 -mllvm -generate-arange-section -mllvm -generate-type-units";
    let assembly = format!(
        "FUNCTION by_hand\n{SITE}\ns_nop 0\ns_nop 0\ns_set_pc_i64 s[30:31]\nEND_FUNCTION by_hand"
    );
    for (first, second, extra_sections) in [
        ("-gdwarf-4", "-gdwarf-5", [".debug_names", ".debug_macro"]),
        ("-gdwarf-5", "-gdwarf-4", [".debug_types", ".debug_pubnames"]),
    ] {
        let objects = [
            compile(PROGRAM, &format!("{first} {extras}")),
            assemble(&assembly, "-g --dwarf-version=4"),
            compile(CALLS, &format!("{second} {extras} -gpubnames -fdebug-macro")),
        ];
        let input = link(&objects, "--emit-relocs");
        for name in extra_sections {
            assert!(!section(&input, name).is_empty());
        }
        let output = assert_follows(&input, &Options::new()).output;
        let line_tables_of = |file: &[u8], option, label| -> Vec<usize> {
            let tables = dwarfdump(file, "--debug-line");
            let tables: Vec<_> =
                tables.lines().filter(|line| line.starts_with("debug_line[")).collect();
            let dump = dwarfdump(file, option);
            let offsets = dump.split(label).skip(1).map(|rest| &rest[..10]);
            offsets.map(|at| tables.iter().position(|table| table.contains(at)).unwrap()).collect()
        };
        for (option, label) in [
            ("--debug-info", "DW_AT_stmt_list\t("),
            ("--debug-types", "DW_AT_stmt_list\t("),
            ("--debug-macro", "debug_line_offset = "),
        ] {
            assert_eq!(
                line_tables_of(&output, option, label),
                line_tables_of(&input, option, label)
            );
        }
    }
}

/// Each unit's indices count on from those of the unit before.
#[test]
fn units_that_share_their_tables_of_lists_still_share_them() {
    let input = optimised_together(80);
    let output = assert_follows(&input, &Options::new()).output;
    for option in ["--debug-rnglists", "--debug-loclists"] {
        let tables = |file| dwarfdump(file, option).matches("offset_entry_count").count();
        assert_eq!((tables(&input), tables(&output)), (1, 1), "{option}");
    }
}

#[test]
fn functions_that_the_linker_discarded_stay_out_of_the_way() {
    let unused = compile(CALLS, "-O2 -g -ffunction-sections");
    let used = compile(PROGRAM, "-O2 -g -ffunction-sections");
    let script = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&script, "{ global: looping*; straight*; clean*; local: *; };").unwrap();
    let options = format!("--gc-sections --version-script={}", script.path().display());
    let input = link(&[unused, used], &options);
    assert_has(&input, "--debug-frame", &["pc=00000000..."]);
    assert_follows(&input, &Options::new());
}

#[test]
fn patches_in_place_leave_the_debug_sections_untouched() {
    let code = "s_clause 1\nglobal_load_b32 v0, v[2:3], off\nglobal_load_b32 v1, v[2:3], off";
    let object = [assemble(&format!("KERNEL k\n{code}\ns_endpgm\nEND_KERNEL k"), "-g")];
    let input = link(&object, "--compress-debug-sections=zlib");
    let (output, report) = rewritten(&input, &Options::new());
    assert!(report.is_changed() && losses(&report).is_empty());
    assert!(debug_sections(&input).len() > 3);
    assert_eq!(debug_sections(&output), debug_sections(&input));
    for (name, range) in debug_sections(&input) {
        assert_eq!(output[range.clone()], input[range], "{name}");
    }
}

/// Its offsets have 8 bytes, and clang gives `DW_AT_high_pc` only 4.
#[test]
fn dwarf64_follows_until_a_scope_needs_a_second_range() {
    let source = format!("KERNEL k\n{SITE}\ns_endpgm\nEND_KERNEL k");
    assert_follows_everywhere(&link(&[assemble(&source, "-g --dwarf64")], ""));

    let input = compiled(PROGRAM, "-O2 -gdwarf-5 -Xclang -gdwarf64");
    let (output, report) = rewritten(&input, &Options::new());
    assert!(matches!(losses(&report)[..], [loss] if loss.contains("DW_AT_high_pc")));
    assert!(section(&output, ".debug_info").is_empty());
    assert!(dump::complaints(&output).iter().all(|line| line.contains("Section is empty")));
    let origins = Origins::find(&input, &output, &report);
    assert_same_facts(&dump::frames(&input), &dump::frames(&output), &origins);
}

#[test]
fn the_link_to_a_split_file_is_dropped() {
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let split = "-Xclang -split-dwarf-file -Xclang program.dwo";
        let input = compiled(PROGRAM, &format!("-O2 {version} {split}"));
        let (output, report) = rewritten(&input, &Options::new());
        assert!(losses(&report).iter().any(|loss| loss.contains(".dwo")));
        let names_it = |file| {
            dwarfdump(file, "--debug-abbrev").split(".dwo").next().unwrap().contains("dwo_name")
        };
        assert!(names_it(&input) && !names_it(&output));
        let origins = Origins::find(&input, &output, &report);
        assert_eq!(
            dump::symbolize(&output, "none", origins.old.keys().copied()),
            dump::symbolize(&input, "none", origins.old.values().copied())
        );
    }
}

#[test]
fn less_usual_options_of_the_compiler_and_the_linker_are_followed() {
    for (compiler, linker) in [
        ("-O2 -g -glldb", ""),
        ("-O2 -g -fdebug-info-for-profiling -gembed-source", ""),
        ("-O2 -gdwarf-4 -fdebug-ranges-base-address -ffunction-sections", ""),
        ("-O0 -gdwarf-2", ""),
        ("-O2 -g -ffunction-sections", "--icf=all"),
    ] {
        assert_follows_everywhere(&link(&[compile(PROGRAM, compiler)], linker));
    }
}
