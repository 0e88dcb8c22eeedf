//! The fixtures: kernels as clang and Triton compile them.

use crate::support::llvm::{code_object, command, disassemble};
use crate::support::loader::load;
use crate::support::tracer::number;
use crate::support::{FIXTURES, fixture, inspect};
use crate::{PLACEMENTS, SITE, rewritten};
use hotswap::{Action, Options, VerifyOptions};
use std::process::Command;

fn count(file: &[u8], part: &str) -> usize {
    disassemble(file).iter().filter(|(_, text)| text.contains(part)).count()
}

#[test]
fn every_fixture_rewrites_in_every_placement() {
    for (name, placement) in
        FIXTURES.into_iter().flat_map(|name| PLACEMENTS.map(|placement| (name, placement)))
    {
        let (output, _) = rewritten(&fixture(name), &Options::new().placement(placement));
        for (_, text) in disassemble(&output) {
            let is_left = ["16x16x128", "2addr", "cluster_load", "s_clause", "isfirst", ".long"]
                .iter()
                .any(|part| text.contains(part));
            assert!(!is_left, "{name} {placement:?}: {text}");
        }
        inspect("llvm-readelf", &["--all"], &output);
    }
}

/// What a tool that changes a file in place makes of `object`.
fn changed_by(mut tool: Command, object: &[u8]) -> Vec<u8> {
    const MACHINE: std::ops::Range<usize> = 18..20;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, object).unwrap();
    assert!(tool.arg(file.path()).status().unwrap().success());
    let mut copy = std::fs::read(&file).unwrap();
    // A GNU strip that was built for the host alone clears the machine number.
    copy[MACHINE].copy_from_slice(&object[MACHINE]);
    copy
}

#[test]
fn an_output_survives_the_tools_that_its_input_survives() {
    let tools: [(&str, &[&str]); 4] = [
        ("llvm-strip", &[]),
        ("llvm-strip", &["--strip-debug"]),
        ("llvm-objcopy", &[]),
        ("strip", &["--input-target=elf64-little"]),
    ];
    for (name, (program, arguments)) in FIXTURES.into_iter().flat_map(|it| tools.map(|t| (it, t))) {
        let copy_of = |object: &[u8]| {
            let mut tool =
                if program == "strip" { Command::new(program) } else { command(program) };
            tool.args(arguments);
            changed_by(tool, object)
        };
        let input = fixture(name);
        for placement in PLACEMENTS {
            let copy = copy_of(&rewritten(&input, &Options::new().placement(placement)).0);
            load(&copy);
            let verdict = hotswap::verify(&copy_of(&input), &copy, &VerifyOptions::new()).unwrap();
            assert!(verdict.passed(), "{name} {arguments:?}: {}", verdict.findings()[0]);
        }
    }
}

#[test]
fn each_k128_wmma_of_a_gemm_becomes_two() {
    for name in ["gemm_fp8", "gemm_fp8_banks"] {
        let (input, k128) = (fixture(name), count(&fixture(name), "16x16x128"));
        let (output, report) = rewritten(&input, &Options::new());
        assert!(k128 >= 8);
        assert_eq!(count(&output, "16x16x64"), 2 * k128);
        let inline = report
            .sites()
            .iter()
            .filter(|site| site.rule() == "wmma-k128" && site.action() == Action::Inline);
        assert_eq!(inline.count(), k128);
    }
}

/// The first physical register of each VGPR operand, by LLVM's own tracking of the banks.
fn physical_operands(file: &[u8], part: &str) -> Vec<Vec<u64>> {
    let first = |operand: &str| Some(number(operand.rsplit_once("v[")?.1.split(':').next()?));
    let matching = disassemble(file).into_iter().filter(|(_, text)| text.contains(part));
    matching.map(|(_, text)| text.split(", ").filter_map(first).collect()).collect()
}

#[test]
fn halves_name_the_right_registers_in_all_banks() {
    let input = fixture("gemm_fp8_banks");
    let wholes = physical_operands(&input, "16x16x128");
    assert!(wholes.iter().flatten().any(|&first| first >= 512));
    let halves = wholes
        .iter()
        .flat_map(|whole| [whole.clone(), vec![whole[0], whole[1] + 8, whole[2] + 8, whole[0]]]);
    assert_eq!(
        physical_operands(&rewritten(&input, &Options::new()).0, "16x16x64"),
        halves.collect::<Vec<_>>()
    );
}

/// What each `s_get_pc_i64` and its addition point at: a function's name, or a data address.
fn pointees(file: &[u8]) -> Vec<String> {
    let (image, listing) = (load(file), disassemble(file));
    let describe = |address: u64| match image
        .symbols
        .iter()
        .find(|(name, place)| place.0 == address && !name.starts_with("__hotswap"))
    {
        Some((name, _)) => name.clone(),
        None => format!("{address:#x}"),
    };
    let past_veneer = |address: u64| {
        let branch = listing.iter().find(|it| it.0 == address && it.1.starts_with("s_branch "));
        let distance = branch.map(|_| 4 + 4 * i64::from(image.u32_at(address) as i16));
        address.wrapping_add_signed(distance.unwrap_or(0))
    };
    let describe = |address| describe(past_veneer(address));
    let sums = listing.windows(2).filter(|pair| pair[0].1.starts_with("s_get_pc_i64 s["));
    let mut found: Vec<_> = sums
        .map(|pair| describe(pair[1].0.wrapping_add(number(pair[1].1.rsplit(' ').next().unwrap()))))
        .collect();
    found.sort();
    let pointers = goblin::elf::Elf::parse(file)
        .unwrap()
        .dynrelas
        .iter()
        .map(|entry| describe(image.u64_at(entry.r_offset)))
        .collect();
    [found, pointers].concat()
}

#[test]
fn calls_pointers_vtables_and_data_stay_right() {
    let input = fixture("calls");
    let expected = pointees(&input);
    for wanted in ["weigh", "twice", "count", "Square4area", "weights", "total"] {
        assert!(
            expected.iter().any(|name| name.contains(wanted)),
            "the fixture does not refer to {wanted}"
        );
    }
    for placement in PLACEMENTS {
        let (output, _) = rewritten(&input, &Options::new().placement(placement));
        assert_eq!(pointees(&output), expected);
        let (before, after) = (load(&input), load(&output));
        assert_eq!(after.entry("calls"), after.address("calls"));
        assert_eq!(after.u32_at(after.address("weights") + 12), 7);
        assert_eq!(after.address("total"), before.address("total"));
    }
}

#[test]
fn the_thread_count_changes_nothing() {
    let kernel = |index| {
        format!(
            "KERNEL k{index}\n1:\n.rept {}\n{SITE}\ns_clause 0\n.endr\n{}s_endpgm\nEND_KERNEL k{index}\n",
            1 + index % 90 * 9,
            if index % 3 == 0 { "s_cbranch_scc0 1b\n" } else { "" }
        )
    };
    let input = code_object(&(0..300).map(kernel).collect::<String>());
    assert!(input.len() > 1 << 20, "too small to be worth threads");
    let (alone, report) = rewritten(&input, &Options::new().jobs(1));
    std::thread::scope(|scope| {
        for jobs in [0, 2, 5] {
            let (input, alone, report) = (&input, &alone, &report);
            scope.spawn(move || {
                let output = hotswap::rewrite(input, &Options::new().jobs(jobs)).unwrap();
                assert!(
                    output.bytes() == alone
                        && output.report().objects()[0].address_map() == report.address_map()
                );
            });
        }
    });
}
