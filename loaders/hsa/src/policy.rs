//! What a load gets: the program's bytes, rewritten ones, or a refusal.

use crate::abi::Status;
use crate::cache::{Cache, Cached};
use crate::device::{Device, Stepping};
use crate::settings::{Level, SETTINGS};
use crate::source::{Kind, Source};
use hotswap::{Error, Rewritten, printable};
use hotswap_boundary::{contain, explain, log, summary, warnings};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::{Arc, LazyLock};
use twox_hash::XxHash3_64;

/// The settings never change, so they are no part of the key.
static CACHE: LazyLock<Cache<(u64, Stepping), Decision>> =
    LazyLock::new(|| Cache::new(SETTINGS.cache_budget));

pub type Code = Arc<Rewritten<'static>>;

/// `None` means the program's own bytes.
pub type Decision = Result<Option<Code>, Refusal>;

#[derive(Clone)]
pub struct Refusal {
    pub status: Status,
    pub reason: String,
}

pub fn refusal(status: Status, reason: impl std::fmt::Display) -> Refusal {
    Refusal { status, reason: reason.to_string() }
}

impl Cached for Decision {
    fn weight(&self) -> Option<usize> {
        match self {
            Ok(code) => Some(code.as_ref().map_or(0, |code| code.bytes().len())),
            Err(Refusal { status: Status::OUT_OF_RESOURCES, .. }) => None,
            Err(refusal) => Some(refusal.reason.len()),
        }
    }
}

/// Whether code for this device may have to change.
pub fn is_covered(device: Device) -> bool {
    match device {
        Device::Gfx1250(Stepping::A0) | Device::Unknown => true,
        Device::Gfx1250(Stepping::B0) => SETTINGS.covers_b0,
        Device::Other => false,
    }
}

/// `source` is `None` for a reader that was made behind the tool's back.
pub fn decide(device: Device, source: Option<&Source>) -> Decision {
    if !is_covered(device) {
        return Ok(None);
    }
    let bytes = source.map(Source::bytes);
    let kind = bytes.and_then(Result::ok).map_or(Kind::Examinable, Kind::of);
    if kind != Kind::Examinable {
        if kind == Kind::Generic && SETTINGS.level >= Level::Warning {
            let risk = match device {
                Device::Gfx1250(Stepping::B0) => "without the changes that were asked for",
                _ => "and may fail on A0",
            };
            log("warning: ", &format!("gfx12-5-generic code is loaded as it is, {risk}"));
        }
        return Ok(None);
    }
    match (bytes, device) {
        (_, Device::Unknown | Device::Other) => {
            Err(refusal(Status::INVALID_AGENT, "the runtime does not tell if the device is an A0"))
        }
        (None, _) => Err(refusal(
            Status::INVALID_CODE_OBJECT_READER,
            "its reader was destroyed, or was made in a way that the tool does not see",
        )),
        (Some(Err(error)), _) => {
            let status = match error.kind() {
                ErrorKind::OutOfMemory => Status::OUT_OF_RESOURCES,
                _ => Status::INVALID_CODE_OBJECT,
            };
            Err(refusal(status, format_args!("it cannot be read: {error}")))
        }
        (Some(Ok(input)), Device::Gfx1250(stepping)) => {
            let hash = XxHash3_64::oneshot(input);
            CACHE.get_or_make((hash, stepping), input, || rewrite(input, hash, stepping))
        }
    }
}

fn rewrite(input: &[u8], hash: u64, stepping: Stepping) -> Decision {
    let options = SETTINGS.options_for(stepping).map_err(|why| refusal(Status::ERROR, why))?;
    let name = format!("{hash:016x}");
    let result = contain(|| {
        let rewritten = hotswap::rewrite_object(input, &options)?;
        if SETTINGS.level >= Level::Warning {
            warnings(rewritten.report()).for_each(|it| log("warning: ", &format!("{name}: {it}")));
        }
        if SETTINGS.level >= Level::Info {
            log("", &format!("{name}: {}", summary(&rewritten)));
        }
        Ok(rewritten.is_changed().then(|| Arc::new(rewritten.into_owned())))
    });
    result.flatten().map_err(|error| {
        let status = match error {
            Error::OutOfMemory(_) => Status::OUT_OF_RESOURCES,
            _ => Status::INVALID_CODE_OBJECT,
        };
        refusal(status, format_args!("{name}: {}\n{}", explain(&error), keep_refused(input, &name)))
    })
}

/// Saves the input if that was asked for, and tells the user where it is.
fn keep_refused(input: &[u8], name: &str) -> String {
    let Some(dir) = &SETTINGS.refused_dir else {
        return "set HOTSWAP_REFUSED_DIR to a folder to get a copy of the object".into();
    };
    let path = dir.join(name).with_extension("co");
    let shown = printable(&path.to_string_lossy()).into_owned();
    match save(dir, &path, input) {
        Ok(()) => format!("the object is saved as {shown}"),
        Err(error) => format!("the object cannot be saved as {shown}: {error}"),
    }
}

/// The processes of one job refuse the same object at once, so each writes apart and renames.
fn save(dir: &Path, path: &Path, input: &[u8]) -> io::Result<()> {
    fs::create_dir_all(dir)?;
    let partial = path.with_extension(format!("{}.part", std::process::id()));
    let saved = fs::write(&partial, input).and_then(|()| fs::rename(&partial, path));
    saved.inspect_err(|_| drop(fs::remove_file(&partial)))
}
