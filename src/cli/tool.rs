//! Where the HSA tool is installed.

use anyhow::{Context, Result};
use std::env;
use std::path::{Path, PathBuf};

pub const TOOL: &str = "libhotswap_hsa.so";
pub const TOOL_LIST: &str = "HSA_TOOLS_LIB";

/// The one that the user named, or else that of this build tree or tarball.
pub fn find(named: Option<PathBuf>) -> Result<PathBuf> {
    let places = match named.filter(|path| path != Path::new(TOOL)) {
        Some(path) => vec![path],
        None => {
            let command = env::current_exe().context("cannot find this command's own file")?;
            vec![command.with_file_name(TOOL), command.with_file_name("../lib").join(TOOL)]
        }
    };
    // The path is made absolute, since the program may change its folder.
    let found = places.iter().find_map(|path| path.canonicalize().ok());
    found.with_context(|| format!("the HSA tool is not at {places:?}; name it in {TOOL_LIST}"))
}
