//! Packing writes bundles, pointers, symbols and headers, each by itself. So none may lie in another.

use super::file::Host;
use super::slots::BundleSlot;
use crate::address::FileOffset;
use crate::error::Result;
use object::pod;
use std::ops::Range;

/// `is_new` tells for each slot whether its bundle changes.
pub fn require_none(
    host: &Host,
    slots: &[BundleSlot],
    is_new: impl Iterator<Item = bool>,
) -> Result<()> {
    let mut parts = Vec::new();
    for (slot, is_new) in slots.iter().zip(is_new) {
        match slot.home {
            Some(home) => parts.push(host.extent(&host.sections[home])?),
            None => parts.extend(is_new.then(|| slot.span.range.clone())),
        }
    }
    // The slots are known to be apart, and packing knows of any that lies in another's section.
    parts.sort_by_key(|part| part.start);
    parts.dedup_by(|next, kept| {
        let is_joined = next.start < kept.end;
        kept.end = if is_joined { kept.end.max(next.end) } else { kept.end };
        is_joined
    });

    let headers = [
        pod::bytes_of(host.header),
        pod::bytes_of_slice(host.segments),
        pod::bytes_of_slice(host.sections),
    ];
    let extent = |part: &[u8]| -> Range<usize> {
        let start = FileOffset::of(part, host.bytes).0;
        start..start + part.len()
    };
    parts.extend(headers.into_iter().filter(|part| !part.is_empty()).map(extent));
    for table in host.symbol_tables() {
        parts.push(host.extent(table)?);
    }
    parts.extend(slots.iter().flat_map(|slot| &slot.wrappers).flat_map(|it| it.extents()));
    host.fields().require_disjoint(parts.into_iter())
}
