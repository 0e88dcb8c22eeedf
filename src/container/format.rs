//! What a container format provides: it recognises its bytes, lists its members, and rebuilds itself.

use super::content::Content;
use super::workspace::{Framing, Workspace};
use crate::error::{Error, Result};
use crate::report::SkippedCode;
use std::sync::Arc;

/// How much of a file tells its format. Its name says nothing: a `.co` may be a bundle.
pub const SIGNATURE_SIZE: usize = 512;

pub struct ContainerFormat {
    /// Gets up to [`SIGNATURE_SIZE`] bytes.
    pub recognises: fn(&[u8]) -> bool,
    pub framing: Option<Framing>,
    /// Whether it is only ever a file, and never the payload that a runtime is given.
    pub is_file: bool,
    pub open: Opener,
}

pub enum Opener {
    /// From all its bytes in memory.
    Loaded(for<'a> fn(&'a [u8], &Workspace) -> Result<Opened<'a>>),
    /// From a content that may be larger than memory.
    #[cfg(feature = "archives")]
    Streamed(for<'a> fn(&'a Content<'a>, &Workspace) -> Result<Opened<'a>>),
}

pub struct Opened<'a> {
    pub members: Vec<Member<'a>>,
    /// Code that it has or names, and that is no member. Their locations are relative to it.
    pub skipped: Vec<SkippedCode>,
    pub container: Box<dyn Container + 'a>,
}

pub trait Container: Sync {
    /// The member's bytes, if it is not stored as they are.
    fn expand(&self, _index: usize, _: &Workspace) -> Result<Option<Content<'static>>> {
        Ok(None)
    }

    /// Why the hash that it holds for this member is not that of `content`, if so.
    fn stale_hash(&self, _index: usize, _content: &Content) -> Option<&'static str> {
        None
    }

    /// Whether a runtime that finds its own processor among the members ignores the others.
    fn prefers_exact_entry(&self) -> bool {
        false
    }

    /// Brings one new member into the form for `rebuild`. Members do this side by side.
    fn prepare(&self, new: Content<'static>, _: &Workspace) -> Result<Content<'static>> {
        Ok(new)
    }

    /// `edits` has an element for each member, and at least one is new.
    fn rebuild(
        &self,
        _edits: &[Option<NewMember>],
        _: &Workspace,
        _jobs: usize,
    ) -> Result<Content<'static>> {
        Err(Error::Internal("a member changed in a container that is only examined".into()))
    }
}

/// A container whose members are stored as they are, and cannot be changed.
pub struct ReadOnly;

impl Container for ReadOnly {}

pub struct Member<'a> {
    /// For locations. If it is empty, the member goes by its container's name.
    pub name: String,
    pub role: Role,
    /// Its bytes, unless [`Container::expand`] gives them.
    pub content: Content<'a>,
    /// What it expands to, as far as that is known.
    pub size: u64,
    /// If it cannot be changed where it lies, what to say when it needs to be.
    pub frozen: Option<&'static str>,
    /// What a rewrite must keep besides its bytes, such as an owner and a mode.
    pub attributes: Vec<u8>,
    /// The member of which it is a second name.
    pub link: Option<String>,
    /// The ids of the entries among which a runtime chooses when it looks for this code.
    pub rivals: Arc<[String]>,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Role {
    /// Meant for the GPU that its container is meant for.
    Payload,
    /// Meant for the target that this id names.
    Entry(String),
    /// A file of an archive, which may hold anything. Its name is its path.
    File,
    /// The whole of a compressed file.
    Stream,
    /// Bytes of no known layout, which are searched.
    Data,
    /// What looks like GPU code among other bytes. Nothing vouches for it being whole.
    Guess,
    /// No code, and no rewrite may change it.
    Fixed,
    /// No code, but it follows the other members, as a list of their hashes does.
    Derived,
    /// It may hide code, for this reason.
    Unreadable(String),
}

/// A member's new form.
#[derive(Clone)]
pub struct NewMember {
    pub content: Content<'static>,
    /// Its size before [`Container::prepare`].
    pub size: u64,
    /// A part of its name, and of links to it, and what replaces that. They have one length.
    pub renamed: Option<(String, String)>,
    /// An entry's new id.
    pub id: Option<String>,
    /// A member to add beside it, with its id or path. A file's twin has the same contents.
    pub twin: Option<(String, Box<NewMember>)>,
}

impl<'a> Opened<'a> {
    pub fn new(members: Vec<Member<'a>>, container: impl Container + 'a) -> Self {
        Opened { members, skipped: Vec::new(), container: Box::new(container) }
    }

    /// Adds the members and the skipped code of `other`, which has nothing to rebuild.
    pub fn with(mut self, other: Opened<'a>) -> Self {
        self.members.extend(other.members);
        self.skipped.extend(other.skipped);
        self
    }

    pub fn read(&self, index: usize, workspace: &Workspace) -> Result<Content<'a>> {
        let expanded = self.container.expand(index, workspace)?;
        Ok(expanded.unwrap_or_else(|| self.members[index].content.clone()))
    }
}

impl<'a> Member<'a> {
    pub fn new(name: impl Into<String>, role: Role, content: impl Into<Content<'a>>) -> Self {
        let (name, content) = (name.into(), content.into());
        let size = content.size();
        let (attributes, rivals) = Default::default();
        Member { name, role, content, size, frozen: None, attributes, link: None, rivals }
    }

    /// One whose bytes [`Container::expand`] gives.
    pub fn compressed(name: impl Into<String>, role: Role, size: u64) -> Self {
        Member { size, ..Member::new(name, role, Content::default()) }
    }

    pub fn frozen(self, why: &'static str) -> Self {
        Member { frozen: Some(why), ..self }
    }
}

impl NewMember {
    pub fn new(content: impl Into<Content<'static>>) -> NewMember {
        let content = content.into();
        NewMember { size: content.size(), content, renamed: None, id: None, twin: None }
    }

    /// Gives the member its new name wherever `header` has the old one.
    pub fn rename(&self, header: &mut [u8]) {
        let Some((old, new)) = &self.renamed else { return };
        for start in memchr::memmem::find_iter(header, old).collect::<Vec<_>>() {
            header[start..][..old.len()].copy_from_slice(new.as_bytes());
        }
    }
}

/// The new bytes of each member, for a container that is rebuilt in memory.
pub fn loaded(edits: &[Option<NewMember>]) -> Result<Vec<Option<super::content::Loaded<'_>>>> {
    edits.iter().map(|edit| edit.as_ref().map(|edit| edit.content.load(1)).transpose()).collect()
}

/// Each twin, with the index of its model and its name.
pub fn twins(edits: &[Option<NewMember>]) -> impl Iterator<Item = (usize, &str, &NewMember)> {
    edits.iter().enumerate().filter_map(|(index, edit)| {
        let (name, twin) = edit.as_ref()?.twin.as_ref()?;
        Some((index, name.as_str(), &**twin))
    })
}
