//! `--run`: starts a program with the HSA tool loaded.

use crate::args::Args;
use crate::tool::{self, TOOL, TOOL_LIST};
use anyhow::{Context, Result};
use clap::CommandFactory;
use clap::parser::ValueSource;
use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Only one rewriter may be active.
const AMD_TOOLS: [&str; 3] =
    ["libhsa-hotswap.so", "libamd_comgr_hotswap_tool.so", "libhsa_hotswap_rocjitsu.so"];

const RUNTIME_SWITCHES: [&str; 4] = [
    // Without it, a runtime that is built with rocprofiler-register skips the tools in silence.
    "HSA_TOOLS_ROCPROFILER_V1_TOOLS",
    "HSA_TOOLS_REPORT_LOAD_FAILURE",
    // Some versions start a rewriter of their own unless they see this.
    "HSA_HOTSWAP_DISABLE",
    // An A0 that calls itself gfx1250-strict is not offered the gfx1250 entries of a bundle.
    "HSA_DISABLE_GFX12_STRICT",
];

/// Arguments by their ids, and the tool's variables that take the same values.
const PASSED_ON: [(&str, &str); 7] = [
    ("preset", "HOTSWAP_PRESET"),
    ("rules", "HOTSWAP_RULES"),
    ("placement", "HOTSWAP_PLACEMENT"),
    ("on_failure", "HOTSWAP_ON_FAILURE"),
    ("entry_trampolines", "HOTSWAP_ENTRY_TRAMPOLINES"),
    ("strict_mode", "HOTSWAP_STRICT_MODE"),
    ("jobs", "HOTSWAP_JOBS"),
];

/// Returns the exit status, if it returns.
pub fn program(args: &Args) -> Result<u8> {
    let (program, arguments) =
        args.command.split_first().context("--run needs a program: --run -- ./app")?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env(TOOL_LIST, tool_list()?)
        .envs(RUNTIME_SWITCHES.map(|switch| (switch, "1")))
        .env_remove("HSA_HOTSWAP_ENABLE")
        .envs(given_settings()?);
    if args.quiet {
        command.env("HOTSWAP_LOG", "warning");
    } else if env::var_os("HOTSWAP_LOG").is_none() {
        command.env("HOTSWAP_LOG", "info");
    }
    let error = replace_process(&mut command);
    crate::console::complain(&format!("error: cannot start {}: {error}", program.display()));
    // As a shell does.
    Ok(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

/// The program gets our process, and so its signals and exit status need no passing on.
#[cfg(unix)]
fn replace_process(command: &mut Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(command)
}

#[cfg(not(unix))]
fn replace_process(_: &mut Command) -> io::Error {
    io::ErrorKind::Unsupported.into()
}

/// `Args` does not tell a default from a choice, and only a choice overrides the environment.
fn given_settings() -> Result<Vec<(&'static str, OsString)>> {
    let words = env::args_os().take_while(|word| word != "--");
    let matches = Args::command().try_get_matches_from(words)?;
    let setting = |(id, variable)| {
        let is_given = matches.value_source(id) == Some(ValueSource::CommandLine);
        let values: Vec<_> = matches.get_raw(id).filter(|_| is_given)?.collect();
        Some((variable, values.join(OsStr::new(","))))
    };
    Ok(PASSED_ON.into_iter().filter_map(setting).collect())
}

/// Ours comes first, nearest to the runtime, so that it also sees what other tools load.
fn tool_list() -> Result<String> {
    let inherited = env::var_os(TOOL_LIST).unwrap_or_default();
    let inherited = inherited.to_str().with_context(|| format!("{TOOL_LIST} is not UTF-8"))?;
    let is_named = |tool: &str, name: &str| Path::new(tool).ends_with(name);
    let (named, mut others): (Vec<_>, Vec<_>) =
        inherited.split_whitespace().partition(|tool| is_named(tool, TOOL));
    for tool in others.extract_if(.., |tool| AMD_TOOLS.iter().any(|name| is_named(tool, name))) {
        crate::console::complain(&format!(
            "warning: {tool} is left out, since it is a rewriter too"
        ));
    }
    let ours = tool::find(named.first().map(PathBuf::from))?;
    let text = ours.to_str().filter(|text| !text.contains([' ', '"', '\\']));
    let text = text.with_context(|| {
        format!("{TOOL_LIST} cannot hold the path {ours:?}; move it where names have no spaces")
    })?;
    Ok([&[text], &others[..]].concat().join(" "))
}
