//! Triton's cache lists each kernel's files by absolute path, in a group file beside them. A copy
//! of the cache would go on loading the original's.

use super::reach;
use crate::console::shown;
use crate::output::resolved;
use anyhow::{Context, Result};
use serde_json::Value;
use std::path::{Path, PathBuf};

const FILES: &str = "child_paths";

/// `None` if this is no group file.
fn group(path: &Path) -> Option<Value> {
    const MAX_SIZE: u64 = 1 << 20;
    let name = path.file_name()?.to_str()?;
    let is_group = name.starts_with("__grp__") && name.ends_with(".json");
    if !is_group || path.metadata().ok()?.len() > MAX_SIZE {
        return None;
    }
    serde_json::from_slice(&std::fs::read(path).ok()?)
        .ok()
        .filter(|it: &Value| it[FILES].is_object())
}

/// The paths that the file called `name` lists, if it is a group file.
pub fn listed(root: &Path, name: &Path) -> Vec<PathBuf> {
    let group = group(&root.join(name)).unwrap_or_default();
    let paths = group[FILES].as_object().into_iter().flat_map(|files| files.values());
    paths.filter_map(Value::as_str).map(PathBuf::from).collect()
}

/// If the file called `name` in `source` is a group file that names other files than those beside
/// it in `root`, the right text.
pub fn repointed(root: &Path, source: &Path, name: &Path) -> Result<Option<Vec<u8>>> {
    let Some(old) = group(&source.join(name)) else { return Ok(None) };
    let (mut new, root) = (old.clone(), resolved(root));
    let folder = root.join(name.parent().unwrap_or(Path::new("")));
    for value in new[FILES].as_object_mut().into_iter().flat_map(|files| files.values_mut()) {
        let listed = Path::new(value.as_str().unwrap_or_default());
        let own = listed.file_name().map(|name| folder.join(name)).filter(|own| own.is_file());
        // In an unpacked root file system, the path is right once that is the root.
        if let Some(own) =
            own.filter(|own| reach::target(&root, &folder, listed).as_ref() != Some(own))
        {
            let text =
                own.to_str().with_context(|| format!("Triton cannot use the path {}", shown(&own)));
            *value = text?.into();
        }
    }
    Ok((new != old).then(|| new.to_string().into_bytes()))
}
