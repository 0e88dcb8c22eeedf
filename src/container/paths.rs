//! The paths of an archive's members. They are only ever compared; nothing is written by them.

/// `path` as seen from `folder`, without `.`, `..` or a leading slash.
pub fn joined(folder: &str, path: &str) -> String {
    let mut parts = Vec::new();
    let folder = if path.starts_with('/') { "" } else { folder };
    for part in folder.split('/').chain(path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|&last| last != "..") => _ = parts.pop(),
            part => parts.push(part),
        }
    }
    parts.join("/")
}

/// The folder and the last part.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}
