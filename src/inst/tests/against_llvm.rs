//! The decoder, encoder and printer, judged by LLVM 22.

use super::{bytes_of, oracle};
use crate::inst::*;
use crate::test_llvm;
use std::collections::{BTreeMap, HashSet};

/// LLVM prints no suffix on these VOP3 forms, so their plain text assembles to the short form.
const UNSPELLABLE: [Op; 4] =
    [Op::V_NOP_VOP3, Op::V_PIPEFLUSH_VOP3, Op::V_CVT_PK_F16_FP8_VOP3, Op::V_CVT_PK_F16_BF8_VOP3];

/// An instance of `op` from the encoder, with different registers in each field.
fn sample(op: Op) -> Inst {
    let info = op.info();
    let value = |(index, operand): (usize, &OperandInfo)| {
        let number = 16 * (index as u8 + 1);
        match operand.kind {
            Kind::Scalar if info.mnemonic.contains("barrier") => Sgpr::M0.into(),
            Kind::Sgpr | Kind::SgprPair | Kind::Scalar => Sgpr(number).into(),
            Kind::Vcc => Sgpr::VCC.into(),
            Kind::Literal if matches!(operand.width, Width::Fixed(2)) => {
                Operand::Literal64(0x1234_5678_9abc)
            }
            Kind::Literal => Operand::Literal(0x1234),
            Kind::Imm | Kind::Hex | Kind::Label | Kind::Hwreg => Operand::Imm(1),
            _ => Operand::Vector { number, count: 1 },
        }
    };
    let operands: Vec<_> = info.operands.iter().enumerate().map(value).collect();
    let full = Inst::new(op, &operands).unwrap();
    // Reading them back leaves out those that the default modifiers do not use.
    Inst::new(op, &full.operands().map(|(_, value)| value).collect::<Vec<_>>()).unwrap()
}

fn is_dual(op: Op) -> bool {
    op.info().mnemonic.starts_with("v_dual_")
}

fn single_samples() -> impl Iterator<Item = Inst> {
    Op::all().skip(1).filter(|&op| !is_dual(op)).map(sample)
}

/// Every pair of halves, with operands that break none of the pairing rules.
fn dual_samples() -> Vec<Inst> {
    let mut samples = Vec::new();
    for (x_family, y_family) in [(Family::VopdX, Family::VopdY), (Family::Vopd3X, Family::Vopd3Y)] {
        let of = |family| Op::all().map(Op::info).filter(move |info| info.family == family);
        for (x, y) in of(x_family).flat_map(|x| of(y_family).map(move |y| (x, y))) {
            let mut bits =
                x.template | y.template | 0x1234 << (32 * x_family.format().lookup.dwords);
            for (half, first) in [(x, 16), (y, 83)] {
                for (operand, index) in half.operands.iter().zip(0..) {
                    let number = first + 16 * index;
                    let value = match operand.kind {
                        Kind::Any => 256 + number,
                        Kind::DualVgpr => number / 2,
                        Kind::Sgpr => 8,
                        Kind::Literal => 0,
                        _ => number,
                    };
                    bits |= value << operand.bits.low;
                }
            }
            samples.push(Inst::from_bits(bits).unwrap());
        }
    }
    samples
}

/// `inst` with each bit flipped in turn, and with each kind of source in each source field.
fn variants(inst: Inst) -> Vec<Inst> {
    let bits = inst.bits();
    let mut encodings: Vec<_> = (0..8 * inst.size()).map(|bit| bits ^ 1 << bit).collect();
    for (operand, _) in inst.operands() {
        let with = |code: u128, trailer: u128| {
            let trailer = trailer.checked_shl(8 * inst.size()).unwrap_or(0);
            bits & !operand.bits.mask() | code << operand.bits.low | trailer
        };
        if operand.kind.is_source() {
            encodings.extend(
                [8, 106, 110, 124, 125, 126, 133, 200, 230, 235, 253].map(|code| with(code, 0)),
            );
            encodings.extend([with(255, 0x1234), with(254, 0x1234_5678_9abc)]);
            encodings.extend([
                with(250, 0xa50d_1390),
                with(233, 0x0539_7710),
                with(234, 0x0539_7790),
            ]);
        } else if operand.kind == Kind::Sgpr {
            encodings.push(with(124, 0));
        }
    }
    encodings
        .into_iter()
        .filter_map(Inst::from_bits)
        .filter(|other| other.op() == inst.op())
        .collect()
}

/// The mnemonics and registers of a text, with each register's half and sign.
fn mnemonics_and_registers(text: &str) -> Vec<&str> {
    let is_name = |word: &&str| {
        let name = word.trim_start_matches(['-', '|']);
        let numbered = |file| {
            name.strip_prefix(file)
                .is_some_and(|n| n.starts_with(|c: char| c == '[' || c.is_ascii_digit()))
        };
        ["v", "s", "ttmp"].into_iter().any(numbered)
            || ["vcc", "exec", "m0", "null", "src_", "v_dual_"]
                .iter()
                .any(|start| name.starts_with(start))
    };
    let mut words = text.split([' ', ',']);
    words.next().into_iter().chain(words.filter(is_name)).collect()
}

/// Compares and returns the instructions that `is_valid` picks, given the bytes that LLVM makes
/// of its own text. Its disassembler alone accepts much that is illegal.
/// Our text must name the same registers, and must assemble to what LLVM's text does.
pub fn compare_with_llvm(insts: &[Inst], is_valid: fn(&Inst, Option<&[u8]>) -> bool) -> Vec<Inst> {
    let printed =
        oracle::disassemble(&insts.iter().map(|inst| bytes_of(inst.words())).collect::<Vec<_>>());
    let known: Vec<_> =
        insts.iter().zip(printed).filter_map(|(inst, text)| Some((*inst, text?))).collect();
    let theirs = oracle::assemble(&known.iter().map(|(_, text)| text.clone()).collect::<Vec<_>>());
    let ours =
        oracle::assemble(&known.iter().map(|(inst, _)| inst.to_string()).collect::<Vec<_>>());
    let (mut valid, mut differences) = (Vec::new(), BTreeMap::new());
    for (((inst, text), theirs), ours) in known.iter().zip(theirs).zip(ours) {
        if !is_valid(inst, theirs.as_deref()) {
            continue;
        }
        valid.push(*inst);
        let our_text = inst.to_string();
        if ours != theirs || mnemonics_and_registers(&our_text) != mnemonics_and_registers(text) {
            differences.insert(inst.op().index(), format!("{inst:?}\n{text}"));
        }
    }
    let shown: Vec<_> = differences.values().step_by(differences.len() / 25 + 1).cloned().collect();
    assert!(shown.is_empty(), "{} opcodes differ:\n{}", differences.len(), shown.join("\n\n"));
    valid
}

fn round_trips(inst: &Inst, reassembled: Option<&[u8]>) -> bool {
    reassembled == Some(&bytes_of(inst.words()))
}

#[test]
fn every_opcode_encodes_as_llvm_assembles_it() {
    let samples: Vec<_> = single_samples().collect();
    // 1,635 opcode slots, `v_illegal`, and the four scaled forms.
    assert_eq!(samples.len(), 1635 + 1 + 4);
    let assembled = oracle::assemble(&samples.iter().map(Inst::to_string).collect::<Vec<_>>());
    let differs = |(inst, bytes): &(&Inst, Option<Vec<u8>>)| *bytes != Some(bytes_of(inst.words()));
    let different: Vec<_> =
        samples.iter().zip(assembled).filter(differs).map(|(inst, _)| inst.op()).collect();
    assert_eq!(different, UNSPELLABLE);
}

#[test]
fn every_opcode_and_variant_decodes_as_in_llvm() {
    let samples: Vec<_> =
        single_samples().flat_map(|inst| variants(inst).into_iter().chain([inst])).collect();
    let valid = compare_with_llvm(&samples, round_trips);
    let covered: HashSet<_> = valid.iter().map(Inst::op).collect();
    let missed: Vec<_> =
        single_samples().map(|inst| inst.op()).filter(|op| !covered.contains(op)).collect();
    assert_eq!(missed, UNSPELLABLE[..2]);
    println!("{} encodings agree", valid.len());
}

#[test]
fn every_dual_half_decodes_as_in_llvm() {
    let pairs = dual_samples();
    assert_eq!(pairs.len(), 14 * 21 + 23 * 21);
    let samples: Vec<_> =
        pairs.iter().step_by(11).flat_map(|&inst| variants(inst)).chain(pairs.clone()).collect();
    let covered: HashSet<_> = compare_with_llvm(&samples, round_trips)
        .iter()
        .flat_map(|i| [Some(i.op()), i.partner()])
        .collect();
    let missed = Op::all().filter(|&op| is_dual(op) && !covered.contains(&Some(op)));
    // The assembler refuses these two, which AMD does not list for this chip.
    let missed: Vec<_> =
        missed.map(|op| op.info().mnemonic).filter(|name| !name.contains("dot2acc")).collect();
    assert_eq!(missed, [""; 0]);
}

#[test]
fn bank_slots_agree_with_llvm_objdump() {
    let samples: Vec<_> = single_samples().chain(dual_samples()).collect();
    let samples: Vec<_> =
        samples.into_iter().filter(|inst| inst.info().class != Class::Salu).collect();
    let mut wrong = HashSet::new();
    for slot in [Slot::Src0, Slot::Src1, Slot::Src2, Slot::Dst] {
        let long = |word: &u32| format!(".long {word}\n");
        let code: String = samples.iter().flat_map(Inst::words).map(long).collect();
        let object =
            test_llvm::code_object(&format!("s_set_vgpr_msb {}\n{code}", 1 << (2 * slot as u8)));
        let listing = test_llvm::disassemble(&object);
        assert_eq!(listing.len(), samples.len() + 1);
        for (inst, (_, text)) in samples.iter().zip(&listing[1..]) {
            let in_slot = inst.operands().filter(|(info, _)| info.slot == Some(slot));
            let ours = in_slot.filter_map(|(_, value)| match value {
                Operand::Vector { number, .. } => Some(256 + u32::from(number)),
                _ => None,
            });
            let first_number = |note: &str| {
                note.split(|c: char| !c.is_ascii_digit()).find_map(|n| n.parse::<u32>().ok())
            };
            if !ours.eq(text.split("/*v").skip(1).filter_map(first_number)) {
                wrong.insert(format!("{slot:?}: {text}"));
            }
        }
    }
    assert_eq!(wrong, HashSet::new());
}

/// The analyses use the shortcuts, and LLVM judges `operands` through the printer.
#[test]
fn the_shortcuts_find_every_register() {
    for inst in single_samples().flat_map(variants).chain(dual_samples()) {
        let (mut vgprs, mut scalars) = (Vec::new(), Vec::new());
        inst.visit_vgprs(|info, value| vgprs.push((info.field, value)));
        inst.visit_scalars(|info, value| scalars.push((info.field, value)));
        let all = || inst.operands().map(|(info, value)| (info.field, value));
        let is_scalar = |it: &(_, _)| matches!(it.1, Operand::Scalar { .. } | Operand::SCC);
        assert!(
            all().filter(|it| matches!(it.1, Operand::Vector { .. })).eq(vgprs.clone()),
            "{inst:?}"
        );
        assert!(all().filter(is_scalar).eq(scalars.clone()), "{inst:?}");
        assert!(scalars.is_empty() || !inst.plainly_names_no_scalar(), "{inst:?}");
        let mut written = inst.operands().filter(|it| it.0.access.writes());
        let writes_scalar = written.any(|it| matches!(it.1, Operand::Scalar { .. }));
        assert!(!writes_scalar || inst.may_write_scalars(), "{inst:?}");
    }
}

#[test]
fn scalar_opcodes_have_no_vgpr_and_a_matrix_result_comes_first() {
    for info in Op::all().map(Op::info) {
        let takes_vgpr = |it: &OperandInfo| {
            matches!(it.kind, Kind::Vgpr | Kind::DualVgpr)
                || (it.kind.is_source() && it.bits.count > 8)
        };
        let is_scalar = matches!(info.class, Class::Salu | Class::Smem);
        assert!(!is_scalar || !info.operands.iter().any(takes_vgpr), "{}", info.mnemonic);
        assert!(
            !info.class.is_matrix() || info.operands[0].field == Field::Vdst,
            "{}",
            info.mnemonic
        );
    }
}
