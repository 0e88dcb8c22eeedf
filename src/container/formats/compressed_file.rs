//! A file that gzip, zstd, xz or bzip2 has compressed as a whole.

use crate::container::compression::Method;
use crate::container::content::Content;
use crate::container::format::{
    Container, ContainerFormat, Member, NewMember, Opened, Opener, Role, SIGNATURE_SIZE,
};
use crate::container::workspace::Workspace;
use crate::error::{Result, malformed};

pub const FORMAT: ContainerFormat = ContainerFormat {
    recognises: |start| Method::of(start).is_some(),
    framing: None,
    is_file: true,
    open: Opener::Streamed(open),
};

struct CompressedFile<'a> {
    stream: &'a Content<'a>,
    method: Method,
}

fn open<'a>(stream: &'a Content<'a>, workspace: &Workspace) -> Result<Opened<'a>> {
    let method = Method::of(&stream.peek(0, SIGNATURE_SIZE)?);
    let method = method.ok_or_else(|| malformed("the compression method is unknown"))?;
    let mut member = Member::new("", Role::Stream, method.unpack(stream, None, workspace)?);
    if workspace.is_comparing {
        member.attributes.push(method as u8);
    }
    Ok(Opened::new(vec![member], CompressedFile { stream, method }))
}

impl Container for CompressedFile<'_> {
    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        _: &Workspace,
        jobs: usize,
    ) -> Result<Content<'static>> {
        let plain = edits[0].as_ref().map(|edit| edit.content.clone()).unwrap_or_default();
        self.method.pack(&plain, self.stream, jobs)
    }
}
