//! `--run`: starts a program with the HSA tool loaded.

use crate::args::Args;
use crate::console::complain;
use crate::probe;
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

const RUNTIME_SWITCHES: [&str; 3] = [
    // Without it, a runtime that is built with rocprofiler-register skips the tools in silence.
    "HSA_TOOLS_ROCPROFILER_V1_TOOLS",
    "HSA_TOOLS_REPORT_LOAD_FAILURE",
    // Some versions start a rewriter of their own unless they see this.
    "HSA_HOTSWAP_DISABLE",
];

/// At 1 an A0 does not call itself gfx1250-strict, and so is offered a bundle's gfx1250 entries.
pub const PLAIN_NAME_SWITCH: &str = "HSA_DISABLE_GFX12_STRICT";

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
    let tool = usable_tool()?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env(TOOL_LIST, tool_list(&tool)?)
        .env("LD_PRELOAD", preload_list(&tool)?)
        .env("ASAN_OPTIONS", sanitizer_options())
        .envs(RUNTIME_SWITCHES.map(|switch| (switch, "1")))
        .env_remove("HSA_HOTSWAP_ENABLE")
        .envs(given_settings()?);
    if env::var_os(PLAIN_NAME_SWITCH).is_none_or(|value| value.is_empty()) {
        command.env(PLAIN_NAME_SWITCH, "1");
    }
    if args.quiet {
        command.env("HOTSWAP_LOG", "warning");
    } else if env::var_os("HOTSWAP_LOG").is_none() {
        command.env("HOTSWAP_LOG", "info");
    }
    let error = replace_process(&mut command);
    complain(&format!("error: cannot start {}: {error}", program.display()));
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

fn inherited(variable: &str) -> Result<String> {
    let value = env::var_os(variable).unwrap_or_default().into_string();
    value.ok().with_context(|| format!("{variable} is not UTF-8"))
}

fn is_ours(library: &str) -> bool {
    Path::new(library).ends_with(TOOL)
}

pub fn is_amds_rewriter(library: &str) -> bool {
    AMD_TOOLS.iter().any(|name| Path::new(library).ends_with(name))
}

/// The tool's path, if the lists can hold it and it loads. A runtime would go on without it.
pub fn usable_tool() -> Result<String> {
    let named = inherited(TOOL_LIST)?.split_whitespace().find(|it| is_ours(it)).map(PathBuf::from);
    let path = tool::find(named)?;
    let text = path.to_str().filter(|text| !text.contains([' ', ':', '"', '\\']));
    let text = text.with_context(|| {
        format!(
            "no list of libraries can hold {path:?}; move it where names have no spaces or colons"
        )
    })?;
    probe::load(&path).with_context(|| format!("the HSA tool {text} cannot be loaded"))?;
    Ok(text.into())
}

/// Ours comes first, nearest to the runtime, so that it also sees what other tools load.
fn tool_list(ours: &str) -> Result<String> {
    let inherited = inherited(TOOL_LIST)?;
    let others = inherited.split_whitespace().filter(|tool| !is_ours(tool));
    let (rewriters, others): (Vec<_>, Vec<_>) = others.partition(|tool| is_amds_rewriter(tool));
    for tool in rewriters {
        complain(&format!("warning: {tool} is left out, since it is a rewriter too"));
    }
    Ok([&[ours], &others[..]].concat().join(" "))
}

/// The runtime finds a preloaded tool even if the program replaces the list of tools. Ours comes
/// last, since it stands in for no function.
fn preload_list(ours: &str) -> Result<String> {
    let inherited = inherited("LD_PRELOAD")?;
    let others = inherited.split([' ', ':']).filter(|it| !it.is_empty() && !is_ours(it));
    Ok(others.chain([ours]).collect::<Vec<_>>().join(":"))
}

/// AddressSanitizer otherwise ends a program in which any library is loaded before its own.
fn sanitizer_options() -> OsString {
    let options = [Some("verify_asan_link_order=0".into()), env::var_os("ASAN_OPTIONS")];
    options.into_iter().flatten().collect::<Vec<_>>().join(OsStr::new(":"))
}
