//! The physical VGPRs that each instruction names. Hazard walks and liveness ask many times.

use super::{Analysis, Vgprs};
use crate::inst::{Access, Class, Field};
use crate::program::InstId;
use std::ops::Range;

#[derive(Clone, Copy)]
pub struct VgprOperand {
    pub vgprs: Vgprs,
    pub field: Field,
    pub access: Access,
}

pub struct VgprOperands {
    all: Vec<VgprOperand>,
    /// Where each instruction's begin, and then where the last one's end.
    starts: Vec<u32>,
}

impl VgprOperands {
    pub fn new(analysis: &Analysis) -> VgprOperands {
        let (stream, count) = (analysis.stream, analysis.stream.end().index());
        let (mut all, mut starts) = (Vec::with_capacity(3 * count), Vec::with_capacity(count + 1));
        starts.push(0);
        starts.extend(stream.ids().map(|id| {
            if !matches!(stream.op(id).info().class, Class::Salu | Class::Smem) {
                let banks = analysis.banks(id);
                stream.inst(id).visit_vgprs(|info, value| {
                    if let Some(vgprs) = Vgprs::of(info, value, banks) {
                        all.push(VgprOperand { vgprs, field: info.field, access: info.access });
                    }
                });
            }
            all.len() as u32
        }));
        VgprOperands { all, starts }
    }

    #[inline]
    pub fn each(&self, ids: Range<InstId>) -> impl Iterator<Item = (InstId, &[VgprOperand])> {
        let bounds = self.starts[ids.start.index()..=ids.end.index()].array_windows();
        let operands = bounds.map(|&[start, end]| &self.all[start as usize..end as usize]);
        (ids.start.0..ids.end.0).map(InstId).zip(operands)
    }

    #[inline]
    pub fn of(&self, ids: Range<InstId>) -> &[VgprOperand] {
        &self.all[self.starts[ids.start.index()] as usize..self.starts[ids.end.index()] as usize]
    }
}
