//! Host programs and libraries. HIP hands the runtime a pointer to each bundle, in a wrapper.

mod grow;
mod pack;
mod wrappers;

use super::fields::{self, Fields};
use super::sequence::{self, Member};
use super::walk::{Found, Label, Purpose, Walk};
use super::{embedded, kpack};
use crate::address::{Address, FileOffset};
use crate::elf::{Header, LE, Section, Segment, Strings};
use crate::error::{Error, Result, malformed};
use crate::pipeline::Buffer;
use crate::report::SkippedKind;
use object::read::elf::{FileHeader, SectionHeader};
use object::{elf, pod};
use std::collections::BTreeMap;
use std::ops::Range;
use wrappers::Wrapper;

/// The section of the bundles, and the start of the name of any that we add.
const BUNDLE_SECTION: &str = ".hip_fatbin";
/// Real files have about a dozen. Every address is looked up in all of them.
const MAX_SEGMENTS: usize = 1024;

struct Host<'a> {
    bytes: &'a [u8],
    header: &'a Header,
    segments: &'a [Segment],
    /// A file that runs need have none.
    sections: &'a [Section],
    names: Strings<'a>,
}

/// A bundle of the input.
struct Slot {
    member: Member,
    /// The section of bundles that it lies in.
    home: Option<usize>,
    /// Without any, nothing is known of who uses it, and it cannot move.
    wrappers: Vec<Wrapper>,
}

impl<'a> Host<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        let invalid =
            |what| malformed(format!("the host file is truncated, or its {what} invalid"));
        let (header, _) = pod::from_bytes::<Header>(bytes).map_err(|()| invalid("header is"))?;
        let segments = header.program_headers(LE, bytes).ok();
        let segments = segments.filter(|segments| segments.len() <= MAX_SEGMENTS);
        let segments = segments.ok_or_else(|| invalid("program headers are"))?;
        let sections =
            header.section_headers(LE, bytes).map_err(|_| invalid("section headers are"))?;
        let names = header.shstrndx(LE, bytes).ok().and_then(|index| sections.get(index as usize));
        let names = Strings(names.and_then(|names| names.data(LE, bytes).ok()).unwrap_or_default());
        Ok(Host { bytes, header, segments, sections, names })
    }

    fn has_name(&self, section: &Section, start: &str) -> bool {
        let name = self.names.0.get(section.sh_name.get(LE) as usize..);
        name.is_some_and(|name| name.starts_with(start.as_bytes()))
    }

    /// Empty for a section with no bytes in the file.
    fn extent(&self, section: &Section) -> Result<Range<usize>> {
        let (offset, size) = section.file_range(LE).unwrap_or_default();
        self.fields().range(offset, size)
    }

    /// The sections whose names start so, by index. They do not overlap.
    fn extents(&self, name: &str) -> Result<Vec<(usize, Range<usize>)>> {
        let named = self.sections.iter().enumerate().filter(|(_, it)| self.has_name(it, name));
        let extents = named.map(|(index, section)| Ok((index, self.extent(section)?)));
        let extents = extents.collect::<Result<Vec<_>>>()?;
        self.fields().require_disjoint(extents.iter().map(|(_, extent)| extent.clone()))?;
        Ok(extents)
    }

    fn fields(&self) -> Fields<'a> {
        Fields::new("host file", self.bytes)
    }

    fn loads(&self) -> impl Iterator<Item = &'a Segment> + use<'a> {
        self.segments.iter().filter(|segment| segment.p_type.get(LE) == elf::PT_LOAD)
    }

    /// The bytes of the file from `address` to the end of its segment.
    fn loaded_from(&self, address: Address) -> Option<Range<usize>> {
        self.loads().find_map(|load| {
            let whole = self.fields().range(load.p_offset.get(LE), load.p_filesz.get(LE)).ok()?;
            let skip = address.0.checked_sub(load.p_vaddr.get(LE))?;
            (skip < whole.len() as u64).then(|| whole.start + skip as usize..whole.end)
        })
    }

    /// Those that wrappers point at, in the wrappers' order, which no rewrite changes; then any others.
    fn slots(&self, mut wrappers: Vec<Wrapper>) -> Result<Vec<Slot>> {
        let mut slots = BTreeMap::new();
        for (home, extent) in self.extents(BUNDLE_SECTION)? {
            for member in sequence::members(&self.bytes[..extent.end], extent.start)? {
                let slot = Slot { member, home: Some(home), wrappers: Vec::new() };
                slots.insert(slot.member.range.start, slot);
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
                Some((_, Slot { member, .. })) if !member.is_known => {
                    member.range.end = member.range.end.min(start)
                }
                Some((_, slot)) if slot.member.range.contains(&start) => {
                    return Err(malformed("a fat binary wrapper points into another's bundle"));
                }
                _ => {}
            }
            let mut member = Member::at(&self.bytes[..end], start)?;
            if let Some((&next, _)) = slots.range(start..).next().filter(|_| !member.is_known) {
                member.range.end = member.range.end.min(next);
            }
            slots.insert(start, Slot { member, home: None, wrappers: vec![wrapper] });
        }
        self.fields().require_disjoint(slots.values().map(|slot| slot.member.range.clone()))?;
        let mut slots: Vec<_> = slots.into_values().collect();
        slots.sort_by_key(|slot| slot.wrappers.first().map_or(usize::MAX, |it| it.field.0));
        Ok(slots)
    }
}

pub fn visit(walk: &Walk, bytes: &[u8], found: &mut Found) -> Result<Option<Buffer>> {
    let host = Host::parse(bytes)?;
    let is_linked = matches!(host.header.e_type.get(LE), elf::ET_EXEC | elf::ET_DYN);
    let (references, wrappers) = match is_linked {
        true => wrappers::read(&host)?.into_iter().partition(|wrapper| wrapper.names_kpack),
        false => (Vec::new(), Vec::new()),
    };
    name_archives(walk, bytes, references, found)?;
    let slots = if is_linked { host.slots(wrappers)? } else { Vec::new() };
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
