//! Where the HSA tool is installed.

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

pub const TOOL: &str = "libhotswap_hsa.so";
pub const TOOL_LIST: &str = "HSA_TOOLS_LIB";

/// `build.rs` gives a release build a copy.
#[cfg(embedded_tool)]
static EMBEDDED: Option<&[u8]> = Some(include_bytes!(env!("HOTSWAP_EMBEDDED_TOOL")));
#[cfg(not(embedded_tool))]
static EMBEDDED: Option<&[u8]> = None;

/// The one that the user named; or else that of this build tree, tarball or wheel; or else the
/// command's own copy.
pub fn find(named: Option<PathBuf>) -> Result<PathBuf> {
    let (places, embedded) = match named.filter(|path| path != Path::new(TOOL)) {
        Some(path) => (vec![path], None),
        None => {
            let command = env::current_exe().context("cannot find this command's own file")?;
            let beside = command.with_file_name(TOOL);
            (vec![beside, command.with_file_name("../lib").join(TOOL)], EMBEDDED)
        }
    };
    // The path is made absolute, since the program may change its folder.
    if let Some(found) = places.iter().find_map(|path| path.canonicalize().ok()) {
        return Ok(found);
    }
    let missing = format!("the HSA tool is not at {places:?}");
    let embedded = embedded.with_context(|| format!("{missing}; name it in {TOOL_LIST}"))?;
    unpack(embedded).with_context(|| {
        format!("{missing}, and cannot be unpacked; name a writable folder in XDG_CACHE_HOME")
    })
}

/// Each build has a folder of its own, so that a running program keeps the tool that it began with.
fn unpack(tool: &[u8]) -> Result<PathBuf> {
    let hash: String = Sha256::digest(tool)[..8].iter().map(|byte| format!("{byte:02x}")).collect();
    let folder = cache_folder()?.join("hotswap-rewrite").join(hash);
    let path = folder.join(TOOL);
    if fs::read(&path).is_ok_and(|found| found == tool) {
        return Ok(path);
    }
    // Many ranks of one job may start at once, and none may see half a file.
    let write = || {
        fs::create_dir_all(&folder)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(tool)?;
        // The program may go on as another user.
        file.as_file().set_permissions(fs::Permissions::from_mode(0o755))?;
        anyhow::Ok(file.persist(&path)?)
    };
    write().with_context(|| format!("cannot write {path:?}"))?;
    Ok(path)
}

/// Never a shared folder such as `/tmp`, where another user could put a library of theirs.
fn cache_folder() -> Result<PathBuf> {
    let folder = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let found = folder("XDG_CACHE_HOME").or_else(|| Some(folder("HOME")?.join(".cache")));
    found.context("HOME is not set")
}
