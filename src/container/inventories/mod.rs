//! Files of an archive that record the hashes of its other files, and so must follow them.

#[cfg(feature = "archives")]
pub mod image;
mod inventory;
#[cfg(feature = "archives")]
pub mod record;
mod sealed;
mod twins;

use super::format::{NewMember, Opened, Role};
use super::workspace::Workspace;
use crate::error::Result;
use inventory::{Find, Inventory, PathIndex};
use std::collections::HashMap;

/// In the order in which they are brought up to date.
const KINDS: &[Find] = &[
    twins::find,
    #[cfg(feature = "archives")]
    image::find,
    #[cfg(feature = "archives")]
    record::find,
    sealed::find,
];

#[derive(Default)]
pub struct Inventories {
    all: Vec<Box<dyn Inventory>>,
    /// For members whose own names change with their contents.
    names: HashMap<usize, String>,
}

impl Inventories {
    /// Also gives the members their roles.
    pub fn find(opened: &mut Opened, workspace: &Workspace) -> Result<Inventories> {
        let mut found = Inventories::default();
        if opened.members.iter().any(|member| member.role == Role::File) {
            let paths = PathIndex::new(&opened.members);
            for find in KINDS {
                found.all.extend(find(opened, &paths, workspace)?);
            }
            found.names = found.all.iter().flat_map(|inventory| inventory.names()).collect();
        }
        Ok(found)
    }

    /// What the member is called in locations. A rewrite does not change it.
    pub fn name<'a>(&'a self, opened: &'a Opened, index: usize) -> &'a str {
        self.names.get(&index).unwrap_or(&opened.members[index].name)
    }

    /// The order in which to visit the members. A rewrite does not change that either.
    pub fn order(&self, opened: &Opened) -> Vec<usize> {
        let mut order: Vec<_> = (0..opened.members.len()).collect();
        order.sort_by_key(|index| self.names.get(index).map(|name| (name.len(), name)));
        order
    }

    pub fn update(
        &self,
        opened: &Opened,
        edits: &mut [Option<NewMember>],
        workspace: &Workspace,
    ) -> Result<()> {
        self.all.iter().try_for_each(|inventory| inventory.update(opened, edits, workspace))
    }

    pub fn stale_hashes(
        &self,
        opened: &Opened,
        workspace: &Workspace,
    ) -> Result<Vec<(usize, &'static str)>> {
        let each = self.all.iter().map(|inventory| inventory.stale_hashes(opened, workspace));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }
}
