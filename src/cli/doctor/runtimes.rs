//! The installed copies of the HSA runtime. None is started: each is judged by the names of the
//! variables that its file holds.

use super::root::{Root, entries};
use crate::run::PLAIN_NAME_SWITCH;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

const SYSTEM_PREFIXES: [&str; 2] = ["/usr", "/usr/local"];
const PREFIX_VARIABLES: [&str; 3] = ["ROCM_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"];

/// The first ROCm in which an A0 is `gfx1250-strict` unless it is told otherwise.
const STRICT_BY_DEFAULT: (u32, u32) = (10, 3);

pub struct Runtime {
    pub path: PathBuf,
    /// ROCm's, if the installation tells it.
    pub version: Option<String>,
    pub traits: io::Result<Traits>,
}

pub struct Traits {
    pub knows_gfx1250: bool,
    /// Whether an A0 calls itself `gfx1250-strict`, in this environment.
    pub is_strict: Answer,
    /// Whether AMD's rewriter starts, in this environment; `None` if the runtime has none.
    pub starts_hook: Option<Answer>,
    pub finds_preloaded_tools: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
    Unknown,
}

pub fn find(root: &Root) -> Vec<Runtime> {
    let mut paths = Vec::new();
    let files = folders(root).into_iter().flat_map(|it| entries(&it, "libhsa-runtime64.so"));
    for path in files.filter_map(|file| file.canonicalize().ok()) {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    let runtime = |path: PathBuf| {
        let version = fs::read_to_string(path.with_file_name("../.info/version")).ok();
        let version = version.map(|text| text.trim().to_owned());
        let traits = fs::read(&path).map(|file| traits(&file, version.as_deref()));
        Runtime { path, version, traits }
    };
    paths.into_iter().map(runtime).collect()
}

/// Where ROCm, the distributions, conda and Python wheels put the library.
fn folders(root: &Root) -> Vec<PathBuf> {
    let listed = |variable| -> Vec<PathBuf> {
        let list = env::var_os(variable);
        list.iter().flat_map(env::split_paths).map(|path| root.path(path)).collect()
    };
    let mut prefixes = PREFIX_VARIABLES.map(listed).concat();
    prefixes.extend(listed("PATH").iter().filter_map(|bin| bin.parent().map(Path::to_owned)));
    prefixes.extend(listed("HOME").iter().map(|home| home.join(".local")));
    prefixes.extend(entries(&root.path("/opt"), "rocm"));
    prefixes.extend(SYSTEM_PREFIXES.map(|prefix| root.path(prefix)));

    let mut folders = listed("LD_LIBRARY_PATH");
    for lib in prefixes.iter().flat_map(|prefix| ["lib", "lib64"].map(|lib| prefix.join(lib))) {
        let pythons = entries(&lib, "python").into_iter();
        let sites = pythons.flat_map(|it| ["site-packages", "dist-packages"].map(|s| it.join(s)));
        let of_packages = sites.flat_map(|site| entries(&site, "")).map(|it| it.join("lib"));
        folders.extend([lib.join(format!("{}-linux-gnu", env::consts::ARCH)), lib]);
        folders.extend(of_packages);
    }
    folders
}

fn traits(file: &[u8], version: Option<&str>) -> Traits {
    let knows = |name: &str| memchr::memmem::find(file, name.as_bytes()).is_some();
    let is_strict = match switch(PLAIN_NAME_SWITCH) {
        _ if !knows(PLAIN_NAME_SWITCH) => Answer::No,
        Some(true) => Answer::No,
        Some(false) => Answer::Yes,
        None => match version.and_then(major_and_minor) {
            Some(version) if version >= STRICT_BY_DEFAULT => Answer::Yes,
            Some(_) => Answer::No,
            None => Answer::Unknown,
        },
    };
    let state = |name| knows(name).then(|| switch(name) == Some(true));
    let starts_hook = match (state("HSA_HOTSWAP_DISABLE"), state("HSA_HOTSWAP_ENABLE")) {
        (None, None) => None,
        (Some(true), _) | (None, Some(false)) => Some(Answer::No),
        (_, Some(true)) | (Some(false), None) => Some(Answer::Yes),
        // Runtimes that know both variables differ in their default.
        (Some(false), Some(false)) => Some(Answer::Unknown),
    };
    Traits {
        knows_gfx1250: knows("gfx1250"),
        is_strict,
        starts_hook,
        finds_preloaded_tools: knows("HSA_AMD_TOOL_PRIORITY"),
    }
}

/// Reads a switch as the runtime does; `None` if it is unset or empty.
pub fn switch(variable: &str) -> Option<bool> {
    const OFF: [&str; 6] = ["0", "off", "false", "no", "n", "f"];
    let value = env::var_os(variable).filter(|value| !value.is_empty())?;
    Some(!OFF.iter().any(|off| value.eq_ignore_ascii_case(off)))
}

fn major_and_minor(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
