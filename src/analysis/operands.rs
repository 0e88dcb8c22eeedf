//! The physical VGPRs that each instruction names. Hazard walks ask many times for the same few
//! instructions, and never for most.

use super::{Analysis, Vgprs};
use crate::inst::{Access, Field};
use crate::program::InstId;
use smallvec::SmallVec;
use std::cell::OnceCell;

const GROUP: usize = 16;

#[derive(Clone, Copy)]
pub struct VgprOperand {
    pub vgprs: Vgprs,
    pub field: Field,
    pub access: Access,
}

type Operands = SmallVec<[VgprOperand; 6]>;

pub struct VgprOperands(Vec<OnceCell<Box<[OnceCell<Operands>; GROUP]>>>);

impl VgprOperands {
    pub fn new(end: InstId) -> VgprOperands {
        VgprOperands(vec![OnceCell::new(); end.index().div_ceil(GROUP)])
    }

    #[inline]
    pub fn of(&self, analysis: &Analysis, id: InstId) -> &[VgprOperand] {
        let group = self.0[id.index() / GROUP].get_or_init(Box::default);
        group[id.index() % GROUP].get_or_init(|| read(analysis, id))
    }
}

fn read(analysis: &Analysis, id: InstId) -> Operands {
    let (mut operands, banks) = (Operands::new(), analysis.banks(id));
    analysis.stream.inst(id).visit_vgprs(|info, value| {
        if let Some(vgprs) = Vgprs::of(info, value, banks) {
            operands.push(VgprOperand { vgprs, field: info.field, access: info.access });
        }
    });
    operands
}
