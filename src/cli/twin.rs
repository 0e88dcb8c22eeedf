//! The second name of a kpack archive, under which an A0 that is called `gfx1250-strict` finds it.

use crate::args::{Args, DeviceNameArg};
use hotswap::Report;
use std::path::{Path, PathBuf};

pub fn of(path: &Path) -> Option<PathBuf> {
    Some(path.with_file_name(hotswap::files::strict_kpack_path(path.file_name()?.to_str()?)?))
}

/// The name that the file at `path` needs and lacks. A file that has that name is never replaced.
pub fn lacking(args: &Args, path: &Path, report: &Report) -> Option<PathBuf> {
    let is_wanted = args.device_name.is_some_and(|name| name != DeviceNameArg::Gfx1250);
    of(path).filter(|twin| {
        is_wanted && !report.objects().is_empty() && twin.symlink_metadata().is_err()
    })
}
