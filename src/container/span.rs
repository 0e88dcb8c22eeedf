//! Bundles and offload binaries among other bytes, as linkers leave them: end to end, with zeros between.

use super::fields::Fields;
use super::format::{Member, Role};
use super::workspace::Workspace;
use crate::error::{Error, Result};
use std::ops::Range;

/// HIP puts bundles, and the code objects in them, on page boundaries.
pub const BUNDLE_ALIGNMENT: usize = 4096;
const UNKNOWN_BYTES: &str = "these bytes are in no known format, and may hide GPU code";

pub struct Span {
    pub range: Range<usize>,
    /// Its size once it is decompressed.
    pub expanded: u64,
    /// Why its format or version is unknown. It then takes all the rest of the bytes.
    pub unknown: Option<String>,
}

impl Span {
    pub fn at(bytes: &[u8], start: usize, workspace: &Workspace) -> Result<Span> {
        let rest = &bytes[start..];
        let framing =
            workspace.framing(rest).ok_or_else(|| Error::WrongInput(UNKNOWN_BYTES.into()));
        match framing.and_then(|framing| (framing.measure)(rest)) {
            Ok((size, expanded)) => {
                Ok(Span { range: start..start + size, expanded, unknown: None })
            }
            Err(Error::WrongInput(why)) => {
                Ok(Span { range: start..bytes.len(), expanded: 0, unknown: Some(why) })
            }
            Err(error) => Err(error),
        }
    }

    /// Those from `start` to the end of `bytes`.
    pub fn all(bytes: &[u8], mut start: usize, workspace: &Workspace) -> Result<Vec<Span>> {
        let mut spans = Vec::new();
        while let Some(zeros) = bytes[start..].iter().position(|&byte| byte != 0) {
            let span = Span::at(bytes, start + zeros, workspace);
            let span = span.map_err(|error| match start + zeros {
                0 => error,
                offset => error.within(&format!("offset {offset:#x}")),
            });
            start = spans.push_mut(span?).range.end;
            Fields::new("sequence of bundles", bytes).count(spans.len() as u64)?;
        }
        Ok(spans)
    }

    pub fn is_known(&self) -> bool {
        self.unknown.is_none()
    }

    pub fn member<'a>(&self, name: String, bytes: &'a [u8]) -> Member<'a> {
        let role = self.unknown.clone().map_or(Role::Payload, Role::Unreadable);
        Member { size: self.expanded, ..Member::new(name, role, &bytes[self.range.clone()]) }
    }
}
