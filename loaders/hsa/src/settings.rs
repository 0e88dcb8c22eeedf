//! The environment, read once.

use crate::device::Stepping;
use hotswap::{Detail, OnFailure, Options, Placement, Preset};
use hotswap_boundary::{is_on, log, with_rules};
use std::path::PathBuf;
use std::sync::LazyLock;

pub static SETTINGS: LazyLock<Settings> = LazyLock::new(Settings::read);

const DEFAULT_CACHE_MIB: usize = 1024;

pub struct Settings {
    /// With a mistake in a variable the tool stays, and refuses. If it left, faulty code would run.
    options: Result<Options, String>,
    /// Whether something was asked for that B0 gets too.
    pub covers_b0: bool,
    /// Whether the program is told that an A0 is a B0.
    pub reports_b0: bool,
    pub level: Level,
    pub cache_budget: usize,
    pub refused_dir: Option<PathBuf>,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Level {
    Error,
    #[default]
    Warning,
    Info,
}

/// Reads the settings, and says that the tool is there: the runtime can skip it in silence.
pub fn announce() {
    match &SETTINGS.options {
        Err(mistake) => log("error: ", mistake),
        Ok(_) if SETTINGS.level == Level::Info => {
            log("", concat!("HSA tool ", env!("CARGO_PKG_VERSION"), " is loaded"));
        }
        Ok(_) => {}
    }
}

impl Settings {
    fn read() -> Settings {
        let levels = [("error", Level::Error), ("warning", Level::Warning), ("info", Level::Info)];
        let level = or_warn(choice("HOTSWAP_LOG", &levels), Level::default());
        let cache_mib = or_warn(number("HOTSWAP_CACHE_MIB", DEFAULT_CACHE_MIB), DEFAULT_CACHE_MIB);
        let (entry_trampolines, strict_mode) =
            (is_on("HOTSWAP_ENTRY_TRAMPOLINES"), is_on("HOTSWAP_STRICT_MODE"));
        let options = Options::new()
            .detail(Detail::Counts)
            .keep_launch_limits(true)
            .entry_trampolines(entry_trampolines)
            .strict_mode(strict_mode);
        // The program may change its folder later. An empty path has no absolute form.
        let absolute = |dir| std::path::absolute(dir).ok();
        Settings {
            options: with_variables(options),
            covers_b0: entry_trampolines || strict_mode,
            reports_b0: is_on("HOTSWAP_REPORT_B0"),
            level,
            cache_budget: cache_mib.saturating_mul(1 << 20),
            refused_dir: std::env::var_os("HOTSWAP_REFUSED_DIR").and_then(absolute),
        }
    }

    pub fn options_for(&self, stepping: Stepping) -> Result<Options, String> {
        const B0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";
        let options = self.options.clone()?;
        match stepping {
            Stepping::A0 => Ok(options),
            Stepping::B0 => options.isa(B0, B0).map_err(|error| error.to_string()),
        }
    }
}

fn with_variables(options: Options) -> Result<Options, String> {
    let placements = [
        ("auto", Placement::Auto),
        ("trampoline", Placement::Trampoline),
        ("inline", Placement::Inline),
    ];
    let actions = [("error", OnFailure::Error), ("trap", OnFailure::Trap)];
    let presets =
        [("cautious", Preset::Cautious), ("standard", Preset::Standard), ("fast", Preset::Fast)];
    let options = options
        .preset(choice("HOTSWAP_PRESET", &presets)?)
        .placement(choice("HOTSWAP_PLACEMENT", &placements)?)
        .on_failure(choice("HOTSWAP_ON_FAILURE", &actions)?)
        .jobs(number("HOTSWAP_JOBS", 0)?);
    with_rules(options, &text("HOTSWAP_RULES").unwrap_or_default())
        .map_err(|error| format!("HOTSWAP_RULES: {error}"))
}

/// For a setting that has no bearing on the code.
fn or_warn<T>(setting: Result<T, String>, default: T) -> T {
    setting.inspect_err(|mistake| log("warning: ", mistake)).unwrap_or(default)
}

fn number(variable: &str, default: usize) -> Result<usize, String> {
    let Some(value) = text(variable) else { return Ok(default) };
    value.parse().map_err(|_| format!("{variable} is {value:?}, not a number"))
}

fn text(variable: &str) -> Option<String> {
    let value = std::env::var_os(variable).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

fn choice<T: Copy + Default>(variable: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let Some(value) = text(variable) else { return Ok(T::default()) };
    let chosen = choices.iter().find(|(name, _)| *name == value);
    chosen.map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<_> = choices.iter().map(|&(name, _)| name).collect();
        format!("{variable} is {value:?}, not one of {}", names.join(", "))
    })
}
