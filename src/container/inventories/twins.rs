//! The second name of a kpack archive. A comparison passes over it while it has the first's bytes.

use super::inventory::{Inventory, PathIndex};
use crate::container::format::{Opened, Role};
use crate::container::workspace::Workspace;
use crate::container::{position, target};
use crate::error::Result;

pub fn find(
    opened: &mut Opened,
    paths: &PathIndex,
    workspace: &Workspace,
) -> Result<Vec<Box<dyn Inventory>>> {
    for (path, &first) in paths.0.iter().filter(|_| workspace.is_comparing) {
        let Some(path) = target::strict_kpack_path(path) else { continue };
        let Some(&second) = paths.0.get(&path) else { continue };
        let digest = |index| position::digest(&opened.read(index, workspace).ok()?).ok();
        let linked = paths.resolve(&opened.members, "", &path);
        if linked == Some(first) || digest(first).is_some_and(|it| Some(it) == digest(second)) {
            opened.members[second].role = Role::Derived;
            opened.members[second].attributes.clear();
        }
    }
    Ok(Vec::new())
}
