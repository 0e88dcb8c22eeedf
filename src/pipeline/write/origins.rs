//! Tells which instruction of the input each new one stands for, so that debug data can follow.

use super::Plan;
use crate::address::Address;
use crate::debug::{AddressMap, Placements, Span};
use crate::elf::{CodeSection, Descriptor};
use crate::inst::{Flow, Inst};
use crate::pipeline::finding::Finding;
use crate::pipeline::place::{
    BRANCH_SIZE, ChunkKind, FORWARDER_SIZE, Moved, Placed, has_forwarder,
};

/// Whether any instruction lies elsewhere than the one that it comes from.
pub fn any_differs(plan: Plan) -> bool {
    let differs = |placed: &Placed| !matches!(placed, Placed::Stays(list) if list.is_empty());
    !plan.layout.stubs.is_empty() || plan.layout.units.iter().any(differs)
}

pub fn map(plan: Plan) -> AddressMap {
    let mut all = Placements::default();
    for (finding, placed) in plan.survey.findings.iter().zip(&plan.layout.units) {
        for (edit, start, _) in placed.replacements(finding).filter(|(.., back)| back.is_some()) {
            all.spans.push(Span::added(edit.at + edit.taken_in, start, edit.size + BRANCH_SIZE));
        }
        let Some(moved) = placed.moved() else { continue };
        for piece in &finding.unit.pieces {
            all.vacated.push(piece.start..piece.end);
            if has_forwarder(piece) {
                all.spans.push(Span::added(piece.start, piece.start, FORWARDER_SIZE));
            }
        }
        add_chunks(finding, moved, &mut all);
        add_hops(plan, moved, &mut all.spans);
    }
    for stub in &plan.layout.stubs {
        all.spans.push(Span::added(stub.entry, stub.address, Descriptor::ENTRY_ALIGNMENT));
    }
    let code = &plan.object.code;
    let start = code.first().map_or(Address(0), |section| section.address);
    AddressMap::new(start..code.iter().map(CodeSection::end).fold(start, Address::max), all)
}

fn add_chunks(finding: &Finding, moved: &Moved, all: &mut Placements) {
    for chunk in &moved.chunks {
        let (old, new, size) = (chunk.old, moved.base + chunk.offset, chunk.size);
        let code_before = old.offset(-1);
        let span = match chunk.kind {
            ChunkKind::Copy | ChunkKind::Edit(_) if size == chunk.old_size => {
                Span::copy(old, new, size)
            }
            ChunkKind::Edit(index) => {
                let taken_in = finding.edits[index].taken_in;
                all.spans.extend((taken_in != 0).then(|| Span::copy(old, new, taken_in)));
                Span::stand_in(old + taken_in, new + taken_in, size - taken_in)
            }
            ChunkKind::Copy | ChunkKind::Trampoline(_) | ChunkKind::Widened(_) => {
                Span::stand_in(old, new, size)
            }
            ChunkKind::Prefix => {
                all.earlier_starts.push((old, new));
                Span::added(old, new, size)
            }
            ChunkKind::Alignment | ChunkKind::Stop => Span::added(code_before, new, size),
            ChunkKind::Island(index) if moved.islands[index].has_jump_over() => {
                // The instruction before it has run, so the state is that of the one behind.
                let next = finding.unit.piece_at(old).map(|piece| &finding.extents[piece]);
                let goes_on = next.is_some_and(|extent| extent.start < old && old < extent.end);
                Span::added(if goes_on { old } else { code_before }, new, BRANCH_SIZE)
            }
            ChunkKind::Island(_) => continue,
        };
        all.spans.push(span);
    }
}

/// A hop stands for the jump that it carries. If it carries several, or a call, only the state at
/// its target is sure to hold, so it stands for that.
fn add_hops(plan: Plan, moved: &Moved, spans: &mut Vec<Span>) {
    let mut origins: Vec<_> =
        moved.islands.iter().map(|island| vec![None; island.hops.len()]).collect();
    for &(branch, first) in &moved.detours {
        let inst = Inst::decode(plan.object.code_at(branch));
        let is_call = inst.is_some_and(|inst| inst.info().flow == Flow::Call);
        let mut next = Some(first);
        while let Some(id) = next {
            let hop = &moved.islands[id.island].hops[id.index];
            let origin = &mut origins[id.island][id.index];
            *origin = Some(if is_call || origin.is_some() { hop.target } else { branch });
            next = hop.next;
        }
    }
    for (island, origins) in moved.islands.iter().zip(origins) {
        for (index, (hop, origin)) in island.hops.iter().zip(origins).enumerate() {
            let address = moved.base + island.hop_offset(index);
            spans.push(Span::added(origin.unwrap_or(hop.target), address, BRANCH_SIZE));
        }
    }
}
