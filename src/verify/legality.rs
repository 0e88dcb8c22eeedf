//! Operands that decode, and that the model would run, but that the hardware does not allow.

use crate::inst::{Inst, Operand, Sgpr, VCC};

/// The vector ALU can fetch this many different scalar values for one instruction.
const MOST_SCALAR_SOURCES: usize = 2;

fn is_misaligned(inst: &Inst) -> bool {
    inst.operands().any(|(_, operand)| match operand {
        Operand::Vector { number, count } => count > 1 && number % 2 != 0,
        Operand::Scalar { first, count } => {
            first != Sgpr::NULL && first.0 % count.next_power_of_two().min(4) != 0
        }
        _ => false,
    })
}

fn has_too_many_scalars(inst: &Inst) -> bool {
    let mut sources = Vec::from_iter((inst.info().reads & VCC != 0).then(|| Sgpr::VCC.into()));
    for (_, operand) in inst.operands().filter(|(info, _)| info.access.reads()) {
        let is_fetched = match operand {
            Operand::Scalar { first, .. } => first != Sgpr::NULL,
            Operand::Special(_) => !operand.is_inline_constant(),
            _ => matches!(operand, Operand::Literal(_) | Operand::Literal64(_)),
        };
        sources.extend((is_fetched && !sources.contains(&operand)).then_some(operand));
    }
    inst.info().class.is_vector_alu() && sources.len() > MOST_SCALAR_SOURCES
}

/// What is wrong with `new`, unless `original` has it too.
pub fn broken_rule(new: &Inst, original: Option<&Inst>) -> Option<&'static str> {
    let is_new = |test: fn(&Inst) -> bool| test(new) && !original.is_some_and(test);
    match () {
        _ if is_new(is_misaligned) => Some("a group of registers is misaligned"),
        _ if is_new(has_too_many_scalars) => Some("it has too many scalar sources"),
        _ => None,
    }
}
