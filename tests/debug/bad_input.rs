//! Debug data that is damaged, hostile or unknown never stops a rewrite, and never goes in silence.

use crate::dump::{self, dwarfdump};
use crate::inputs::{PROGRAM, assemble, assembled, compile, debug_sections, link};
use crate::inputs::{section, section_range};
use crate::judge::{assert_same_facts, assert_same_source};
use crate::origins::Origins;
use crate::support::llvm::disassemble;
use crate::support::loader::load;
use crate::support::section_header;
use crate::{SITE, losses, rewritten};
use goblin::elf::section_header::SHF_COMPRESSED;
use hotswap::{Options, Placement};

fn kernel() -> String {
    format!("KERNEL k\n.Lk: {SITE}\ns_endpgm\n.Lend:\nEND_KERNEL k\n")
}

/// The output, which must come with one warning about debug data, that has these words.
fn losing(input: &[u8], words: &str) -> Vec<u8> {
    let (output, report) = rewritten(input, &Options::new());
    assert!(matches!(losses(&report)[..], [loss] if loss.contains(words)), "{:?}", losses(&report));
    assert!(output.len() < input.len() + (1 << 16));
    output
}

#[test]
fn no_damaged_byte_stops_the_rewrite_or_changes_the_code() {
    let frames = format!(
        ".cfi_sections .eh_frame\n{}",
        kernel()
            .replace(".Lk:", ".cfi_startproc\n.cfi_undefined 3\n")
            .replace(".Lend:", ".cfi_endproc")
    );
    let mut damaged_count = 0;
    for input in [
        link(&[compile(PROGRAM, "-O2 -gdwarf-4")], ""),
        link(&[compile(PROGRAM, "-O2 -gdwarf-5")], ""),
        link(&[assemble(&frames, "-g")], "--eh-frame-hdr"),
        link(&[assemble(&kernel(), "-g")], "--compress-debug-sections=zlib"),
        link(&[assemble(&kernel(), "-g")], "--compress-debug-sections=zstd"),
    ] {
        let code = |file: &[u8]| {
            let elf = goblin::elf::Elf::parse(file).unwrap();
            let code = elf.section_headers.iter().filter(|section| section.is_executable());
            code.flat_map(|section| file[section.file_range().unwrap()].to_vec())
                .collect::<Vec<_>>()
        };
        let expected = code(&rewritten(&input, &Options::new()).0);
        let is_read = |(name, _): &(String, _)| !name.contains("_str");
        let offsets =
            debug_sections(&input).into_iter().filter(is_read).flat_map(|(_, range)| range);
        let values = |old: u8| [0xff, 0, old ^ 0x80, old.wrapping_add(1)];
        for (offset, value) in offsets.flat_map(|at| values(input[at]).map(|value| (at, value))) {
            let mut damaged = input.clone();
            damaged[offset] = value;
            let output = hotswap::rewrite(&damaged, &Options::new());
            let output = output.unwrap_or_else(|error| panic!("byte {offset:#x}: {error}"));
            assert!(code(output.bytes()) == expected, "byte {offset:#x}");
            damaged_count += usize::from(!losses(&output.report().objects()[0]).is_empty());
        }
    }
    assert!(damaged_count > 100);
}

#[test]
fn damage_to_one_section_costs_only_what_depends_on_it() {
    let input = link(&[compile(PROGRAM, "-O2 -g")], "");
    let (_, report) = rewritten(&input, &Options::new());
    let damaged = |name| {
        let mut file = input.clone();
        file[section_range(&input, name)].fill(0xf1);
        file
    };

    let output = losing(&damaged(".debug_info"), "functions and variables");
    let origins = Origins::find(&input, &output, &report);
    for name in [".debug_info", ".debug_addr", ".debug_loclists", ".debug_rnglists"] {
        assert!(section(&output, name).is_empty(), "{name}");
    }
    assert!(dump::line_rows(&output).len() > dump::line_rows(&input).len());
    assert_same_facts(&dump::frames(&input), &dump::frames(&output), &origins);

    let output = losing(&damaged(".debug_frame"), "unwind rules");
    assert!(section(&output, ".debug_frame").is_empty());
    assert_same_source(&input, &output, &origins);

    let (output, report) = rewritten(&damaged(".debug_line"), &Options::new());
    assert!(losses(&report)[0].contains("source lines") && dump::line_rows(&output).is_empty());
    assert!(!dwarfdump(&output, "--debug-info").contains("DW_AT_stmt_list"));
    assert_same_facts(&dump::entries(&input).facts, &dump::entries(&output).facts, &origins);
}

#[test]
fn a_compressed_section_cannot_claim_any_size() {
    let input = link(&[compile(PROGRAM, "-O2 -g")], "--compress-debug-sections=zlib");
    let at = section_range(&input, ".debug_info").start + 8;
    let size = u64::from_le_bytes(*input[at..].first_chunk().unwrap());
    for (claim, words) in
        [(u64::MAX, "size"), (1 << 30, "size"), (size + 1, "damaged"), (size - 1, "damaged")]
    {
        let mut file = input.clone();
        file[at..at + 8].copy_from_slice(&claim.to_le_bytes());
        assert!(section(&losing(&file, words), ".debug_info").is_empty());
    }
}

/// A DWARF 4 unit with one abbreviation for the children of its root.
fn unit(child: &str, children: &str) -> String {
    format!(
        ".section .debug_abbrev\n.byte 1, 0x11, 1, 0, 0, 2\n{child}\n.byte 0, 0, 0
         .section .debug_info\n.long 2f - 1f\n1: .short 4\n.long 0\n.byte 8, 1\n{children}\n.byte 0\n2:\n"
    )
}

/// Each list is the end of the one before.
fn overlapping_lists(count: usize) -> String {
    let blocks =
        format!(".set .Lat, 0\n.rept {count}\n.byte 2\n.long .Lat\n.set .Lat, .Lat + 16\n.endr");
    unit(".byte 0x0b, 0, 0x55, 0x17", &blocks)
        + &format!(".section .debug_ranges\n.rept {count}\n.quad .Lk, .Lend\n.endr\n.quad 0, 0\n")
}

#[test]
fn data_that_multiplies_the_work_is_dropped() {
    let attributes_without_bytes =
        unit(".byte 0x34, 0\n.fill 50000, 2, 0x193f", ".fill 200000, 1, 2");
    for debug_data in [overlapping_lists(20000), attributes_without_bytes] {
        let output = losing(&assembled(&(kernel() + &debug_data), ""), "out of all proportion");
        assert!(section(&output, ".debug_info").is_empty());
    }
}

#[test]
fn a_size_that_is_only_claimed_buys_no_work() {
    let index = ".section .debug_pubnames\n.long 1, 0\n.quad 0, 1";
    let mut input = assembled(&(kernel() + &overlapping_lists(600) + index), "");
    let (at, claim) = (section_range(&input, ".debug_pubnames").start, 32 * input.len() as u64);
    input[at + 8..at + 16].copy_from_slice(&claim.to_le_bytes());
    let flags = section_header(&input, ".debug_pubnames").1 + 8;
    input[flags..flags + 4].copy_from_slice(&SHF_COMPRESSED.to_le_bytes());
    losing(&input, "out of all proportion");
}

/// A DWARF 4 line table with no files.
fn line_table(program: &str) -> String {
    format!(
        ".section .debug_line
         .long 3f - 1f\n1: .short 4\n.long 2f - 4f
         4: .byte 1, 1, 1, -5, 14, 10, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0
         2: {program}\n3:"
    )
}

/// DWARF lets addresses only rise in a sequence. The address -1 marks one that was discarded.
#[test]
fn a_sequence_that_goes_back_is_damage_and_a_discarded_one_is_not() {
    let sequence = |addresses: [&str; 2]| {
        let rows = addresses.map(|address| format!(".byte 0, 9, 2\n.quad {address}\n.byte 1\n"));
        rows.concat() + ".byte 2, 4, 0, 1, 1\n"
    };
    let object = |program: String| assembled(&(kernel() + &line_table(&program)), "");
    for addresses in [[".Lk + 8", ".Lk"], [".Lk", "-1"]] {
        let output = losing(&object(sequence(addresses)), "source lines");
        assert!(dump::line_rows(&output).is_empty());
    }
    let input = object(sequence(["-1", "-1"]) + &sequence([".Lk", ".Lk + 8"]));
    let (output, report) = rewritten(&input, &Options::new().placement(Placement::Inline));
    assert!(losses(&report).is_empty());
    let (rows, start) = (dump::line_rows(&output), load(&output).address("k"));
    assert_eq!((rows.len(), rows[0].range.start), (dump::line_rows(&input).len(), start));
}

#[test]
fn overlapping_sequences_and_frames_are_dropped() {
    let sites =
        format!("KERNEL k\n.Lk:\n.rept 3000\n{SITE}\n.endr\ns_endpgm\n.Lend:\nEND_KERNEL k\n");
    let sequences = line_table(
        ".rept 20000\n.byte 0, 9, 2\n.quad .Lk\n.byte 1, 9\n.short .Lend - .Lk\n.byte 0, 1, 1\n.endr",
    );
    let frames = ".section .debug_frame
        .long 12, -1\n.byte 4, 0, 8, 0, 4, 4, 16, 0
        .rept 20000\n.long 20, 0\n.quad .Lk, .Lend - .Lk\n.endr";
    for debug_data in [&sequences, frames] {
        let input = assembled(&format!("{sites}{debug_data}"), "");
        let (output, report) = rewritten(&input, &Options::new());
        assert!(matches!(losses(&report)[..], [loss] if loss.contains("out of all proportion")));
        assert!(output.len() < 2 * input.len());
    }
}

#[test]
fn nesting_has_no_limit() {
    let blocks = ".rept 100000\n.byte 2\n.quad .Lk\n.long .Lend - .Lk\n.endr\n.zero 100000";
    let input = assembled(&(kernel() + &unit(".byte 0x0b, 1, 0x11, 1, 0x12, 6", blocks)), "");
    let (output, report) = rewritten(&input, &Options::new().placement(Placement::Inline));
    assert!(losses(&report).is_empty());
    let start = load(&output).address("k").to_le_bytes();
    let blocks = section(&output, ".debug_info")[12..].chunks(13);
    assert_eq!(blocks.filter(|block| block[1..].starts_with(&start)).count(), 100_000);
}

#[test]
fn an_unknown_frame_instruction_costs_only_a_frame_that_has_to_follow() {
    let function = |name: &str, code: &str, rule: &str| {
        format!(
            "KERNEL {name}\n.cfi_startproc\n{rule}\n{code}\ns_endpgm\n.cfi_endproc\nEND_KERNEL {name}\n"
        )
    };
    let unknown = ".cfi_escape 0x3e, 0x07, 0x21";
    let source = [
        function("lost", SITE, unknown),
        function("untouched", "", &unknown.replace("0x21", "0x22")),
        function("known", SITE, ".cfi_undefined 0x23"),
    ];
    let input = assembled(&format!(".cfi_sections .debug_frame\n{}", source.concat()), "");
    let output = losing(&input, "unknown instruction");
    let frames = section(&output, ".debug_frame");
    let count = |rule| frames.windows(2).filter(|bytes| *bytes == [0x07, rule]).count();
    assert_eq!([0x21, 0x22, 0x23].map(count), [0, 1, 1]);
}

#[test]
fn what_has_old_addresses_and_cannot_be_converted_is_dropped() {
    for (name, words) in
        [(".gdb_index", "GDB"), (".gnu_debuglink", "separate"), (".zdebug_line", "zdebug")]
    {
        let input = assembled(&format!("{}.section {name}\n.ascii \"misleading\"", kernel()), "");
        assert!(!losing(&input, words).windows(10).any(|bytes| bytes == b"misleading"), "{name}");
    }
    // `DW_AT_GNU_locviews` pairs views with the entries of a list, and those change.
    let views = unit(".byte 0x34, 0, 0xb7, 0x42, 0x17", ".byte 2\n.long 0");
    let input = assembled(&(kernel() + &views), "");
    let has_views = |file: &[u8]| dwarfdump(file, "--debug-info").contains("GNU_locviews");
    assert!(has_views(&input) && !has_views(&losing(&input, "an attribute")));
}

#[test]
fn code_is_never_taken_for_debug_data() {
    let source =
        format!(".section .gdb_index, \"ax\"\n.globl f\n.type f, @function\nf: {SITE}\ns_endpgm");
    let (output, report) = rewritten(&assembled(&source, ""), &Options::new());
    assert!(losses(&report).is_empty());
    assert!(disassemble(&output).iter().any(|(_, text)| text == "s_endpgm"));
}
