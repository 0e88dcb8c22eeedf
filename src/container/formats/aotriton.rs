//! AOTriton's `.aks2` file: a header, and one xz stream of a directory and the kernels that it lists.

use crate::container::compression::Method;
use crate::container::content::Content;
use crate::container::fields::{self, Fields};
use crate::container::format::{
    Container, ContainerFormat, Member, NewMember, Opened, Opener, Role,
};
use crate::container::workspace::Workspace;
use crate::error::{Error, Result};
use std::ops::Range;

pub const FORMAT: ContainerFormat = ContainerFormat {
    // Text that starts with these letters has no zero in the high bytes of the count.
    recognises: |start| start.starts_with(MAGIC) && start.get(11).is_none_or(|&byte| byte == 0),
    framing: None,
    is_file: true,
    open: Opener::Streamed(open),
};

const NAME: &str = "AOTriton kernel file";
const MAGIC: &[u8] = b"AKS2";
const HEADER_SIZE: usize = 16;
/// A record has the LDS size and the thread count, then these, then the name.
const OFFSET: usize = 8;
const SIZE: usize = 12;
const NAME_SIZE: usize = 16;
const RECORD_SIZE: usize = 20;

struct KernelFile<'a> {
    header: Vec<u8>,
    stream: Content<'a>,
    directory: Vec<u8>,
    images: Content<'static>,
    /// Where each record is, and its image.
    records: Vec<(usize, Range<u64>)>,
}

fn open<'a>(content: &'a Content<'a>, workspace: &Workspace) -> Result<Opened<'a>> {
    let header = content.peek(0, HEADER_SIZE)?;
    let number = |offset| Fields::new(NAME, &header).number(offset, 4);
    let (expanded, count, directory_size) = (number(4)?, number(8)?, number(12)?);
    let stream = content.slice(HEADER_SIZE as u64..content.size());
    let plain = Method::Xz.unpack(&stream, Some(expanded), workspace)?;
    let directory = plain.slice(0..directory_size).into_buffer()?.into_vec();
    let (fields, images) = (Fields::new(NAME, &directory), plain.slice(directory_size..expanded));
    fields.range(0, directory_size)?;
    let (mut members, mut records, mut record) = (Vec::new(), Vec::new(), 0);
    for _ in 0..fields.count(count)? {
        let (start, size) = (fields.number(record + OFFSET, 4)?, fields.number(record + SIZE, 4)?);
        let name =
            fields.range((record + RECORD_SIZE) as u64, fields.number(record + NAME_SIZE, 4)?)?;
        let text = &directory[name.clone()];
        let text = fields::name(text.strip_suffix(&[0]).unwrap_or(text));
        let mut member = Member::new(text, Role::Payload, images.slice(start..start + size));
        if member.size != size {
            return Err(Error::Malformed(format!("the {NAME} ends inside it")).within(&member.name));
        }
        member.attributes.extend(&directory[record..][..OFFSET]);
        members.push(member);
        records.push((record, start..start + size));
        record = name.end;
    }
    fields.require_disjoint(records.iter().map(|(_, it)| it.start as usize..it.end as usize))?;
    Ok(Opened::new(members, KernelFile { header, stream, directory, images, records }))
}

fn set(bytes: &mut [u8], offset: usize, number: u64) -> Result<()> {
    let too_large = |_| Error::TooLarge(format!("the {NAME} would pass 4 GiB"));
    bytes[offset..][..4].copy_from_slice(&u32::try_from(number).map_err(too_large)?.to_le_bytes());
    Ok(())
}

impl Container for KernelFile<'_> {
    fn rebuild(
        &self,
        edits: &[Option<NewMember>],
        _: &Workspace,
        jobs: usize,
    ) -> Result<Content<'static>> {
        let (mut directory, mut images) = (self.directory.clone(), Content::default());
        for ((record, old), edit) in self.records.iter().zip(edits) {
            let image = edit
                .as_ref()
                .map_or_else(|| self.images.slice(old.clone()), |it| it.content.clone());
            set(&mut directory, record + OFFSET, images.size())?;
            set(&mut directory, record + SIZE, image.size())?;
            images.append(image);
        }
        let (mut plain, mut header) = (Content::from(directory), self.header.clone());
        plain.append(images);
        set(&mut header, MAGIC.len(), plain.size())?;
        let mut file = Content::from(header);
        file.append(Method::Xz.pack(&plain, &self.stream, jobs)?);
        Ok(file)
    }
}
