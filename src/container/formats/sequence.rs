//! Several bundles or offload binaries in a row, or one with padding after it.

use crate::container::content::Content;
use crate::container::format::{self, Container, ContainerFormat, NewMember, Opened};
use crate::container::span::Span;
use crate::container::splice::Overwrites;
use crate::container::workspace::Workspace;
use crate::error::Result;
use std::collections::BTreeSet;
use std::sync::Arc;

struct Concatenation<'a> {
    bytes: &'a [u8],
    spans: Vec<Span>,
    alignment: usize,
}

/// `None` if `bytes` are just one container, of the format `first`.
pub fn open<'a>(
    first: &ContainerFormat,
    bytes: &'a [u8],
    workspace: &Workspace,
) -> Result<Option<Opened<'a>>> {
    let Some(framing) = first.framing else { return Ok(None) };
    let spans = Span::all(bytes, 0, workspace)?;
    let mut members = match &spans[..] {
        [only] if only.range.end == bytes.len() => return Ok(None),
        [only] => vec![only.member(String::new(), bytes)],
        all => {
            let named =
                |(index, span): (_, &Span)| span.member(format!("{} {index}", framing.noun), bytes);
            all.iter().enumerate().map(named).collect()
        }
    };
    let ids = spans.iter().map(|span| (framing.ids)(&bytes[span.range.clone()]));
    let mut rest = members.iter_mut();
    for (count, rivals) in units(ids) {
        let rivals: Arc<[_]> = rivals.into_iter().collect();
        rest.by_ref().take(count).for_each(|member| member.rivals = rivals.clone());
    }
    Ok(Some(Opened::new(members, Concatenation { bytes, spans, alignment: framing.alignment })))
}

/// How many containers each translation unit has, and their ids. A repeated id starts the next.
fn units(ids: impl Iterator<Item = Vec<String>>) -> Vec<(usize, BTreeSet<String>)> {
    let mut units = Vec::<(usize, BTreeSet<String>)>::new();
    for ids in ids {
        match units.last_mut().filter(|unit| ids.iter().all(|id| !unit.1.contains(id))) {
            Some((count, known)) => {
                *count += 1;
                known.extend(ids);
            }
            None => units.push((1, ids.into_iter().collect())),
        }
    }
    units
}

impl Container for Concatenation<'_> {
    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        workspace: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        let outputs = format::loaded(edits)?;
        let all = self.spans.iter().zip(&outputs);
        let new = all.filter_map(|(span, new)| Some((span.range.clone(), new.as_deref()?)));
        Ok(Overwrites::new(self.bytes, new, self.alignment).bytes(&workspace.buffers)?.into())
    }
}
