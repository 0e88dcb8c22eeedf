//! The command line.

use crate::console::Console;
use crate::output::is_stdout;
use crate::selection::{self, Choice};
use clap::error::ErrorKind;
use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, ValueEnum};
use hotswap::files::Scope;
use hotswap::{Detail, DeviceName, Error, OnFailure, Options, Placement, Preset, VerifyOptions};
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

pub const REPORT_CLASH: &str =
    "--report needs a file of its own, apart from the input and the output";

const USAGE: &str = "\
hotswap-rewrite [OPTIONS] <INPUT>... [<SOURCE_ISA> <TARGET_ISA>]
       hotswap-rewrite [OPTIONS] --run -- <PROGRAM> [ARGUMENTS]...";

const AFTER_HELP: &str = "\
Examples:
  hotswap-rewrite kernel.co -o kernel.a0.co       rewrite a code object for A0
  hotswap-rewrite libkernels.so --in-place        or a library, a bundle or a kpack archive
  hotswap-rewrite site-packages -o for-a0         or everything in a folder
  hotswap-rewrite *.whl image.tar -o for-a0       or wheels, tarballs and images
  hotswap-rewrite site-packages --check           is it safe on A0 as it is?
  hotswap-rewrite kernel.co --diff --kernel gemm  show what would change
  hotswap-rewrite kernel.co --verify out.co       check a rewrite by execution on a model
  hotswap-rewrite --run -- python train.py        rewrite code as a program loads it

Exit status: 0 done, or safe; 1 a site cannot be rewritten, --check cannot tell, or --verify
did not pass; 2 bad usage, bad input or an I/O error; 3 --check found code to rewrite.";

/// Rewrites AMD gfx1250 code built for the B0 stepping so that it runs on A0.
#[derive(Parser)]
#[command(name = "hotswap-rewrite", version, after_help = AFTER_HELP, args_override_self = true)]
#[command(override_usage = USAGE)]
pub struct Args {
    /// A code object, library, wheel, tarball, image, kernel cache or folder; - for standard input.
    /// Two ISA names may follow, as in comgr: amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+ is B0
    #[arg(id = "input", value_name = "INPUT", required_unless_present_any = ["list_rules", "run", "doctor", "generate"])]
    pub inputs: Vec<PathBuf>,
    #[arg(skip)]
    isa_names: Option<[String; 2]>,
    /// Every option in effect, as it could be typed.
    #[arg(skip)]
    pub settings: Vec<String>,

    /// Write the result here, or to standard output for -; for several inputs, into this folder
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// Replace the input, or each file in it that needs it
    #[arg(long, conflicts_with_all = ["output", "dump", "expect_status"])]
    pub in_place: bool,
    /// Write nothing; exit 0 if it is safe on A0, 3 if it needs rewriting, 1 if it cannot be made safe
    #[arg(long, conflicts_with_all = ["output", "in_place", "dump", "check_idempotent", "expect_status"])]
    pub check: bool,
    /// Write what was found and done as JSON, to standard output for -
    #[arg(long, value_name = "PATH")]
    pub report: Option<PathBuf>,
    /// Keep the report to counts, failures and warnings, without each site and the address map
    #[arg(long, requires = "report", conflicts_with = "diff")]
    pub brief: bool,
    /// Do not examine or change the files of a folder or an archive that this matches
    #[arg(long = "exclude", value_name = "GLOB", conflicts_with = "run", value_parser = glob)]
    excluded: Vec<String>,
    /// Show each site before and after, as assembly
    #[arg(long, conflicts_with_all = ["check_idempotent", "expect_status"])]
    pub diff: bool,
    /// Show what the fixes cost each kernel at run time, the costliest first
    #[arg(long, conflicts_with_all = ["brief", "run", "check_idempotent", "expect_status"])]
    pub costs: bool,
    /// Show only kernels whose name holds this, mangled or not; * and ? are wildcards
    #[arg(long = "kernel", value_name = "PATTERN", requires = "diff")]
    pub kernels: Vec<String>,
    /// Rewrite nothing; check that this file or folder behaves on the target as the input does
    #[arg(long, value_name = "REWRITTEN", conflicts_with_all = REWRITING_ONLY)]
    pub verify: Option<PathBuf>,
    /// How many waits and pads to leave out; --rule overrides it
    #[arg(long, value_enum, value_name = "NAME", default_value = "standard")]
    pub preset: PresetArg,
    /// Set a rule, or `all`, to on, off or one of its modes; later ones win
    #[arg(long = "rule", value_name = "ID=MODE", value_parser = rule_setting)]
    pub rules: Vec<(String, String)>,
    /// Make --rule and --preset hold only in this kernel, or at these addresses; * and ? are wildcards
    #[arg(long, value_name = "KERNEL[@START[..END]]", value_parser = Choice::parse, conflicts_with_all = ["run", "verify"])]
    pub only: Vec<Choice>,
    /// List the rules and their modes
    #[arg(long)]
    pub list_rules: bool,
    /// Where replacements go that are longer than what they replace
    #[arg(long, value_enum, value_name = "MODE", default_value = "auto")]
    pub placement: PlacementArg,
    /// What a site that cannot be fixed leads to
    #[arg(long, value_enum, value_name = "ACTION", default_value = "error")]
    pub on_failure: OnFailureArg,
    /// What the runtime calls an A0, and so the name under which it looks for code [default: gfx1250]
    #[arg(long, value_enum, value_name = "NAME", conflicts_with = "run")]
    pub device_name: Option<DeviceNameArg>,
    /// Start each kernel with a harmless memory instruction
    #[arg(long)]
    pub entry_trampolines: bool,
    /// For a B0 target, clear the multicast mask of tensor loads outside a cluster
    #[arg(long)]
    pub strict_mode: bool,
    /// The most threads to use [default: one for each core]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<usize>,
    /// Print no summary; warnings and errors still appear
    #[arg(short, long)]
    pub quiet: bool,
    /// Start the program given after --, and rewrite its GPU code as it is loaded
    #[arg(long, conflicts_with_all = ["input", "output", "in_place", "check", "report", "diff", "verify", "dump", "check_idempotent", "expect_status"])]
    pub run: bool,
    /// The program for --run, and its arguments.
    #[arg(skip)]
    pub command: Vec<OsString>,
    /// Show the GPUs, the ROCm runtimes and the HSA tool of this machine, and what to run on it
    #[arg(long, exclusive = true)]
    pub doctor: bool,
    /// Print the man page, or completions for a shell
    #[arg(long, value_enum, value_name = "WHAT", exclusive = true)]
    pub generate: Option<Generated>,

    /// Like --output, with the status line REWRITE: SUCCESS
    #[arg(long, value_name = "PATH", help_heading = COMGR)]
    pub dump: Option<PathBuf>,
    /// Rewrite the result again, and fail unless that changes nothing
    #[arg(long, help_heading = COMGR)]
    pub check_idempotent: bool,
    /// Write no file; exit 0 if the status is this one, and 1 if not
    #[arg(long, value_enum, value_name = "STATUS", help_heading = COMGR)]
    pub expect_status: Option<Status>,
}

const REWRITING_ONLY: [&str; 15] = [
    "costs",
    "preset",
    "output",
    "in_place",
    "check",
    "report",
    "diff",
    "rules",
    "list_rules",
    "placement",
    "on_failure",
    "entry_trampolines",
    "dump",
    "check_idempotent",
    "expect_status",
];

const COMGR: &str = "As in comgr's test driver";

#[derive(Clone, Copy, ValueEnum)]
pub enum PresetArg {
    /// Every wait and pad; try this first when a result is in doubt
    Cautious,
    /// Without those that AMD's manual or compiler shows to be needless
    Standard,
    /// Also without those that are likely needless
    Fast,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum PlacementArg {
    /// Trampolines outside loops; in line, in a function that grows inside a loop
    Auto,
    /// Trampolines everywhere
    Trampoline,
    /// In line, in every function that can move
    Inline,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum OnFailureArg {
    /// Fail, and write nothing
    Error,
    /// Make the site stop its wave, warn, and go on
    Trap,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum DeviceNameArg {
    /// Rename nothing
    Gfx1250,
    /// Rename entries, and mark code objects as built for gfx1250-strict
    Gfx1250Strict,
    /// Keep each gfx1250 entry, and add a gfx1250-strict one
    Both,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Generated {
    Man,
    Bash,
    Zsh,
    Fish,
}

/// comgr's statuses, with its numbers.
#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
#[value(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Success,
    Error,
    InvalidArgument,
    OutOfResources,
}

impl Status {
    pub fn of(error: &Error) -> Status {
        match error {
            Error::InvalidOption(_) | Error::WrongInput(_) | Error::Malformed(_) => {
                Status::InvalidArgument
            }
            Error::OutOfMemory(_) => Status::OutOfResources,
            _ => Status::Error,
        }
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.to_possible_value().iter().try_for_each(|value| f.write_str(value.get_name()))
    }
}

fn rule_setting(text: &str) -> Result<(String, String), String> {
    let (id, mode) = text.split_once('=').ok_or("expected ID=MODE, such as clause-nop=off")?;
    Options::new().rule(id, mode).map_err(|error| error.to_string())?;
    Ok((id.into(), mode.into()))
}

fn glob(text: &str) -> Result<String, Error> {
    Scope::excluding([text]).map(|_| text.into())
}

fn settings(matches: &ArgMatches) -> Vec<String> {
    let (command, mut settings) = (Args::command(), Vec::new());
    for argument in command.get_arguments() {
        let Some(name) = argument.get_long() else { continue };
        for value in matches.get_raw(argument.get_id().as_str()).into_iter().flatten() {
            match argument.get_action().takes_values() {
                true => settings.push(format!("--{name}={}", value.to_string_lossy())),
                false => settings.extend((value == "true").then(|| format!("--{name}"))),
            }
        }
    }
    settings
}

/// Takes the ISA names off the end. Of exactly three words, the last two are always taken for
/// them if neither is a file, as by comgr's driver.
fn take_isa_names(words: &mut Vec<PathBuf>) -> Result<Option<[String; 2]>, clap::Error> {
    let is_missing = |word: &PathBuf| word.symlink_metadata().is_err();
    let is_name =
        |word: &PathBuf| word.to_string_lossy().contains("-amd-amdhsa") && is_missing(word);
    let names = match &words[..] {
        [_, .., source, target]
            if is_name(source) || words.len() == 3 && is_missing(source) && is_missing(target) =>
        {
            [source, target].map(|name| name.to_string_lossy().into_owned())
        }
        [_, .., last] if is_name(last) => {
            let message = "a <SOURCE_ISA> must be followed by a <TARGET_ISA>";
            return Err(Args::command().error(ErrorKind::MissingRequiredArgument, message));
        }
        _ => return Ok(None),
    };
    words.truncate(words.len() - 2);
    Ok(Some(names))
}

impl Args {
    /// After `--` come the program for `--run`, or else file names that start with a dash.
    pub fn from_command_line() -> Args {
        let mut words: Vec<_> = std::env::args_os().collect();
        let end = words.iter().position(|word| word == "--").unwrap_or(words.len());
        let runs = words[..end].iter().any(|word| word == "--run");
        let command = if runs { words.drain(end..).skip(1).collect() } else { Vec::new() };
        let matches = Args::command().get_matches_from(words);
        let mut args = Args::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
        let isa_names = take_isa_names(&mut args.inputs).unwrap_or_else(|error| error.exit());
        let mut settings = settings(&matches);
        settings.extend(isa_names.iter().flatten().cloned());
        Args { command, isa_names, settings, ..args }
    }

    pub fn is_one_file(&self) -> bool {
        matches!(&self.inputs[..], [only] if only.as_os_str() == "-" || !only.is_dir())
    }

    pub fn scope(&self) -> Result<Scope, Error> {
        Scope::excluding(&self.excluded)
    }

    pub fn outputs(&self) -> impl Iterator<Item = &Path> {
        self.output
            .iter()
            .chain(self.dump.iter().filter(|dump| Some(*dump) != self.output.as_ref()))
            .map(PathBuf::as_path)
    }

    pub fn names_isa(&self) -> bool {
        self.isa_names.is_some()
    }

    pub fn writes(&self) -> bool {
        self.in_place || self.outputs().next().is_some()
    }

    pub fn console(&self) -> Console {
        Console { is_stdout_taken: self.outputs().chain(self.report.as_deref()).any(is_stdout) }
    }

    pub fn verify_options(&self) -> Result<VerifyOptions, Error> {
        let options =
            VerifyOptions::new().jobs(self.jobs.unwrap_or(0)).strict_mode(self.strict_mode);
        match &self.isa_names {
            Some([source, target]) => options.isa(source, target),
            _ => Ok(options),
        }
    }

    pub fn options(&self) -> Result<Options, Error> {
        let mut options = Options::new()
            .jobs(self.jobs.unwrap_or(0))
            .detail(if self.diff || self.report.is_some() && !self.brief {
                Detail::Code
            } else if self.costs {
                Detail::Sites
            } else {
                Detail::Counts
            })
            .entry_trampolines(self.entry_trampolines)
            .strict_mode(self.strict_mode)
            .preset(match self.preset {
                PresetArg::Cautious => Preset::Cautious,
                PresetArg::Standard => Preset::Standard,
                PresetArg::Fast => Preset::Fast,
            })
            .placement(match self.placement {
                PlacementArg::Auto => Placement::Auto,
                PlacementArg::Trampoline => Placement::Trampoline,
                PlacementArg::Inline => Placement::Inline,
            })
            .on_failure(match self.on_failure {
                OnFailureArg::Error => OnFailure::Error,
                OnFailureArg::Trap => OnFailure::Trap,
            });
        if let Some([source, target]) = &self.isa_names {
            options = options.isa(source, target)?;
        }
        if let Some(name) = self.device_name {
            options = options.device_name(match name {
                DeviceNameArg::Gfx1250 => DeviceName::Gfx1250,
                DeviceNameArg::Gfx1250Strict => DeviceName::Strict,
                DeviceNameArg::Both => DeviceName::Both,
            });
        }
        if !self.only.is_empty() {
            let choices = self.only.clone();
            options = options.only(move |symbol| selection::addresses_in(&choices, symbol));
        }
        self.rules.iter().try_fold(options, |options, (id, mode)| options.rule(id, mode))
    }
}
