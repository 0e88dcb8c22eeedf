//! Several bundles or offload binaries in a row, or one with padding after it.

use crate::container::content::Content;
use crate::container::format::{self, Container, Edit, Format, Opened};
use crate::container::span::Span;
use crate::container::splice::Splice;
use crate::container::workspace::Workspace;
use crate::error::Result;

struct Sequence<'a> {
    bytes: &'a [u8],
    spans: Vec<Span>,
    alignment: usize,
}

/// `None` if `bytes` are just one container, of the format `first`.
pub fn open<'a>(
    first: &Format,
    bytes: &'a [u8],
    workspace: &Workspace,
) -> Result<Option<Opened<'a>>> {
    let Some(framing) = first.framing else { return Ok(None) };
    let spans = Span::all(bytes, 0, workspace)?;
    let members = match &spans[..] {
        [only] if only.range.end == bytes.len() => return Ok(None),
        [only] => vec![only.member(String::new(), bytes)],
        all => {
            let named =
                |(index, span): (_, &Span)| span.member(format!("{} {index}", framing.noun), bytes);
            all.iter().enumerate().map(named).collect()
        }
    };
    Ok(Some(Opened::new(members, Sequence { bytes, spans, alignment: framing.alignment })))
}

impl Container for Sequence<'_> {
    fn rebuild(
        &self,
        edits: &[Option<Edit>],
        workspace: &Workspace,
        _: usize,
    ) -> Result<Content<'static>> {
        let outputs = format::loaded(edits)?;
        let all = self.spans.iter().zip(&outputs);
        let new = all.filter_map(|(span, new)| Some((span.range.clone(), new.as_deref()?)));
        Ok(Splice::new(self.bytes, new, self.alignment).bytes(&workspace.buffers)?.into())
    }
}
