//! The files under examination: this machine's, or a copy of another's.

use std::path::{Path, PathBuf};

pub struct Root(PathBuf);

impl Root {
    pub fn from_environment() -> anyhow::Result<Root> {
        let named = std::env::var_os("HOTSWAP_SYSROOT").filter(|path| !path.is_empty());
        let root = PathBuf::from(named.unwrap_or("/".into()));
        anyhow::ensure!(root.is_dir(), "HOTSWAP_SYSROOT is {root:?}, which is no folder");
        Ok(Root(root))
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        path.strip_prefix("/").map_or(path.into(), |below| self.0.join(below))
    }
}

/// What a folder holds under names that start with `prefix`, sorted; nothing if it is unreadable.
pub fn entries(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let all = folder.read_dir().into_iter().flatten().flatten();
    let named = all.filter(|entry| entry.file_name().to_string_lossy().starts_with(prefix));
    let mut paths: Vec<_> = named.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}
