//! Debug and unwind data. Only addresses are rewritten: expressions and frame rules are copied as
//! bytes, and every entry of `.debug_info` keeps its offset, so that nothing that points at one
//! has to be understood.

mod abbreviations;
mod aranges;
mod budget;
mod bytes;
mod cie;
mod frame_rules;
mod frames;
mod holders;
mod info;
mod line_encoder;
mod line_tables;
mod lines;
mod list_section;
mod lists;
mod map;
mod outcome;
mod sections;
mod source;
mod units;

pub use map::{AddressMap, CodeRun, Placements};
pub use outcome::{NewDebugData, NewSection};
pub use source::source_lines;

use crate::address::Address;
use crate::elf::CodeObject;
use budget::Allowance;
use outcome::Draft;
use sections::{Name, Sections};

/// Why some data cannot be converted.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Obstacle(&'static str);

const DAMAGED: Obstacle = Obstacle("the data is damaged, or in an unknown format");

impl From<gimli::Error> for Obstacle {
    fn from(_: gimli::Error) -> Obstacle {
        DAMAGED
    }
}

type Result<T> = std::result::Result<T, Obstacle>;

/// The conversion of sections that stand or fall together.
struct Conversion<'a> {
    sections: &'a Sections<'a>,
    map: &'a AddressMap,
    budget: Allowance,
    draft: &'a Draft,
}

/// The sections that describe the code as `map` has placed it. Those that are loaded get addresses
/// from `free` up. `map` is not called for an object without debug data.
pub fn follow(
    object: &CodeObject,
    map: impl FnOnce() -> AddressMap,
    free: Address,
) -> NewDebugData {
    let sections = Sections::find(object);
    if sections.is_empty() {
        return NewDebugData::default();
    }
    let (map, draft) = (map(), Draft::default());
    let code_size: usize = object.code.iter().map(|section| section.bytes.len()).sum();
    // Each has a budget of its own, so that what is wrong with one costs nothing of another.
    let task = |inputs: &[Name]| {
        let budget = Allowance::for_input(code_size + sections.size_of(inputs));
        Conversion { sections: &sections, map: &map, budget, draft: &draft }
    };

    let line_offsets = lines::follow(&task(&[Name::Line]));
    let entries = task(&Name::OF_ENTRIES);
    if let Err(problem) = info::follow(&entries, &line_offsets) {
        draft.warn("the descriptions of functions and variables were dropped", problem);
        draft.drop_entries();
    } else {
        aranges::follow(&entries);
    }
    frames::follow_debug_frame(&task(&[Name::Frame]));
    frames::follow_eh_frame(&task(&[Name::EhFrame]), free.align_up(8));
    for (name, what) in [
        (Name::GdbIndex, "GDB's index was dropped"),
        (Name::DebugLink, "the link to a separate debug file was dropped"),
    ] {
        if sections.has(name) {
            draft.warn(what, Obstacle("it has the old addresses"));
            draft.replace(name, Vec::new());
        }
    }
    draft.finish(&sections)
}
