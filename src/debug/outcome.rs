//! Gathers the new sections, and the warnings about what was lost.

use super::Obstacle;
use super::sections::{Name, Sections};
use object::elf;
use std::cell::RefCell;

/// A file of 2 GiB cannot be read back, and the new code needs room too.
const MAX_FILE_SIZE: usize = 3 << 29;
/// The sections that a rewrite may add, with some to spare.
const NEW_SECTIONS: usize = 8;

#[derive(Default)]
pub struct NewDebugData {
    /// Those that are loaded must follow each other in this order, each at a multiple of 8.
    pub sections: Vec<NewSection>,
    pub warnings: Vec<String>,
}

/// Never compressed. A section is dropped by making it empty, so that the others keep their indices.
pub struct NewSection {
    pub name: &'static str,
    /// Of the section that it replaces.
    pub index: Option<usize>,
    pub is_loaded: bool,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Draft {
    contents: RefCell<Vec<(Name, Vec<u8>)>>,
    losses: RefCell<Vec<(&'static str, Obstacle)>>,
}

impl Draft {
    pub fn replace(&self, name: Name, bytes: Vec<u8>) {
        let mut contents = self.contents.borrow_mut();
        contents.retain(|(earlier, _)| *earlier != name);
        contents.push((name, bytes));
    }

    pub fn drop_entries(&self) {
        let names = Name::OF_ENTRIES.into_iter().chain(Name::BESIDE_ENTRIES);
        names.for_each(|name| self.replace(name, Vec::new()));
    }

    /// Says each thing once.
    pub fn warn(&self, loss: &'static str, problem: Obstacle) {
        let mut losses = self.losses.borrow_mut();
        if !losses.contains(&(loss, problem)) {
            losses.push((loss, problem));
        }
    }

    pub fn finish(self, sections: &Sections) -> NewDebugData {
        let object = sections.object;
        let size: usize = self.contents.borrow().iter().map(|(_, bytes)| bytes.len()).sum();
        if object.bytes.len() + size > MAX_FILE_SIZE
            || object.sections.len() + NEW_SECTIONS >= elf::SHN_LORESERVE.into()
        {
            self.warn("all of it was dropped", Obstacle("the file has no room for it"));
            self.drop_entries();
            self.contents.borrow_mut().iter_mut().for_each(|(_, bytes)| bytes.clear());
        }

        let mut outcome = NewDebugData::default();
        for (name, mut bytes) in self.contents.take() {
            let is_new = !sections.has(name) && !bytes.is_empty();
            let vacancy = is_new.then(|| sections.vacancy(name));
            for index in sections.indices(name).map(Some).chain(vacancy) {
                let bytes = std::mem::take(&mut bytes);
                let is_loaded = index.and_then(|index| sections.address(index)).is_some();
                outcome.sections.push(NewSection { name: name.text(), index, is_loaded, bytes });
            }
        }
        let describe = |(loss, Obstacle(why))| format!("debug data: {loss}, because {why}");
        outcome.warnings = self.losses.take().into_iter().map(describe).collect();
        outcome
    }
}
