//! A Python package's `RECORD`, in a wheel or installed: a line for each file, with its hash and size.

use super::inventory::{self, Inventory, PathIndex, broken_signature};
use crate::container::content::Content;
use crate::container::format::{Edit, Opened, Role};
use crate::container::paths;
use crate::container::workspace::Workspace;
use crate::error::Result;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use std::collections::HashMap;

const SIGNATURES: [&str; 2] = [".jws", ".p7s"];

struct Record {
    index: usize,
    text: Vec<u8>,
    /// The member for each path that it lists.
    listed: HashMap<String, usize>,
    signature: Option<String>,
}

/// A line with a hash.
struct Line<'a> {
    path: String,
    /// The path as it is spelled, which may be in quotes.
    start: &'a str,
    hash_and_size: &'a str,
    end: &'a str,
}

fn parse(line: &[u8]) -> Option<Line<'_>> {
    let line = str::from_utf8(line).ok()?;
    let (fields, end) = line.split_at(line.trim_end_matches(['\r', '\n']).len());
    let (start, hash) = fields.rsplit_once(',')?.0.rsplit_once(',')?;
    let quoted = start.strip_prefix('"').and_then(|path| path.strip_suffix('"'));
    let path = quoted.map_or_else(|| start.into(), |path| path.replace("\"\"", "\""));
    (!hash.is_empty()).then(|| Line { path, start, hash_and_size: &fields[start.len() + 1..], end })
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn hash_and_size(content: &Content) -> Result<String> {
    Ok(format!("sha256={},{}", URL_SAFE_NO_PAD.encode(content.sha256()?), content.size()))
}

/// `text` with the lines made right for which `file` gives contents. `None` if they are.
pub fn updated<'a>(
    text: &[u8],
    mut file: impl FnMut(&str) -> Result<Option<Content<'a>>>,
) -> Result<Option<Vec<u8>>> {
    let mut new = Vec::with_capacity(text.len());
    for old in lines(text) {
        match parse(old)
            .map(|line| Ok::<_, crate::error::Error>(file(&line.path)?.map(|it| (line, it))))
            .transpose()?
            .flatten()
        {
            Some((line, content)) => {
                new.extend(
                    format!("{},{}{}", line.start, hash_and_size(&content)?, line.end).bytes(),
                );
            }
            None => new.extend(old),
        }
    }
    Ok((new != text).then_some(new))
}

pub fn find(
    opened: &mut Opened,
    paths: &PathIndex,
    workspace: &Workspace,
) -> Result<Vec<Box<dyn Inventory>>> {
    let mut found: Vec<_> =
        paths.0.iter().filter(|(path, _)| path.ends_with(".dist-info/RECORD")).collect();
    // That of a vendored package is itself listed in the one above it.
    found.sort_by_key(|(path, _)| std::cmp::Reverse(path.matches('/').count()));
    let mut records = Vec::new();
    for (path, &index) in found {
        if opened.members[index].role != Role::File {
            continue;
        }
        let Some(text) = inventory::read(opened, index, workspace)? else { continue };
        // What is no text is no list of files, and must be examined like any other file.
        if text.contains(&0) {
            continue;
        }
        let root = paths::split(paths::split(path).0).0;
        let resolve =
            |line: Line| paths.resolve(&opened.members, root, &line.path).map(|it| (line.path, it));
        let listed = lines(&text).filter_map(parse).filter_map(resolve).collect();
        let mut signatures = SIGNATURES.iter().map(|suffix| format!("{path}{suffix}"));
        let signature = signatures.find(|signature| paths.0.contains_key(signature));
        let member = &mut opened.members[index];
        member.role = Role::Derived;
        if workspace.is_comparing {
            let without_hash = |line| parse(line).map_or(line, |line| line.start.as_bytes());
            member.attributes.extend(lines(&text).flat_map(without_hash));
        }
        records.push(Box::new(Record { index, text, listed, signature }) as _);
    }
    Ok(records)
}

impl Inventory for Record {
    fn update(&self, _: &Opened, edits: &mut [Option<Edit>], _: &Workspace) -> Result<()> {
        let edit = |path: &str| edits[*self.listed.get(path)?].as_ref();
        let Some(text) = updated(&self.text, |path| Ok(edit(path).map(|it| it.content.clone())))?
        else {
            return Ok(());
        };
        edits[self.index] = Some(Edit::new(text));
        self.signature.as_ref().map_or(Ok(()), |name| Err(broken_signature(name)))
    }

    fn stale_hashes(
        &self,
        opened: &Opened,
        workspace: &Workspace,
    ) -> Result<Vec<(usize, &'static str)>> {
        let mut stale = Vec::new();
        for line in lines(&self.text).filter_map(parse) {
            let Some(&index) = self.listed.get(&line.path) else { continue };
            let actual = opened.read(index, workspace).and_then(|content| hash_and_size(&content));
            if !actual.is_ok_and(|actual| actual == line.hash_and_size) {
                stale.push((index, "RECORD has another hash or size for it"));
            }
        }
        Ok(stale)
    }
}
