//! The descent into nested containers. This is the only code that recurses.

use super::content::Content;
use super::format::{ContainerFormat, Member, NewMember, Opened, Opener, Role};
use super::formats::{self, sequence};
use super::inventories::Inventories;
use super::naming::{self, NameChange};
use super::position::{self, Found, Part, Position, Purpose, StatedTarget};
use super::{paths, payload, search, target};
use crate::error::{Error, Result};
use crate::report::{SkippedCode, SkippedKind};

/// A saved image with a wheel in a layer has five: gzip, tar, gzip, tar and zip.
const MAX_FILE_DEPTH: u8 = 16;
/// Real files have three: a row of bundles, a compressed one, and the bundle in that.
const MAX_PAYLOAD_DEPTH: u8 = 8;
const EXCLUDED: &str = "it is excluded, and was not examined";

type NewContent = Option<Content<'static>>;

/// Returns new bytes for `content`, if they change.
pub fn visit(at: &Position, content: &Content, found: &mut Found) -> Result<NewContent> {
    Error::if_stopped(&at.options.stop)?;
    for (depth, limit) in [(at.depth.0, MAX_FILE_DEPTH), (at.depth.1, MAX_PAYLOAD_DEPTH)] {
        if depth > limit {
            return Err(Error::TooLarge(format!("containers are nested over {limit} deep")));
        }
    }
    let Some(format) = formats::find(content)?.filter(|format| at.is_file || !format.is_file)
    else {
        return leaf(at, content, found);
    };
    let loaded;
    let opened = match format.open {
        Opener::Loaded(open) => {
            loaded = content.load(at.jobs)?;
            let row = sequence::open(format, &loaded, at.workspace).transpose();
            row.unwrap_or_else(|| open(&loaded, at.workspace))
        }
        #[cfg(feature = "archives")]
        Opener::Streamed(open) => open(content, at.workspace),
    };
    let mut opened = match opened {
        Ok(opened) => opened,
        Err(error) => return pass_over(at, format, error, content, found),
    };
    let (files, payloads) = at.depth;
    let depth = if format.is_file { (files + 1, payloads) } else { (files, payloads + 1) };
    let inner = Position { depth, ..at.clone() };
    let edits = edits(&inner, &mut opened, found)?;
    if edits.iter().all(Option::is_none) || !found.failures.is_empty() {
        return Ok(None);
    }
    let new = opened.container.rebuild(&edits, at.workspace, position::thread_count(at.jobs))?;
    edits.into_iter().flatten().for_each(|edit| recycle(&inner, edit.content));
    Ok(Some(new))
}

/// What lies around a container of a later version can still be rewritten. So can the rest of an
/// image in which some package keeps a broken archive for its tests.
fn pass_over(
    at: &Position,
    format: &ContainerFormat,
    error: Error,
    content: &Content,
    found: &mut Found,
) -> Result<NewContent> {
    match error {
        Error::WrongInput(why) if at.depth != (0, 0) => unreadable(at, why, found),
        Error::Malformed(why) if at.is_archived && format.is_file => unreadable(at, why, found),
        error => return Err(error),
    }
    at.keep(content, found).map(|()| None)
}

fn unreadable(at: &Position, why: String, found: &mut Found) {
    at.skip(SkippedKind::UnknownFormat, why, found);
}

fn leaf(at: &Position, content: &Content, found: &mut Found) -> Result<NewContent> {
    if !at.is_file || payload::is_known(content)? {
        return payload::visit(at, content, found);
    }
    search_data(at, content, found)
}

fn search_data(at: &Position, content: &Content, found: &mut Found) -> Result<NewContent> {
    if search::has_magic(content, at.workspace)? {
        let bytes = content.load(at.jobs)?;
        edits(at, &mut search::open(&bytes, &[], at.workspace)?, found)?;
    }
    at.keep(content, found).map(|()| None)
}

/// Visits the members, and returns the new form of each that changes.
pub fn edits(
    at: &Position,
    opened: &mut Opened,
    found: &mut Found,
) -> Result<Vec<Option<NewMember>>> {
    let inventories = Inventories::find(opened, at.workspace)?;
    let (opened, mut own) = (&*opened, Found::default());
    own.skipped.extend(
        opened
            .skipped
            .iter()
            .map(|code| SkippedCode { location: at.location_of(&code.location), ..code.clone() }),
    );
    let order = inventories.order(opened);
    let sizes: Vec<_> = order.iter().map(|&index| opened.members[index].size).collect();
    let visited = at.each(&sizes, &mut own, |at, rank, found| {
        let index = order[rank];
        let (member, name) = (&opened.members[index], inventories.name(opened, index));
        let (known_objects, known_skipped) = (found.object_count, found.skipped.len());
        let inner = enter(at, member, name);
        let edit = visit_member(&inner, opened, index, found).map_err(|it| it.within(name))?;
        for code in &mut found.skipped[known_skipped..] {
            code.may_run &= !holds_kpack(opened, member, &inner, code);
        }
        let is_exact =
            matches!(&member.role, Role::Entry(id) if target::is_exact(id, at.options.processor));
        Ok((edit, is_exact && found.object_count > known_objects))
    })?;
    // HIP takes generic code or SPIR-V only if no entry names the device's own processor.
    if opened.container.prefers_exact_entry() && visited.iter().any(|(_, is_exact)| *is_exact) {
        let fallbacks = own.skipped.iter_mut().filter(|code| code.kind != SkippedKind::Embedded);
        fallbacks.for_each(|code| code.may_run = false);
    }
    // A compiler's libraries have thousands, and one note says as much.
    let mut has_bitcode = false;
    own.skipped.retain(|code| {
        let is_note = code.kind == SkippedKind::Bitcode && !code.may_run && at.is_file;
        !is_note || !std::mem::replace(&mut has_bitcode, true)
    });
    let mut edits = vec![None; order.len()];
    order.iter().zip(visited).for_each(|(&index, (edit, _))| edits[index] = edit);
    if at.purpose == Purpose::List {
        let stale = inventories.stale_hashes(opened, at.workspace)?.into_iter();
        let located = |(index, why)| (at.location_of(inventories.name(opened, index)), why);
        own.stale_hashes.extend(stale.map(located));
    } else if own.failures.is_empty() && edits.iter().any(Option::is_some) {
        inventories.update(opened, &mut edits, at.workspace)?;
    }
    found.append(own);
    Ok(edits)
}

fn enter<'a>(at: &Position<'a>, member: &Member, name: &str) -> Position<'a> {
    let label = match &member.role {
        Role::Entry(id) if target::may_suit(id, at.options.processor) => StatedTarget::Ours,
        Role::Entry(_) => StatedTarget::Other,
        // Whatever is in there was made for a GPU, so an unknown format must be reported.
        Role::Payload if at.label == StatedTarget::Unstated => StatedTarget::Ours,
        _ => at.label,
    };
    Position {
        location: at.location_of(name),
        label,
        // The innermost container knows best, unless all it knows is that the code is embedded.
        frozen: member
            .frozen
            .filter(|&why| why != search::EMBEDDED)
            .or(at.frozen)
            .or(member.frozen),
        is_file: matches!(member.role, Role::File | Role::Stream),
        rivals: if member.role == Role::Payload {
            member.rivals.clone()
        } else {
            at.rivals.clone()
        },
        ..at.clone()
    }
}

fn visit_member(
    at: &Position,
    opened: &Opened,
    index: usize,
    found: &mut Found,
) -> Result<Option<NewMember>> {
    let member = &opened.members[index];
    if at.purpose == Purpose::List && !member.attributes.is_empty() {
        let digest = position::digest(&member.attributes[..].into())?;
        found.parts.push((at.location.clone(), Part::Attributes(digest)));
    }
    match &member.role {
        Role::Derived => return Ok(None),
        Role::Data => return search_data(at, &member.content, found).map(|_| None),
        Role::Fixed => return at.keep(&member.content, found).map(|()| None),
        _ if is_excluded(at, member) => {
            at.skip(SkippedKind::Excluded, EXCLUDED, found).may_run = false
        }
        Role::Unreadable(why) => unreadable(at, why.clone(), found),
        _ => return visit_content(at, opened, index, found),
    }
    at.keep(&member.content, found).map(|()| None)
}

fn is_excluded(at: &Position, member: &Member) -> bool {
    matches!(member.role, Role::File | Role::Unreadable(_))
        && (at.is_excluded)(&paths::joined("", &member.name))
}

fn visit_content(
    at: &Position,
    opened: &Opened,
    index: usize,
    found: &mut Found,
) -> Result<Option<NewMember>> {
    let member = &opened.members[index];
    let content = match opened.read(index, at.workspace) {
        Err(Error::Malformed(why)) if at.is_archived && at.is_file => {
            unreadable(at, why, found);
            return at.keep(&member.content, found).map(|()| None);
        }
        content => content?,
    };
    if at.purpose == Purpose::List {
        let stale = opened.container.stale_hash(index, &content);
        found.stale_hashes.extend(stale.map(|why| (at.location.clone(), why)));
    }
    let (need, first) = (naming::need(at, opened, index), found.objects.len());
    let is_entry = matches!(member.role, Role::Entry(_));
    let at = &Position {
        is_archived: at.is_archived || member.role == Role::File,
        marks_strict: if is_entry { matches!(need, NameChange::Id(_)) } else { at.marks_strict },
        ..at.clone()
    };
    let new = match visit(at, &content, found) {
        Err(Error::Malformed(why) | Error::WrongInput(why)) if member.role == Role::Guess => {
            let advice = "run the program with --run";
            unreadable(at, format!("GPU code lies here, but not whole ({why}); {advice}"), found);
            None
        }
        new => new?,
    };
    let need = naming::report(at, member, need, found, first);
    if new.is_none() && need == NameChange::Nothing {
        recycle(at, content);
        return Ok(None);
    }
    let prepared = |new: NewContent| {
        let new = new.map_or_else(|| content.to_static(), Ok)?;
        let (size, mut content) = (new.size(), opened.container.prepare(new, at.workspace)?);
        if member.role == Role::File {
            content = at.workspace.set_aside(&content)?;
        }
        Ok::<_, Error>(NewMember { size, ..NewMember::new(content) })
    };
    let mut edit =
        NewMember { id: naming::without_stepping(at, member, found, first), ..prepared(new)? };
    match need {
        NameChange::Nothing => {}
        NameChange::Id(id) => edit.id = Some(id),
        NameChange::Twin(id) if is_entry => {
            let strict = Position { marks_strict: true, ..at.clone() };
            let twin = prepared(visit(&strict, &content, &mut Found::default())?)?;
            edit.twin = Some((id, twin.into()));
        }
        NameChange::Twin(path) => edit.twin = Some((path, edit.clone().into())),
    }
    recycle(at, content);
    Ok(Some(edit))
}

fn recycle(at: &Position, content: Content) {
    if let (false, Ok(buffer)) = (at.is_file, content.try_into_buffer()) {
        at.workspace.buffers.give(buffer);
    }
}

/// Whether `code` is this member's note of a kpack archive, and that is a member too.
fn holds_kpack(opened: &Opened, member: &Member, at: &Position, code: &SkippedCode) -> bool {
    let is_member = |archive: &String| {
        let pattern = paths::joined(paths::split(&member.name).0, archive);
        let is_named = |other: &&Member| paths::names_kpack(&pattern, &other.name);
        opened.members.iter().filter(is_named).any(|other| !is_excluded(at, other))
    };
    member.role == Role::File && code.location == at.location && code.archives.iter().any(is_member)
}
