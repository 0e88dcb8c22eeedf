//! Packages whose records we do not bring up to date. Nothing in them may change.

use super::inventory::{Inventory, PathIndex, broken_signature};
use crate::container::format::{NewMember, Opened};
use crate::container::workspace::Workspace;
use crate::error::Result;

const CONDA: &str = "B0 code lies in a conda package, where it cannot be changed; install the \
                     package, and rewrite the environment";
const LOGGED: &str =
    "B0 code lies in a database with a log beside it; unpack both, and rewrite those";

/// The name of a JAR file's signature, which covers every member.
struct Signature(String);

pub fn find(
    opened: &mut Opened,
    paths: &PathIndex,
    _: &Workspace,
) -> Result<Vec<Box<dyn Inventory>>> {
    let (has, all) = (|path| paths.0.contains_key(path), || paths.0.keys());
    let is_conda = has("info/index.json") && (has("info/paths.json") || has("info/files"))
        || has("metadata.json")
            && all().any(|it| it.starts_with("pkg-") && it.ends_with(".tar.zst"));
    if is_conda {
        opened.members.iter_mut().for_each(|member| member.frozen = Some(CONDA));
    }
    // SQLite would apply the log's old pages to the new file.
    for (path, &log) in &paths.0 {
        let database =
            path.strip_suffix("db-wal").and_then(|stem| paths.0.get(&format!("{stem}db")));
        if let Some(&database) = database.filter(|_| opened.members[log].size != 0) {
            opened.members[database].frozen = Some(LOGGED);
        }
    }
    let signature = all().find(|path| path.starts_with("META-INF/") && path.ends_with(".SF"));
    Ok(signature.map(|path| Box::new(Signature(path.clone())) as _).into_iter().collect())
}

impl Inventory for Signature {
    fn update(&self, _: &Opened, _: &mut [Option<NewMember>], _: &Workspace) -> Result<()> {
        Err(broken_signature(&self.0))
    }
}
