mod against_llvm;
mod corpus;
mod oracle;

use super::*;
use proptest::prelude::*;

fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

fn decode(words: &[u32]) -> Option<Inst> {
    Inst::decode(&bytes_of(words))
}

#[test]
fn accepts_shipped_forms_that_llvm_rejects() {
    for (words, text) in [
        (
            &[0xcc35_0000, 0x0303_b1e0, 0xcc33_0098, 0x0202_21c0][..],
            "v_wmma_scale_f32_16x16x128_f8f6f4 v[152:159], v[192:207], v[16:31], 0, v224, v216",
        ),
        (&[0xcc88_0000, 0x0202_4110], "v_wmma_f32_32x16x128_f4 v[0:15], v[16:31], v[32:39], 0"),
        (&[0xd031_0000, 0, 0x7c7c_241c], "tensor_load_to_lds s[28:31], s[36:43]"),
    ] {
        let inst = decode(words).unwrap();
        assert_eq!((inst.words(), inst.to_string().as_str()), (words, text));
    }
}

#[test]
fn refuses_encodings_whose_length_is_unknown() {
    for (words, why) in [
        ([0xd503_0000, 0x0002_02fe, 1, 1], "a 64-bit literal in VOP3"),
        ([0xcf20_80ff, 0x0000_0101, 0x0300_0000, 1], "a literal in VOPD3"),
        ([0xd503_0000, 0x03fe_0301, 1, 1], "a literal in an unused source"),
        ([0x8000_feff, 1, 1, 1], "literals of both sizes"),
        ([0xd503_0000, 0x0001_fefa, 1, 1], "DPP with a literal"),
        ([0x7e00_02d1, 1, 1, 1], "a reserved source code"),
        ([0xffff_ffff, 1, 1, 1], "no such family"),
        ([0x0000_0001, 1, 1, 1], "opcode 0 of VOP2"),
    ] {
        assert_eq!(decode(&words), None, "{why}");
    }
}

#[test]
fn a_message_number_is_no_literal() {
    assert_eq!(decode(&[0xbe80_4cff, 1]).unwrap().size(), 4);
}

#[test]
fn the_encoder_refuses_what_does_not_fit() {
    let (v0, s0) = (Operand::Vector { number: 0, count: 1 }, Sgpr(0).into());
    assert!(Inst::new(Op::S_MOV_B32, &[s0, v0]).is_err());
    assert!(Inst::new(Op::S_MOV_B32, &[s0]).is_err());
    assert!(Inst::new(Op::S_AND_B32, &[s0, Operand::Literal(100), Operand::Literal(101)]).is_err());
    assert!(
        Inst::new(Op::V_MOV_B16_E32, &[Operand::Vector { number: 128, count: 1 }, v0]).is_err()
    );
    let load = Inst::new(Op::DS_LOAD_B32, &[v0, v0]).unwrap();
    assert!(load.with_modifier(Modifier::Offset, 0x1_0000).is_err());
    assert!(load.with_modifier(Modifier::Clamp, 1).is_err());
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(20_000))]

    #[test]
    fn any_bytes_decode_to_themselves_or_to_nothing(bytes in prop::collection::vec(any::<u8>(), 0..20)) {
        if let Some(inst) = Inst::decode(&bytes) {
            prop_assert_eq!(&bytes_of(inst.words()), &bytes[..inst.size() as usize]);
            prop_assert!(inst.to_string().starts_with(&inst.info().mnemonic[..2]));
            prop_assert_eq!(Inst::decode(&bytes[..inst.size() as usize - 1]), None);
        }
    }

    #[test]
    fn the_quick_visit_finds_every_scalar_operand(op in 1..Op::COUNT as u16, noise: u128) {
        let info = Op(op).info();
        let identity = 0x1ff << 23 | info.family.format().opcode.mask();
        if let Some(inst) = Inst::from_bits(info.template & identity | noise & !identity) {
            let mut visited = Vec::new();
            inst.visit_scalars(|_, value| visited.push(value));
            let mut all: Vec<_> = inst.operands().map(|operand| operand.1).collect();
            all.retain(|value| matches!(*value, Operand::Scalar { .. } | Operand::SCC));
            prop_assert_eq!(visited, all);
        }
    }

    #[test]
    fn writing_back_what_was_read_keeps_every_bit(op in 1..Op::COUNT as u16, noise: u128) {
        let info = Op(op).info();
        let identity = 0x1ff << 23 | info.family.format().opcode.mask();
        if let Some(inst) = Inst::from_bits(info.template & identity | noise & !identity) {
            let mut again = inst;
            for modifier in inst.info().modifiers {
                again = again.with_modifier(modifier.id, inst.modifier(modifier.id)).unwrap();
            }
            for operand in inst.info().operands.iter().filter(|o| o.half.is_none() && !inst.has_dpp()) {
                // Noise also makes operands that the encoder rightly refuses, and ones that are absent.
                let value = Some(inst.read(operand)).filter(|value| *value != Operand::Absent);
                again = value.and_then(|v| again.with_operand(operand.field, v).ok()).unwrap_or(again);
            }
            prop_assert_eq!(again, inst);
        }
    }
}
