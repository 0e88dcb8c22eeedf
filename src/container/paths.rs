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

/// Whether `pattern`, which is joined already, gives `path` for some processor.
pub fn names_kpack(pattern: &str, path: &str) -> bool {
    const PROCESSOR: &str = "@GFXARCH@";
    // This spares nearly all members of a large archive the rest.
    if !path.ends_with(pattern.rsplit(['/', '@']).next().unwrap_or_default()) {
        return false;
    }
    let path = joined("", path);
    let Some((start, _)) = pattern.split_once(PROCESSOR) else { return path == pattern };
    let rest = path.strip_prefix(start).filter(|rest| rest.starts_with("gfx")).unwrap_or_default();
    let end = rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '-').unwrap_or(rest.len());
    end != 0 && pattern.replace(PROCESSOR, &rest[..end]) == path
}
