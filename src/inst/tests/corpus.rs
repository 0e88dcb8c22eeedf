//! The decoder on shipped code, which stays outside git.

use super::against_llvm::compare_with_llvm;
use crate::inst::{Family, Inst, Op};
use goblin::elf::Elf;
use std::collections::HashSet;

/// The bits that LLVM insists on and hand-written kernels leave at zero.
fn strict_bits(inst: &Inst) -> u128 {
    let info = inst.info();
    let operands = inst.operands().fold(0, |mask, (operand, _)| mask | operand.bits.mask());
    let modifiers = info.modifiers.iter().flat_map(|modifier| modifier.bits.0);
    let owned = modifiers.fold(operands, |mask, run| mask | run.mask());
    if info.class.is_matrix() || info.family == Family::Vimage { !owned } else { 0 }
}

#[test]
#[ignore = "needs the downloaded corpus: `cargo xtask corpus` runs it"]
fn every_distinct_instruction_decodes_as_in_llvm() {
    let list = std::env::var_os("HOTSWAP_CORPUS").expect("HOTSWAP_CORPUS names the objects");
    let mut distinct = HashSet::new();
    for path in std::env::split_paths(&list) {
        let bytes = std::fs::read(&path).unwrap();
        for section in
            Elf::parse(&bytes).unwrap().section_headers.iter().filter(|s| s.is_executable())
        {
            let mut code = &bytes[section.file_range().unwrap()];
            while !code.is_empty() {
                let inst =
                    Inst::decode(code).unwrap_or_else(|| panic!("{path:?}: {:x?}", &code[..4]));
                assert_eq!(super::bytes_of(inst.words()), code[..inst.size() as usize]);
                distinct.insert(inst.with_usual_filler(strict_bits(&inst)).unwrap());
                code = &code[inst.size() as usize..];
            }
        }
    }
    let distinct: Vec<_> = distinct.into_iter().collect();
    // Shipped code counts as valid even where LLVM's assembler refuses its disassembler's text.
    let compare = |chunk| compare_with_llvm(chunk, |_, _| true);
    let agreed: HashSet<_> = std::thread::scope(|scope| {
        let halves = distinct
            .chunks(distinct.len().div_ceil(2))
            .map(|half| scope.spawn(move || compare(half)));
        halves.collect::<Vec<_>>().into_iter().flat_map(|half| half.join().unwrap()).collect()
    });
    let rejected: Vec<_> = distinct.iter().filter(|inst| !agreed.contains(inst)).collect();
    let ops: HashSet<Op> = rejected.iter().map(|inst| inst.op()).collect();
    let examples: Vec<_> =
        ops.iter().map(|&op| rejected.iter().find(|inst| inst.op() == op)).collect();
    assert!(rejected.is_empty(), "LLVM rejects {}, such as {examples:#?}", rejected.len());
    println!("{} distinct instructions agree with LLVM", agreed.len());
}
