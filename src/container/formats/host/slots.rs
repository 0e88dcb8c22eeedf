//! Finds the bundles of a linked host file, and the wrappers that point at each.

use super::file::{BUNDLE_SECTION, Host};
use super::wrappers::Wrapper;
use crate::address::FileOffset;
use crate::container::span::Span;
use crate::container::workspace::Workspace;
use crate::error::{Result, malformed};
use std::collections::BTreeMap;

/// A bundle of the input.
pub struct BundleSlot {
    pub span: Span,
    /// The section of bundles that it lies in.
    pub home: Option<usize>,
    /// Without any, nothing is known of who uses it, and it cannot move.
    pub wrappers: Vec<Wrapper>,
}

/// Those that wrappers point at, in the wrappers' order, which no rewrite changes; then any others.
pub fn find(
    host: &Host,
    mut wrappers: Vec<Wrapper>,
    workspace: &Workspace,
) -> Result<Vec<BundleSlot>> {
    let mut slots = BTreeMap::new();
    for (home, extent) in host.extents(BUNDLE_SECTION)? {
        for span in Span::all(&host.bytes[..extent.end], extent.start, workspace)? {
            let slot = BundleSlot { span, home: Some(home), wrappers: Vec::new() };
            slots.insert(slot.span.range.start, slot);
        }
    }
    // In this order an overlap shows before the same bytes are parsed again.
    wrappers.sort_by_key(|wrapper| wrapper.target_offset);
    for wrapper in wrappers {
        let (FileOffset(start), end) = (wrapper.target_offset, wrapper.segment_end.0);
        match slots.range_mut(..=start).next_back() {
            Some((&earlier, slot)) if earlier == start => {
                slot.wrappers.push(wrapper);
                continue;
            }
            // The end of a bundle of an unknown version is unknown, until a wrapper shows it.
            Some((_, BundleSlot { span, .. })) if !span.is_known() => {
                span.range.end = span.range.end.min(start)
            }
            Some((_, slot)) if slot.span.range.contains(&start) => {
                return Err(malformed("a fat binary wrapper points into another's bundle"));
            }
            _ => {}
        }
        let mut span = Span::at(&host.bytes[..end], start, workspace)?;
        if let Some((&next, _)) = slots.range(start..).next().filter(|_| !span.is_known()) {
            span.range.end = span.range.end.min(next);
        }
        slots.insert(start, BundleSlot { span, home: None, wrappers: vec![wrapper] });
    }
    host.fields().require_disjoint(slots.values().map(|slot| slot.span.range.clone()))?;
    let mut slots: Vec<_> = slots.into_values().collect();
    slots.sort_by_key(|slot| slot.wrappers.first().map_or(usize::MAX, |it| it.field.0));
    Ok(slots)
}
