//! Assembly, where the test decides what the debug data says.

use crate::dump::{self, dwarfdump};
use crate::inputs::{assemble, assembled, debug_sections, link, section};
use crate::judge::{assert_follows, assert_follows_everywhere};
use crate::support::llvm::disassemble;
use crate::support::loader::load;
use crate::{PLACEMENTS, SITE, losses, rewritten};
use goblin::elf::{Elf, program_header};
use hotswap::{Options, Placement, VerifyOptions};

const RETURN: &str = "s_set_pc_i64 s[30:31]";

/// A function with data in it stays where it is. With data after it too, its trampolines lie apart.
const DATA: &str = "s_branch 9f\n.type word,@object\nword: .long 1\n.size word, 4\n9:";
const MORE_DATA: &str = ".text\n.type last,@object\nlast: .long 1\n.size last, 4";

/// Frames whose rules change around each site, with AMD's instruction and expression.
fn with_frames(sections: &str) -> String {
    let body = format!(
        ".cfi_startproc
         .cfi_llvm_def_aspace_cfa 64, 0, 6
         s_nop 1
         .cfi_escape 0x10, 0x11, 0x04, 0x30, 0x36, 0xe9, 0x02
         {SITE}
         .cfi_remember_state
         .cfi_offset 2560, 8
         .fill 70, 4, 0xbf800001
         .cfi_undefined 2561
         1: {SITE}
         .cfi_restore_state
         s_cbranch_scc1 1b
         .cfi_def_cfa_offset 32
         {SITE}
         .cfi_register 16, 62"
    );
    format!(
        ".cfi_sections {sections}
         FUNCTION f\n{body}\n{RETURN}\n.cfi_endproc\nEND_FUNCTION f
         FUNCTION clean\n.cfi_startproc\ns_nop 1\n.cfi_undefined 7\n{RETURN}\n.cfi_endproc\nEND_FUNCTION clean
         KERNEL k\n{body}\ns_endpgm\n.cfi_endproc\nEND_KERNEL k"
    )
}

#[test]
fn unwind_rules_follow_in_both_sections() {
    let input = assembled(&with_frames(".debug_frame, .eh_frame"), "");
    let facts = dump::frames(&input);
    for text in [".eh_frame", ".debug_frame", "in addrspace6", "DW_OP_LLVM_form_aspace_address"] {
        assert!(facts.iter().any(|fact| fact.text.contains(text)), "{text}");
    }
    assert_follows_everywhere(&input);
}

#[test]
fn the_index_of_a_loaded_eh_frame_is_rebuilt() {
    let input = link(&[assemble(&with_frames(".eh_frame"), "")], "--eh-frame-hdr");
    for judged in assert_follows_everywhere(&input) {
        let (elf, image) = (Elf::parse(&judged.output).unwrap(), load(&judged.output));
        let is_index =
            |p: &&program_header::ProgramHeader| p.p_type == program_header::PT_GNU_EH_FRAME;
        let index = elf.program_headers.iter().find(is_index).unwrap();
        assert_eq!(&judged.output[index.file_range()], section(&judged.output, ".eh_frame_hdr"));

        let verification = hotswap::verify(&input, &judged.output, &VerifyOptions::new()).unwrap();
        assert!(verification.passed());

        // Search it as an unwinder does, in memory.
        let at = index.p_vaddr;
        let pointer = |base: u64, at| base.wrapping_add_signed((image.u32_at(at) as i32).into());
        assert_eq!(image.u32_at(at).to_le_bytes(), [1, 0x1b, 3, 0x3b]);
        let frames = section(&judged.output, ".eh_frame");
        assert!(image.memory[pointer(at + 4, at + 4) as usize..].starts_with(frames));
        let starts = (0..u64::from(image.u32_at(at + 8))).map(|row| {
            let (start, fde) = (pointer(at, at + 12 + 8 * row), pointer(at, at + 16 + 8 * row));
            assert_eq!(pointer(fde + 8, fde + 8), start);
            start
        });
        let fdes = dump::frames(&judged.output).into_iter().filter(|f| f.text.ends_with("an FDE"));
        let mut expected: Vec<_> = fdes.map(|fde| fde.range.start).collect();
        expected.sort_unstable();
        assert_eq!(starts.collect::<Vec<_>>(), expected);
    }
}

/// Two jumps that share hops, one that has its own, and a call, all too long once the sites grow.
#[test]
fn islands_have_the_lines_and_rules_of_the_code_that_they_serve() {
    let block = format!("{SITE}\n{}", "v_fma_f32 v4, v4, v5, 1.1\n".repeat(2));
    let blocks: String =
        (0..3900).map(|n| format!("{block}.cfi_def_cfa_offset {}\n", n / 500)).collect();
    let source = format!(
        ".cfi_sections .debug_frame
         KERNEL k
         .cfi_startproc
         .cfi_def_cfa 64, 0
         s_cbranch_scc0 .Lend
         s_cbranch_vccz .Lend
         s_call_i64 s[30:31], .Lcallee
         .Lloop: {blocks}
         s_cbranch_scc1 .Lloop
         .cfi_def_cfa_offset 100
         .Lend: s_endpgm
         .Lcallee: {RETURN}
         .cfi_endproc
         END_KERNEL k
         .bss\n.zero 0x40000"
    );
    let input = assembled(&source, "-g");
    for placement in [Placement::Inline, Placement::Trampoline] {
        let origins = assert_follows(&input, &Options::new().placement(placement)).origins;
        assert!(origins.jumps_over > 0 && origins.hops >= 3, "{placement:?}");
    }
}

/// Here the instructions themselves tell their line, so nothing is taken from the report.
#[test]
fn each_instruction_has_the_line_that_it_names() {
    let lines = |first: u32| -> String {
        let pair = |line| {
            format!(
                ".loc 1 {line}\nv_mov_b32 v9, {line}\n.loc 1 {}\nds_load_2addr_b32 v[0:1], v{} offset1:5\n",
                line + 1,
                line + 1
            )
        };
        (first..first + 8).step_by(2).map(pair).collect()
    };
    let source = format!(
        "KERNEL a\n{}s_endpgm\nEND_KERNEL a\nKERNEL b\n1:\n{}s_cbranch_scc1 1b\ns_endpgm\nEND_KERNEL b",
        lines(10),
        lines(30)
    );
    let input = assembled(&format!(".file 1 \"k.s\"\n{source}"), "");
    assert!(debug_sections(&input).iter().all(|(name, _)| name.contains("line")));
    for placement in PLACEMENTS {
        let (output, report) = rewritten(&input, &Options::new().placement(placement));
        assert!(losses(&report).is_empty());
        let (rows, mut checked) = (dump::line_rows(&output), 0);
        for (address, text) in disassemble(&output) {
            let operand = text.split(", ").nth(1).unwrap_or_default().split(' ').next().unwrap();
            if text.starts_with("v_mov") || text.starts_with("ds_load") {
                let lines: Vec<_> =
                    rows.iter().filter(|row| row.range.contains(&address)).collect();
                assert!(
                    matches!(lines[..], [row] if row.line.to_string() == operand.trim_start_matches('v')),
                    "{text}"
                );
                checked += 1;
            }
        }
        assert_eq!(checked, 8 * 3);
        // A breakpoint stops once on each line.
        let statements = rows.iter().filter(|row| row.is_statement).map(|row| row.line);
        let mut statements: Vec<_> = statements.collect();
        statements.sort_unstable();
        assert_eq!(statements, (10..18).chain(30..38).collect::<Vec<_>>());
    }
}

#[test]
fn a_line_table_without_rows_survives() {
    let source = format!(".file 0 \"folder\" \"k.s\"\nKERNEL k\n{SITE}\ns_endpgm\nEND_KERNEL k");
    let input = assembled(&source, "--dwarf-version=5");
    let (output, report) = rewritten(&input, &Options::new());
    assert!(losses(&report).is_empty() && report.sites()[0].source().is_none());
    assert!(dwarfdump(&input, "--debug-line").contains("k.s"));
    assert_eq!(dwarfdump(&output, "--debug-line"), dwarfdump(&input, "--debug-line"));
}

/// The pool is out of reach, so the trampolines lie in padding that the line table covered, right
/// before and behind their function.
#[test]
fn trampolines_in_padding_take_it_over() {
    let source = format!(
        "KERNEL a\ns_endpgm\nEND_KERNEL a
         KERNEL b\n{}\ns_endpgm\nEND_KERNEL b
         KERNEL c\n{SITE}\ns_endpgm\nEND_KERNEL c
         KERNEL d\ns_endpgm\nEND_KERNEL d
         .bss\n.zero 0x40000",
        [SITE; 14].join("\n")
    );
    let input = assembled(&source, "-g");
    let output = assert_follows(&input, &Options::new().placement(Placement::Trampoline)).output;
    assert_eq!(load(&output).memory.len(), load(&input).memory.len());
}

#[test]
fn a_second_entry_and_a_replacement_of_two_instructions_follow() {
    let source = format!(
        "KERNEL k
         {SITE}
         s_branch .Lloaded
         .p2align 8
         .Lloaded: v_mov_b32 v4, 0
         v_nop
         s_setreg_b32 hwreg(HW_REG_WAVE_MODE), s2
         {SITE}
         s_endpgm
         END_KERNEL k, preload=1"
    );
    let input = assembled(&source, "-g");
    for placement in PLACEMENTS {
        assert_follows(&input, &Options::new().placement(placement));
    }
}

/// LLVM gives one entry of `.debug_addr` to the end of a call and to the scope that starts there.
/// The calls lie around 32 KiB, so that an island comes behind one.
#[test]
fn a_return_address_and_a_scope_can_share_an_address() {
    const CALLS: usize = 60;
    let each = |text: &dyn Fn(usize) -> String| (0..CALLS).map(text).collect::<String>();
    let calls = each(&|n| format!("s_swap_pc_i64 s[30:31], s[4:5]\n.La{n}:\n"));
    let source = format!(
        "KERNEL k\n.Lk: {SITE}\n.fill 8160, 4, 0xbf800001\n{calls}.fill 33000, 4, 0xbf800001\ns_endpgm\n.Lend:\nEND_KERNEL k\n.bss\n.zero 0x40000
         .section .debug_abbrev
         .byte 1, 0x11, 1, 0x73, 0x17, 0x11, 0x1b, 0x12, 6, 0, 0
         .byte 4, 0x2e, 1, 0x7a, 0x19, 0x11, 0x1b, 0x12, 6, 0, 0
         .byte 2, 0x48, 0, 0x7d, 0x1b, 0, 0
         .byte 3, 0x0b, 0, 0x11, 0x1b, 0x12, 6, 0, 0, 0
         .section .debug_info
         .long 2f - 1f
         1: .short 5\n.byte 1, 8\n.long 0\n.byte 1\n.long 8\n.byte 0\n.long .Lend - .Lk
         .byte 4, 0\n.long .Lend - .Lk
         {entries}.byte 0, 0\n2:
         .section .debug_addr
         .long 2f - 1f
         1: .short 5\n.byte 8, 0\n.quad .Lk\n{addresses}2:",
        entries =
            each(&|n| format!(".byte 3\n.uleb128 {0}\n.long 4\n.byte 2\n.uleb128 {0}\n", n + 1)),
        addresses = each(&|n| format!(".quad .La{n}\n")),
    );
    let options = Options::new().placement(Placement::Trampoline);
    let code = disassemble(&assert_follows(&assembled(&source, ""), &options).output);
    assert!(
        code.windows(2).any(|p| p[0].1.starts_with("s_swap") && p[1].1.starts_with("s_branch"))
    );
}

/// Two units name one list by one index, and count it from different bases. The table's other
/// index is never named.
#[test]
fn a_shared_list_counts_from_the_base_of_each_unit() {
    let unit = |base: &str| {
        format!(
            "KERNEL {base}\n.L{base}: {SITE}\ns_endpgm\nEND_KERNEL {base}
             .section .debug_info
             .long 2f - 1f
             1: .short 5\n.byte 1, 8\n.long 0\n.byte 1\n.quad .L{base}\n.long 12\n.byte 1\n2:
             .text\n"
        )
    };
    let tables = ".section .debug_abbrev
        .byte 1, 0x11, 0, 0x11, 1, 0x74, 0x17, 0x55, 0x23, 0, 0, 0
        .section .debug_rnglists
        .long 2f - 1f
        1: .short 5\n.byte 8, 0\n.long 2, 8, 9\n.byte 0, 4, 0, 12, 0\n2:";
    let input = assembled(&(unit("a") + &unit("b") + tables), "");
    assert_eq!(dump::entries(&input).facts.len(), 2);
    assert_follows(&input, &Options::new().placement(Placement::Trampoline));
}

/// Of two sections with one name, GNU `addr2line` reads the first.
#[test]
fn new_lists_go_into_an_empty_section_of_their_name() {
    let source =
        format!("KERNEL k\n{SITE}\n{DATA}\ns_endpgm\nEND_KERNEL k\n.section .debug_ranges");
    let input = link(&[assemble(&source, "-g --dwarf-version=4"), assemble(MORE_DATA, "")], "");
    assert!(section(&input, ".debug_ranges").is_empty());
    let output = assert_follows(&input, &Options::new().placement(Placement::Trampoline)).output;
    let sections = debug_sections(&output);
    assert_eq!(sections.iter().filter(|(name, _)| name == ".debug_ranges").count(), 1);
    assert!(!section(&output, ".debug_ranges").is_empty());
}

/// LLVM 22 cannot decode these, so they are looked for as bytes.
#[test]
fn unknown_vendor_expressions_are_kept_byte_for_byte() {
    const EXPRESSION: [u8; 9] = [0x90, 0x85, 0x80, 0x00, 0xe9, 0x7d, 0xed, 0xfe, 0x13];
    let bytes = EXPRESSION.map(|byte| byte.to_string()).join(", ");
    let source = format!(
        ".cfi_sections .debug_frame
         KERNEL k
         .Lk: .cfi_startproc
         .cfi_escape 0x0f, 9, {bytes}
         {SITE}
         {DATA}
         s_endpgm
         .Lend: .cfi_endproc
         END_KERNEL k
         {MORE_DATA}
         .section .debug_abbrev
         .byte 1, 0x11, 1, 0, 0
         .byte 2, 0x34, 0, 0x02, 0x17, 0x92, 0x7c, 0x17, 0x40, 0x18, 0, 0, 0
         .section .debug_info
         .long 2f - 1f
         1: .short 4\n.long 0\n.byte 8, 1, 2\n.long .Llist, .Llist\n.byte 9, {bytes}, 0\n2:
         .section .debug_loc
         .zero 16
         .Llist: .quad .Lk, .Lend\n.short 9\n.byte {bytes}\n.quad 0, 0"
    );
    let input = assembled(&source, "");
    let (output, report) = rewritten(&input, &Options::new().placement(Placement::Trampoline));
    assert!(losses(&report).is_empty());
    let count = |name| section(&output, name).windows(9).filter(|b| *b == EXPRESSION).count();
    // The kernel and its trampoline each have the location and the frame.
    assert_eq!([".debug_info", ".debug_loc", ".debug_frame"].map(count), [1, 2, 2]);
    let dump = crate::support::llvm::run_with_input(
        crate::support::llvm::command("llvm-dwarfdump").arg("-"),
        &output,
    );
    let trampoline = report.address_map().unwrap()[0].output();
    let range = format!("[{:#018x}, {:#018x})", trampoline.start, trampoline.end + 4);
    assert!(String::from_utf8_lossy(&dump.stdout).contains(&range));
}
