//! Tells which instruction of the input each new one stands for, so that debug data can follow.

use crate::address::Address;
use crate::debug::{AddressMap, CodeRun, Placements};
use crate::elf::CodeSection;
use crate::inst::Flow;
use crate::layout::{BRANCH_SIZE, Body, Home, Layout, Placed, STUB_SIZE, SpliceKind};
use crate::program::gaps;
use std::convert::Infallible;

pub fn map(layout: &Layout) -> AddressMap {
    let (program, text, mut all) =
        (layout.input.program, &layout.input.program.text, Placements::default());
    let mut kept = program.data.clone();
    for placed in layout.functions() {
        for (_, replacement, site, home) in placed.replacements() {
            let (old, guard) = (text.address(replacement.at), u32::from(replacement.guard_size));
            match home {
                Home::Trampoline(start) => all.spans.push(CodeRun::added(
                    old + guard,
                    start,
                    replacement.size + BRANCH_SIZE,
                )),
                Home::Site if replacement.grows() => {
                    all.spans.extend([
                        CodeRun::copy(old, site, guard),
                        CodeRun::stand_in(old + guard, site + guard, replacement.size - guard),
                    ]);
                    continue;
                }
                _ => {}
            }
            all.spans
                .extend(placed.body.map(|_| CodeRun::copy(old, site, replacement.old_size.into())));
        }
        match placed.body {
            Some(body) => add_body(layout, placed, body, &mut all),
            None => kept.push(placed.function.span.clone()),
        }
    }
    for veneer in &layout.veneers {
        let old = text.address(veneer.anchor);
        all.spans.extend(veneer.extents(old).map(|(start, size)| CodeRun::added(old, start, size)));
    }
    all.spans.extend(
        layout.stubs.iter().map(|stub| CodeRun::added(stub.entry, stub.address, STUB_SIZE)),
    );
    if layout.places.iter().enumerate().any(|(index, _)| layout.placed(index).body.is_some()) {
        kept.sort_by_key(|range| range.start);
        let vacated =
            gaps(Default::default()..text.end(), kept.into_iter()).flat_map(|gap| text.parts(gap));
        all.vacated = vacated
            .map(|(id, bytes)| text.address(id)..text.address(id) + bytes.len() as u32)
            .collect();
    }
    let code = &layout.input.object.code;
    let start = code.first().map_or(Address(0), |section| section.address);
    AddressMap::new(start..code.iter().map(CodeSection::end).fold(start, Address::max), all)
}

fn add_body(layout: &Layout, placed: Placed, body: &Body, all: &mut Placements) {
    let text = &layout.input.program.text;
    let Ok(()) = placed.visit_copies(|id, new, bytes| {
        all.spans.push(CodeRun::copy(text.address(id), new, bytes.len() as u32));
        Ok::<_, Infallible>(())
    });
    for (splice, island) in body.splices() {
        let (old, new) = (text.address(splice.at), body.base + splice.offset);
        let code_before =
            text.address(crate::program::InstId(splice.at.min(body.span.end).0.saturating_sub(1)));
        match splice.kind() {
            SpliceKind::Prefix => {
                all.earlier_starts.push((old, new));
                all.spans.push(CodeRun::added(old, new, splice.size));
            }
            SpliceKind::Padding(_) | SpliceKind::Stop => {
                all.spans.push(CodeRun::added(code_before, new, splice.size))
            }
            SpliceKind::Island if island.is_some_and(|it| it.has_jump_over()) => {
                // The instruction before it has run, so the state is that of the one behind.
                let goes_on = placed.function.run_at(splice.at).is_some();
                all.spans.push(CodeRun::added(
                    if goes_on { old } else { code_before },
                    new,
                    BRANCH_SIZE,
                ));
            }
            SpliceKind::Island | SpliceKind::Replacement => {}
        }
    }
    add_hops(layout, body, &mut all.spans);
}

/// A hop stands for the jump that it carries. If it carries several, or a call, only the state at
/// its target is sure to hold, so it stands for that.
fn add_hops(layout: &Layout, body: &Body, spans: &mut Vec<CodeRun>) {
    let text = &layout.input.program.text;
    let mut origins: Vec<_> =
        body.islands.iter().map(|island| vec![None; island.hops.len()]).collect();
    for &((branch, _), first) in &body.detours {
        let (is_call, mut next) = (text.inst(branch).info().flow == Flow::Call, Some(first));
        while let Some(id) = next {
            let (hop, origin) =
                (&body.islands[id.island].hops[id.index], &mut origins[id.island][id.index]);
            *origin = Some(if is_call || origin.is_some() { hop.target } else { branch });
            next = hop.next;
        }
    }
    for (island, origins) in body.islands.iter().zip(origins) {
        for (index, (hop, origin)) in island.hops.iter().zip(origins).enumerate() {
            spans.push(CodeRun::added(
                text.address(origin.unwrap_or(hop.target)),
                body.base + island.hop_offset(index),
                BRANCH_SIZE,
            ));
        }
    }
}
