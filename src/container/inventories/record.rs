//! A Python package's `RECORD`, in a wheel or installed: a line for each file, with its hash and size.

use super::inventory::{self, Inventory, PathIndex, broken_signature};
use crate::container::content::Content;
use crate::container::format::{NewMember, Opened, Role};
use crate::container::paths;
use crate::container::target::strict_kpack_path;
use crate::container::workspace::Workspace;
use crate::error::Result;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use std::collections::HashMap;

const SIGNATURES: [&str; 2] = [".jws", ".p7s"];

struct WheelRecord {
    index: usize,
    text: Vec<u8>,
    /// The member for each path that it lists.
    listed: HashMap<String, usize>,
    signature: Option<String>,
}

/// A line with a hash.
struct RecordLine<'a> {
    path: String,
    /// The path as it is spelled, which may be in quotes.
    start: &'a str,
    hash_and_size: &'a str,
    end: &'a str,
}

fn parse(line: &[u8]) -> Option<RecordLine<'_>> {
    let line = str::from_utf8(line).ok()?;
    let (fields, end) = line.split_at(line.trim_end_matches(['\r', '\n']).len());
    let (start, hash) = fields.rsplit_once(',')?.0.rsplit_once(',')?;
    let quoted = start.strip_prefix('"').and_then(|path| path.strip_suffix('"'));
    let path = quoted.map_or_else(|| start.into(), |path| path.replace("\"\"", "\""));
    (!hash.is_empty()).then(|| RecordLine {
        path,
        start,
        hash_and_size: &fields[start.len() + 1..],
        end,
    })
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn hash_and_size(content: &Content) -> Result<String> {
    Ok(format!("sha256={},{}", URL_SAFE_NO_PAD.encode(content.sha256()?), content.size()))
}

/// `text` with the lines made right for which `file` gives contents, and with a line for each
/// second name of a kpack archive that it gives contents for. `None` if that changes nothing.
pub fn updated<'a>(
    text: &[u8],
    mut file: impl FnMut(&str) -> Result<Option<Content<'a>>>,
) -> Result<Option<Vec<u8>>> {
    let mut new = Vec::with_capacity(text.len());
    for old in lines(text) {
        let line = parse(old);
        let content = line.as_ref().map(|line| file(&line.path)).transpose()?.flatten();
        let Some((line, content)) = line.zip(content) else {
            new.extend(old);
            continue;
        };
        let hash = hash_and_size(&content)?;
        let is_new = |twin: &String| lines(text).filter_map(parse).all(|it| it.path != *twin);
        // With other bytes, a file of that name belongs to another package.
        if let Some(twin) = strict_kpack_path(&line.path).filter(is_new)
            && file(&twin)?.as_ref().map(hash_and_size).transpose()?.as_ref() == Some(&hash)
        {
            let start = line.start.replace(paths::split(&line.path).1, paths::split(&twin).1);
            let end = if line.end.is_empty() { "\n" } else { line.end };
            new.extend(format!("{start},{hash}{end}").bytes());
        }
        new.extend(format!("{},{hash}{}", line.start, line.end).bytes());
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
        let resolve = |line: RecordLine| {
            paths.resolve(&opened.members, root, &line.path).map(|it| (line.path, it))
        };
        let listed: HashMap<_, _> = lines(&text).filter_map(parse).filter_map(resolve).collect();
        let mut signatures = SIGNATURES.iter().map(|suffix| format!("{path}{suffix}"));
        let signature = signatures.find(|signature| paths.0.contains_key(signature));
        if workspace.is_comparing {
            let is_twin = |line: &RecordLine| {
                let index = paths.0.get(&paths::joined(root, &line.path));
                line.path.ends_with(".kpack")
                    && index.is_some_and(|&index| opened.members[index].role == Role::Derived)
            };
            let without_hash = |text| match parse(text) {
                Some(line) if is_twin(&line) => &[],
                line => line.map_or(text, |line| line.start.as_bytes()),
            };
            let kept: Vec<u8> = lines(&text).flat_map(without_hash).copied().collect();
            opened.members[index].attributes.extend(kept);
        }
        opened.members[index].role = Role::Derived;
        records.push(Box::new(WheelRecord { index, text, listed, signature }) as _);
    }
    Ok(records)
}

impl Inventory for WheelRecord {
    fn update(&self, _: &Opened, edits: &mut [Option<NewMember>], _: &Workspace) -> Result<()> {
        let twins: HashMap<_, _> = (self.listed.iter())
            .filter(|(_, index)| edits[**index].as_ref().is_some_and(|edit| edit.twin.is_some()))
            .filter_map(|(path, index)| Some((strict_kpack_path(path)?, index)))
            .collect();
        let edit =
            |path: &str| edits[*self.listed.get(path).or(twins.get(path).copied())?].as_ref();
        let Some(text) = updated(&self.text, |path| Ok(edit(path).map(|it| it.content.clone())))?
        else {
            return Ok(());
        };
        edits[self.index] = Some(NewMember::new(text));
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
