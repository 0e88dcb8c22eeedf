//! `--doctor`: what this machine has, and what to run on it.

mod gpus;
mod root;
mod runtimes;

use crate::console::{Console, described, shown};
use crate::exit::Exit;
use crate::run::{PLAIN_NAME_SWITCH, is_amds_rewriter, usable_tool};
use crate::tool::TOOL_LIST;
use anyhow::Result;
use gpus::{Gpu, Silicon};
use hotswap::printable;
use root::Root;
use runtimes::{Answer, Runtime, Traits};
use std::{env, io};

const DRIVER: &str = "/dev/kfd";

/// The starts of the names of the variables that bear on a load.
const VARIABLES: [&str; 5] =
    ["HSA_", "HOTSWAP_", "LD_PRELOAD", "ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"];

struct Computer {
    gpus: Vec<Gpu>,
    /// Whether this user may open the driver.
    access: io::Result<()>,
    runtimes: Vec<Runtime>,
    tool: Result<String>,
}

pub fn run(console: Console) -> Result<Exit> {
    let root = Root::from_environment()?;
    let wanted = rustix::fs::Access::READ_OK | rustix::fs::Access::WRITE_OK;
    let machine = Computer {
        gpus: gpus::find(&root),
        access: rustix::fs::access(root.path(DRIVER), wanted).map_err(io::Error::from),
        runtimes: runtimes::find(&root),
        tool: usable_tool(),
    };
    let problems = machine.problems();
    let tool = machine.tool.as_ref().map_or_else(described, |path| format!("{path} loads"));
    let sections = [
        section("GPUs", machine.gpus.iter().map(gpu_line)),
        section("Runtimes", machine.runtimes.iter().flat_map(runtime_lines)),
        section("HSA tool", [tool]),
        section("Environment", variables()),
        section("Problems", problems.iter().cloned()),
        section("Advice", machine.advice()),
    ];
    console.show(&sections.concat())?;
    Ok(Exit::unless(problems.is_empty()))
}

fn section(title: &str, lines: impl IntoIterator<Item = String>) -> String {
    let lines: String = lines.into_iter().map(|it| format!("  {}\n", printable(&it))).collect();
    format!("{title}\n{}", if lines.is_empty() { "  none\n" } else { &lines })
}

fn gpu_line(Gpu { node, chip }: &Gpu) -> String {
    match chip {
        Ok(chip) => format!("node {node}: {}", chip.description()),
        Err(error) => format!("node {node}: cannot be read: {error}"),
    }
}

fn runtime_lines(Runtime { path, version, traits }: &Runtime) -> Vec<String> {
    let version = version.as_ref().map(|it| format!(" (ROCm {it})")).unwrap_or_default();
    let heading = format!("{}{version}", shown(path));
    let traits = match traits {
        Ok(traits) if traits.knows_gfx1250 => traits,
        Ok(_) => return vec![format!("{heading}: does not know gfx1250")],
        Err(error) => return vec![format!("{heading}: cannot be read: {error}")],
    };
    let name = match traits.is_strict {
        Answer::Yes => "gfx1250-strict",
        Answer::No => "gfx1250",
        Answer::Unknown => "gfx1250 or gfx1250-strict",
    };
    let hook = match traits.starts_hook {
        _ if lists_amds_rewriter() => "on, through HSA_TOOLS_LIB",
        None => "absent",
        Some(Answer::Yes) => "on",
        Some(Answer::No) => "off",
        Some(Answer::Unknown) => "may be on",
    };
    let mut lines =
        vec![heading, format!("  name of an A0: {name}"), format!("  AMD's hook: {hook}")];
    if !traits.finds_preloaded_tools {
        lines.push(format!("  it drops our tool if a program replaces {TOOL_LIST}"));
    }
    lines
}

fn lists_amds_rewriter() -> bool {
    env::var(TOOL_LIST).is_ok_and(|list| list.split_whitespace().any(is_amds_rewriter))
}

fn variables() -> Vec<String> {
    let all = env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let mut lines: Vec<_> =
        all.filter(|it| VARIABLES.iter().any(|start| it.starts_with(start))).collect();
    lines.sort();
    lines
}

impl Computer {
    fn has_a0(&self) -> bool {
        self.gpus.iter().any(|gpu| gpu.chip.as_ref().is_ok_and(Silicon::is_a0))
    }

    /// Whether there may be an A0 although none was seen.
    fn is_in_doubt(&self) -> bool {
        !self.has_a0() && self.gpus.iter().any(|gpu| gpu.chip.is_err())
    }

    fn any_runtime(&self, test: impl Fn(&Traits) -> bool) -> bool {
        self.runtimes.iter().any(|runtime| runtime.traits.as_ref().is_ok_and(&test))
    }

    /// What keeps the advice from working, or from being sure.
    fn problems(&self) -> Vec<String> {
        let mut problems = Vec::new();
        if self.is_in_doubt() {
            problems.push("a node cannot be read, and may be an A0".into());
        }
        if let Some(error) = self.access.as_ref().err().filter(|_| !self.gpus.is_empty()) {
            problems.push(format!(
                "{DRIVER} cannot be used: {error}; join its group, or pass it into the container"
            ));
        }
        let may_serve = |it: &Runtime| it.traits.as_ref().map_or(true, |it| it.knows_gfx1250);
        if self.has_a0() && !self.runtimes.is_empty() && !self.runtimes.iter().any(may_serve) {
            problems.push("no runtime that was found knows gfx1250; install a newer ROCm".into());
        }
        if self.tool.is_err() && (self.has_a0() || self.is_in_doubt()) {
            problems.push("--run starts no program without the HSA tool".into());
        }
        problems
    }

    fn advice(&self) -> Vec<String> {
        const RUN: &str = "hotswap-rewrite --run -- PROGRAM";
        const FOR_ANY_RUNTIME: &str = "hotswap-rewrite PATH --in-place --device-name both";
        if self.gpus.is_empty() {
            let why = "The amdgpu driver shows no GPU. To prepare files for an A0 elsewhere:";
            return vec![why.into(), format!("  {FOR_ANY_RUNTIME}")];
        }
        if !self.has_a0() && !self.is_in_doubt() {
            return vec!["No GPU here is a gfx1250 A0, so programs need no rewriting.".into()];
        }
        let mut lines = Vec::new();
        if self.tool.is_ok() {
            // `--run` keeps the user's value, under which gfx1250 entries are not found.
            let is_kept = runtimes::switch(PLAIN_NAME_SWITCH) == Some(false);
            let start = if is_kept { format!("{PLAIN_NAME_SWITCH}=1 ") } else { String::new() };
            lines.push("To rewrite code as it is loaded, JIT code included:".into());
            lines.push(format!("  {start}{RUN}"));
        }
        let is_plain = |it: &Runtime| it.traits.as_ref().is_ok_and(|it| it.is_strict == Answer::No);
        let keeps_name = !self.runtimes.is_empty() && self.runtimes.iter().all(is_plain);
        let rewrite = if keeps_name { "hotswap-rewrite PATH --in-place" } else { FOR_ANY_RUNTIME };
        lines.extend(["To rewrite files once:".into(), format!("  {rewrite}")]);
        if self.any_runtime(|it| matches!(it.starts_hook, Some(Answer::Yes | Answer::Unknown))) {
            lines.push("and then, so that AMD's hook does not translate them again:".into());
            lines.push("  env -u HSA_HOTSWAP_ENABLE HSA_HOTSWAP_DISABLE=1 PROGRAM".into());
        }
        if lists_amds_rewriter() {
            lines.push(format!("Take AMD's hook out of {TOOL_LIST}; --run does that itself."));
        }
        lines
    }
}
