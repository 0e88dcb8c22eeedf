//! Host programs and libraries. HIP hands the runtime a pointer to each bundle, in a wrapper.

mod file;
mod grow;
mod overlap;
mod pack;
mod slots;
mod wrappers;

use crate::container::content::Content;
use crate::container::format::{
    self, Container, ContainerFormat, Member, NewMember, Opened, Opener, Role,
};
use crate::container::workspace::Workspace;
use crate::container::{fields, message_pack, search};
use crate::elf::LE;
use crate::error::{Error, Result};
use crate::report::{SkippedCode, SkippedKind};
use file::{BUNDLE_SECTION, Host};
use object::elf;
use slots::BundleSlot;
use wrappers::Wrapper;

pub const FORMAT: ContainerFormat = ContainerFormat {
    recognises: |start| {
        let machine = fields::elf_machine(start).flatten();
        machine.is_some_and(|machine| !matches!(machine, elf::EM_AMDGPU | elf::EM_CUDA))
    },
    framing: None,
    is_file: true,
    open: Opener::Loaded(open),
};

/// Its first members are the bundles in `slots`.
struct LinkedBundles<'a> {
    host: Host<'a>,
    slots: Vec<BundleSlot>,
}

fn open<'a>(bytes: &'a [u8], workspace: &Workspace) -> Result<Opened<'a>> {
    let host = Host::parse(bytes)?;
    let is_linked = matches!(host.header.e_type.get(LE), elf::ET_EXEC | elf::ET_DYN);
    let (references, wrappers) = match is_linked {
        true => wrappers::read(&host, workspace)?.into_iter().partition(|it| it.names_kpack),
        false => (Vec::new(), Vec::new()),
    };
    let skipped = kpack_references(bytes, references)?;
    let slots = if is_linked { slots::find(&host, wrappers, workspace)? } else { Vec::new() };
    let named =
        |(index, slot): (_, &BundleSlot)| slot.span.member(format!("bundle {index}"), bytes);
    let mut members: Vec<_> = slots.iter().enumerate().map(named).collect();

    let mut known: Vec<_> = slots.iter().map(|slot| slot.span.range.clone()).collect();
    // An OpenMP program keeps pointers to both ends of each image in the first of these.
    let frozen = [".llvm.offloading"].into_iter().chain((!is_linked).then_some(BUNDLE_SECTION));
    for name in frozen {
        for (_, extent) in host.extents(name)? {
            let section = Member::new(name, Role::Payload, &bytes[extent.clone()]);
            members.push(section.frozen(search::EMBEDDED));
            known.push(extent);
        }
    }
    known.sort_by_key(|range| range.start);
    let embedded = search::open(bytes, &known, workspace)?;
    let fixed = if workspace.is_comparing { fixed_sections(&host)? } else { Vec::new() };
    let mut opened =
        Opened { skipped, ..Opened::new(members, LinkedBundles { host, slots }) }.with(embedded);
    opened.members.extend(fixed);
    Ok(opened)
}

impl Container for LinkedBundles<'_> {
    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        workspace: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        workspace.buffers.clear();
        let outputs = format::loaded(&edits[..self.slots.len()])?;
        Ok(pack::bundles(&self.host, &self.slots, &outputs)?.into())
    }
}

/// The loaded sections that no rewrite has a reason to touch.
fn fixed_sections<'a>(host: &Host<'a>) -> Result<Vec<Member<'a>>> {
    let mut fixed = Vec::new();
    for section in host.sections {
        let is_loaded = section.sh_flags.get(LE) & u64::from(elf::SHF_ALLOC) != 0;
        let may_change = matches!(section.sh_type.get(LE), elf::SHT_RELA | elf::SHT_DYNSYM)
            || [BUNDLE_SECTION, wrappers::SECTION].iter().any(|name| host.has_name(section, name));
        if is_loaded && !may_change {
            fixed.push((section.sh_name.get(LE), host.extent(section)?));
        }
    }
    host.fields().require_disjoint(fixed.iter().map(|(_, extent)| extent.clone()))?;
    let member = |(name, extent): (_, std::ops::Range<usize>)| {
        Member::new(fields::name(host.names.get(name)), Role::Fixed, &host.bytes[extent])
    };
    Ok(fixed.into_iter().map(member).collect())
}

/// A library whose code was moved to a kpack archive has wrappers that point at a note of that.
fn kpack_references(bytes: &[u8], mut references: Vec<Wrapper>) -> Result<Vec<SkippedCode>> {
    // They all share one note in real files.
    const MAX_NOTES: usize = 16;
    references.sort_by_key(|wrapper| wrapper.target_offset);
    references.dedup_by_key(|wrapper| wrapper.target_offset);
    if references.len() > MAX_NOTES {
        return Err(Error::TooLarge(format!("it has over {MAX_NOTES} different kpack references")));
    }
    let mut skipped = Vec::new();
    for wrapper in references {
        let note = &bytes[wrapper.target_offset.0..wrapper.segment_end.0];
        let note = message_pack::read(note, "the reference to a kpack archive")?;
        let paths = note["kpack_search_paths"].as_array().into_iter().flatten();
        let paths: Vec<_> = paths.filter_map(|path| path.as_slice()).map(fields::name).collect();
        let message = format!(
            "its GPU code is in a kpack archive, and that is the file to rewrite: {}",
            paths.join(" or ")
        );
        skipped.push_mut(SkippedCode::new(String::new(), SkippedKind::Kpack, message)).archives =
            paths;
    }
    Ok(skipped)
}
