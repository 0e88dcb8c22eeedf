//! What each kind of inventory provides.

use crate::container::format::{Member, NewMember, Opened};
use crate::container::paths;
use crate::container::workspace::Workspace;
use crate::error::{Error, Result};
use std::collections::BTreeMap;

/// Finds those of one kind, and marks their own files as derived.
pub type Find = fn(&mut Opened, &PathIndex, &Workspace) -> Result<Vec<Box<dyn Inventory>>>;

pub trait Inventory: Sync {
    /// Adds the edits that the others call for.
    fn update(&self, opened: &Opened, edits: &mut [Option<NewMember>], _: &Workspace)
    -> Result<()>;

    /// The members that are not what it says, and what follows from that.
    fn stale_hashes(&self, _: &Opened, _: &Workspace) -> Result<Vec<(usize, &'static str)>> {
        Ok(Vec::new())
    }

    /// Lasting names for members that are named after their contents.
    fn names(&self) -> Vec<(usize, String)> {
        Vec::new()
    }
}

/// The members by path. Of two with one path, unpacking leaves the later.
pub struct PathIndex(pub BTreeMap<String, usize>);

impl PathIndex {
    pub fn new(members: &[Member]) -> PathIndex {
        PathIndex(members.iter().map(|member| paths::joined("", &member.name)).zip(0..).collect())
    }

    /// The member that `path` leads to from `folder`, through any links.
    pub fn resolve(&self, members: &[Member], folder: &str, path: &str) -> Option<usize> {
        const MAX_LINKS: usize = 40;
        let mut path = paths::joined(folder, path);
        for _ in 0..MAX_LINKS {
            let index = *self.0.get(&path)?;
            let Some(target) = &members[index].link else { return Some(index) };
            path = paths::joined(paths::split(&path).0, target);
        }
        None
    }
}

/// An inventory's own bytes. `None` if they cannot be had; the walk then reports the member.
pub fn read(opened: &Opened, index: usize, workspace: &Workspace) -> Result<Option<Vec<u8>>> {
    const MAX_SIZE: u64 = 64 << 20;
    if opened.members[index].size > MAX_SIZE {
        let error = Error::TooLarge("it passes the limit of 64 MiB for a list of files".into());
        return Err(error.within(&opened.members[index].name));
    }
    match opened.read(index, workspace) {
        Err(Error::Malformed(_)) => Ok(None),
        content => Ok(Some(content?.into_buffer()?.into_vec())),
    }
}

pub fn broken_signature(name: &str) -> Error {
    let why = "a rewrite would break this signature; remove it, rewrite, and sign the result";
    Error::WrongInput(why.into()).within(name)
}
