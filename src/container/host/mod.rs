//! Host programs and libraries. HIP hands the runtime a pointer to each bundle, in a wrapper.

mod file;
mod grow;
mod overlap;
mod pack;
mod slots;
mod wrappers;

use super::walk::{Found, Label, Purpose, Walk};
use super::{embedded, fields, kpack};
use crate::elf::LE;
use crate::error::{Error, Result};
use crate::pipeline::Buffer;
use crate::report::SkippedKind;
use file::{BUNDLE_SECTION, Host};
use object::elf;
use wrappers::Wrapper;

pub fn visit(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
    let host = Host::parse(bytes)?;
    let is_linked = matches!(host.header.e_type.get(LE), elf::ET_EXEC | elf::ET_DYN);
    let (references, wrappers) = match is_linked {
        true => wrappers::read(&host)?.into_iter().partition(|wrapper| wrapper.names_kpack),
        false => (Vec::new(), Vec::new()),
    };
    name_archives(walk, bytes, references, found)?;
    let slots = if is_linked { slots::find(&host, wrappers)? } else { Vec::new() };
    let outputs = walk.each(
        &slots.iter().enumerate().collect::<Vec<_>>(),
        |(_, slot)| slot.member.expanded,
        found,
        |walk, (index, slot), found| {
            walk.within(&format!("bundle {index}"), |walk| slot.member.visit(&walk, bytes, found))
        },
    )?;

    walk.buffers.clear();

    let mut known: Vec<_> = slots.iter().map(|slot| slot.member.range.clone()).collect();
    // An OpenMP program keeps pointers to both ends of each image in the first of these.
    let frozen = [".llvm.offloading"].into_iter().chain((!is_linked).then_some(BUNDLE_SECTION));
    for name in frozen {
        for (_, extent) in host.extents(name)? {
            walk.within(name, |mut walk| {
                (walk.is_frozen, walk.label) = (true, Label::Ours);
                walk.visit(&bytes[extent.clone()], found)
            })?;
            known.push(extent);
        }
    }
    known.sort_by_key(|range| range.start);
    embedded::scan(walk, bytes, &known, found)?;
    keep_host_code(walk, &host, found)?;
    pack::bundles(&host, &slots, &outputs)
}

/// Notes, for a comparison, the loaded sections that no rewrite has a reason to touch.
fn keep_host_code(walk: &Walk, host: &Host, found: &mut Found) -> Result<()> {
    if walk.purpose != Purpose::List {
        return Ok(());
    }
    let mut kept = Vec::new();
    for section in host.sections {
        let is_loaded = section.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0;
        let may_change = matches!(section.sh_type.get(LE), elf::SHT_RELA | elf::SHT_DYNSYM)
            || [BUNDLE_SECTION, wrappers::SECTION].iter().any(|name| host.has_name(section, name));
        if is_loaded && !may_change {
            kept.push((section.sh_name.get(LE), host.extent(section)?));
        }
    }
    host.fields().require_disjoint(kept.iter().map(|(_, extent)| extent.clone()))?;
    kept.into_iter().try_for_each(|(name, extent)| {
        walk.within(&fields::name(host.names.get(name)), |walk| {
            walk.keep(&host.bytes[extent], found);
            Ok(())
        })
    })
}

/// A library whose code was moved to a kpack archive has wrappers that point at a note of that.
fn name_archives(
    walk: &Walk,
    bytes: &[u8],
    mut references: Vec<Wrapper>,
    found: &mut Found,
) -> Result<()> {
    // They all share one note in real files.
    const MAX_NOTES: usize = 16;
    references.sort_by_key(|wrapper| wrapper.target_offset);
    references.dedup_by_key(|wrapper| wrapper.target_offset);
    if references.len() > MAX_NOTES {
        return Err(Error::TooLarge(format!("it has over {MAX_NOTES} different kpack references")));
    }
    for wrapper in references {
        let note = &bytes[wrapper.target_offset.0..wrapper.segment_end.0];
        let note = kpack::message(note, "the reference to a kpack archive")?;
        let paths = note["kpack_search_paths"].as_array().into_iter().flatten();
        let paths: Vec<_> = paths.filter_map(|path| path.as_slice()).map(fields::name).collect();
        let message = format!(
            "its GPU code is in a kpack archive, and that is the file to rewrite: {}",
            paths.join(" or ")
        );
        walk.skip(SkippedKind::Kpack, message, found).archives = paths;
    }
    Ok(())
}
