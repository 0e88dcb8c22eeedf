//! No wait of the standard preset is stricter than it has to be, and the verifier sees the need.

use crate::judge::{assert_passes, kernel, verify};
use crate::support::{FIXTURES, fixture};
use goblin::elf::Elf;
use hotswap::{Detail, Options};

/// The lowest bit and the highest value of `va_vdst` and `vm_vsrc`, which the verifier models.
const ALU_COUNTS: [(u16, u16); 2] = [(12, 15), (2, 7)];

/// Each way to weaken a wait's operand by one.
fn weaker(text: &str, operand: u16) -> Vec<u16> {
    if !text.starts_with("s_wait_alu") {
        return vec![operand + 1];
    }
    let counted = ALU_COUNTS.into_iter().filter(|(bit, most)| operand >> bit & most < *most);
    counted.map(|(bit, _)| operand + (1 << bit)).collect()
}

/// Returns how many weaker waits were tried.
#[track_caller]
fn assert_each_is_needed(original: &[u8]) -> usize {
    let output = hotswap::rewrite(original, &Options::new().detail(Detail::Code)).unwrap();
    assert_passes(original, output.bytes());
    let sections = Elf::parse(output.bytes()).unwrap().section_headers;
    let code = sections.iter().find(|it| it.is_executable()).unwrap();
    let mut tried = 0;
    for change in output.report().objects()[0].changes() {
        let is_new = |text: &String| change.before().instructions().all(|old| old.1 != *text);
        let code_after: Vec<_> = change.after().instructions().collect();
        for (index, (address, text)) in code_after.iter().enumerate() {
            let is_load =
                |at: usize| code_after.get(at).is_some_and(|it| it.1.starts_with("ds_load"));
            // AMD's compiler waits between two such loads, though no known hazard needs it.
            let is_between_halves = is_load(index.wrapping_sub(1)) && is_load(index + 1);
            if !text.starts_with("s_wait_") || !is_new(text) || is_between_halves {
                continue;
            }
            let at = (code.sh_offset + address - code.sh_addr) as usize;
            let operand = u16::from_le_bytes([output.bytes()[at], output.bytes()[at + 1]]);
            for operand in weaker(text, operand) {
                let mut weak = output.bytes().to_vec();
                weak[at..at + 2].copy_from_slice(&operand.to_le_bytes());
                let has_passed = verify(original, &weak).passed();
                assert!(!has_passed, "`{text}` at {address:#x} passes with {operand:#x}");
                tried += 1;
            }
        }
    }
    tried
}

/// Only under SCHED_MODE 2 does the model need a wait for a WMMA. So that is set in the place of the
/// write to MODE with which LLVM starts each kernel.
fn without_interlock(mut object: Vec<u8>) -> Vec<u8> {
    let [mode, sched_mode] =
        [[0xb980_0641_u32, 1], [0xb980_081a, 2]].map(|it| it.map(u32::to_le_bytes).concat());
    while let Some(at) = object.windows(8).position(|bytes| bytes == mode) {
        object[at..at + 8].copy_from_slice(&sched_mode);
    }
    object
}

#[test]
fn in_compiled_kernels() {
    let inputs = FIXTURES.map(|name| without_interlock(fixture(name)));
    let tried: usize = inputs.iter().map(|input| assert_each_is_needed(input)).sum();
    assert!(tried >= 4, "{tried}");
}

#[test]
fn loads_in_a_row_share_a_wait_if_it_costs_at_most_two_steps() {
    let wmma = |index: u32| {
        let (result, input) = (8 * index, 100 + 8 * index);
        format!(
            "v_wmma_f32_16x16x64_fp8_fp8 v[{result}:{}], v[{input}:{}], v[200:207], 0",
            result + 7,
            input + 7
        )
    };
    let multiply = (0..6).map(wmma).collect::<Vec<_>>().join(" / ");
    let load = |index: u32| format!("ds_load_b32 v{}, v250", 100 + 8 * index);
    let with = |rest: String| kernel(&format!("{NO_INTERLOCK} / {multiply} / {rest}"));
    // The loads need the counts 5 to 0.
    assert_eq!(assert_each_is_needed(&with((0..6).map(load).collect::<Vec<_>>().join(" / "))), 2);
    // A WMMA between them changes what a count means.
    assert_eq!(assert_each_is_needed(&with([load(0), wmma(7), load(1)].join(" / "))), 2);
}

const NO_INTERLOCK: &str = "s_setreg_imm32_b32 hwreg(26, 0, 2), 2";
const FIRST: &str = "v_wmma_f32_16x16x64_fp8_fp8 v[0:7], v[100:107], v[200:207], 0";
const OTHER: &str = "v_wmma_f32_16x16x64_fp8_fp8 v[8:15], v[108:115], v[200:207], v[8:15]";

#[test]
fn a_count_is_exact_however_many_wmmas_came_before() {
    for before in [1, 235, 238, 240, 500] {
        let [before, after] = [before, 3].map(|count| vec![OTHER; count].join(" / "));
        let body =
            format!("{NO_INTERLOCK} / {before} / {FIRST} / {after} / ds_load_b32 v100, v250");
        assert_eq!(assert_each_is_needed(&kernel(&body)), 1);
    }
}

/// On the path that skips all the later ones, every one of them is still the youngest.
#[test]
fn thousands_of_wmmas_may_each_be_skipped() {
    let skipped = vec![format!("s_cbranch_scc1 1f / {OTHER} / 1:"); 2000].join(" / ");
    let body = format!("{NO_INTERLOCK} / {FIRST} / {skipped} / ds_load_b32 v100, v250");
    assert_eq!(assert_each_is_needed(&kernel(&body)), 1);
}
