//! The `RECORD` files of installed Python packages, which hold a hash of each of their files.

use super::tree::{Tree, TreeFile};
use crate::console::shown;
use crate::output::lexically_normal;
use anyhow::{Context, Result, bail};
use hotswap::files::{Contents, updated_record};
use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

/// If `name` is a `RECORD`, the folder that its paths start from.
fn base(name: &Path) -> Option<&Path> {
    let folder = name.parent().filter(|_| name.ends_with("RECORD"))?;
    folder.parent().filter(|_| folder.extension().is_some_and(|it| it == "dist-info"))
}

/// If `file` is a `RECORD`, and its copy in `root` is wrong about one of `names`, the right text.
/// These are all the files with GPU code, so that a rerun finishes what a killed one began.
pub fn updated(
    tree: &Tree,
    root: &Path,
    file: &TreeFile,
    names: &HashSet<PathBuf>,
) -> Result<Option<Vec<u8>>> {
    let Some(base) = base(&file.name).filter(|_| !names.is_empty()) else { return Ok(None) };
    let path = root.join(&file.name);
    let text = fs::read(&path).with_context(|| format!("cannot read {}", shown(&path)))?;
    let contents = |listed: &str| {
        let name = listed_name(tree, base, listed).filter(|name| names.contains(name));
        let contents = name.map(|name| Contents::open(&root.join(name))).transpose();
        contents.map_err(|error| hotswap::Error::Io(format!("cannot read {listed}: {error}")))
    };
    Ok(updated_record(&text, contents)?)
}

fn listed_name(tree: &Tree, base: &Path, listed: &str) -> Option<PathBuf> {
    let path = lexically_normal(&tree.resolved_root.join(base).join(listed));
    Some(path.strip_prefix(&tree.resolved_root).ok()?.into())
}

/// The files that a signed `RECORD` lists, each with that signature.
pub fn signed_files(tree: &Tree) -> HashMap<PathBuf, PathBuf> {
    let mut signed = HashMap::new();
    for (file, base) in tree.files.iter().filter_map(|file| Some((file, base(&file.name)?))) {
        let record = tree.root.join(&file.name);
        let signatures = ["jws", "p7s"].map(|extension| record.with_extension(extension));
        let Some(signature) = signatures.into_iter().find(|path| path.exists()) else { continue };
        // One that cannot be read is reported when its turn comes.
        let _ = updated_record(&fs::read(record).unwrap_or_default(), |listed| {
            signed.extend(listed_name(tree, base, listed).map(|name| (name, signature.clone())));
            Ok(None)
        });
    }
    signed
}

pub fn require_unsigned(path: &Path, signature: Option<&PathBuf>) -> Result<()> {
    let Some(signature) = signature else { return Ok(()) };
    bail!(
        "{}: a rewrite would break the signature {}; remove that first",
        shown(path),
        shown(signature)
    )
}
