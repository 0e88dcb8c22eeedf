//! The names under which a runtime finds code. It looks for the device's name in an entry's id,
//! and in the file name of a kpack archive.

use super::format::{Member, Opened, Role};
use super::position::{Found, Position, Purpose};
use super::{paths, target};
use crate::options::DeviceName;
use crate::processor::{self, A0_FEATURE, B0_FEATURE, Processor};
use crate::report::{Action, SkippedKind, Warning};

const NOT_FOUND_AS_STRICT: &str = "an A0 that is called gfx1250-strict does not find this code";
const NOT_FOUND_AS_PLAIN: &str = "an A0 that is called gfx1250 does not find this code";

/// What a member needs to be found by an A0 that is called `gfx1250-strict`.
#[derive(PartialEq, Eq)]
pub enum NameChange {
    Nothing,
    /// This id in place of its own.
    Id(String),
    /// A twin with this id or path. A file keeps its own, since a library may spell that out.
    Twin(String),
}

pub fn need(at: &Position, opened: &Opened, index: usize) -> NameChange {
    let member = &opened.members[index];
    match &member.role {
        _ if !at.options.wants_strict_name() => NameChange::Nothing,
        Role::Entry(id) if is_alone(at, member, id, Processor::Gfx1250) => {
            let is_replaced = at.options.device_name == Some(DeviceName::Strict);
            (if is_replaced { NameChange::Id } else { NameChange::Twin })(processor::strict_name(
                id,
            ))
        }
        Role::File => {
            let is_free = |twin: &String| {
                let twin = paths::joined("", twin);
                opened.members.iter().all(|other| paths::joined("", &other.name) != twin)
            };
            target::strict_kpack_path(&member.name)
                .filter(is_free)
                .map_or(NameChange::Nothing, NameChange::Twin)
        }
        _ => NameChange::Nothing,
    }
}

fn rivals<'a>(at: &'a Position, member: &'a Member) -> impl Iterator<Item = &'a String> {
    member.rivals.iter().chain(at.rivals.iter())
}

/// Whether the entry has this name, and no entry serves an A0 under its other one.
fn is_alone(at: &Position, member: &Member, id: &str, name: Processor) -> bool {
    let serves = |rival: &String| match target::a0_name(rival) {
        Some(other) if other != name => target::have_a_device_in_common(id, rival),
        // Of two entries that differ only in their stepping, the one for A0 gets the new name.
        Some(_) => {
            id.contains(B0_FEATURE) && !rival.contains(B0_FEATURE) && {
                processor::plain_name(id) == processor::plain_name(rival)
            }
        }
        None => false,
    };
    target::a0_name(id) == Some(name) && !rivals(at, member).any(serves)
}

/// Reports `need` for the member's objects, which are those from `first` on. Returns what of it a
/// rewrite is to meet.
pub fn report(
    at: &Position,
    member: &Member,
    need: NameChange,
    found: &mut Found,
    first: usize,
) -> NameChange {
    let objects = &mut found.objects[first..];
    let Some(object) = objects.first_mut() else { return NameChange::Nothing };
    let mut warn = |message: &'static str| {
        object.warnings.push(Warning { rule: None, place: None, message: message.into() });
    };
    if need == NameChange::Nothing {
        let wants_plain = at.options.device_name.is_some_and(|it| it != DeviceName::Strict);
        if matches!(&member.role, Role::Entry(id)
            if wants_plain && is_alone(at, member, id, Processor::Gfx1250Strict))
        {
            warn(NOT_FOUND_AS_PLAIN);
        }
        return need;
    }
    if at.frozen.is_some() {
        let advice = "its name cannot be changed where it lies; run the program with --run";
        at.skip(SkippedKind::Embedded, format!("{NOT_FOUND_AS_STRICT}, and {advice}"), found);
        return NameChange::Nothing;
    }
    if at.purpose == Purpose::Check {
        warn(NOT_FOUND_AS_STRICT);
    }
    for object in objects {
        (object.is_misnamed, object.is_changed) = (true, true);
    }
    if at.purpose == Purpose::Rewrite { need } else { NameChange::Nothing }
}

/// The id for an entry whose code has been rewritten, if its own says that the code is for B0.
pub fn without_stepping(
    at: &Position,
    member: &Member,
    found: &Found,
    first: usize,
) -> Option<String> {
    let Role::Entry(id) = &member.role else { return None };
    let mut counts = found.objects[first..].iter().flat_map(|object| &object.counts);
    let is_for_a0 = at.options.converts_to_a0(at.options.processor)
        && counts.all(|sites| sites.action != Action::Skipped);
    let mut free = ["", A0_FEATURE].into_iter().map(|feature| id.replace(B0_FEATURE, feature));
    free.find(|new| is_for_a0 && new != id && rivals(at, member).all(|rival| rival != new))
}
