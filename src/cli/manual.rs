//! `--generate`: the man page and shell completions, made from the arguments so that they agree.

use crate::args::{Args, Generated};
use clap::CommandFactory;
use clap_complete::Shell;
use std::io::{self, Write};

/// The HSA tool reads these. `--run` sets them from its options.
const VARIABLES: [(&str, &str); 13] = [
    ("HOTSWAP_PRESET", "As --preset."),
    ("HOTSWAP_RULES", "Rule settings, as for --rule, with commas between them."),
    ("HOTSWAP_PLACEMENT", "As --placement."),
    ("HOTSWAP_ON_FAILURE", "As --on-failure."),
    ("HOTSWAP_ENTRY_TRAMPOLINES", "1 has the effect of --entry-trampolines."),
    ("HOTSWAP_STRICT_MODE", "1 has the effect of --strict-mode."),
    ("HOTSWAP_JOBS", "The most threads for one code object; 0 for one on each core."),
    ("HOTSWAP_LOG", "How much is printed: error, warning or info."),
    ("HOTSWAP_REFUSED_DIR", "A folder that gets a copy of each object that cannot be rewritten."),
    ("HOTSWAP_CACHE_MIB", "The memory for remembered rewrites, in MiB. The default is 1024."),
    ("HOTSWAP_REPORT_B0", "1 tells the program that an A0 has the ASIC revision of a B0."),
    ("HOTSWAP_SYSROOT", "A folder that --doctor examines in place of /."),
    ("TMPDIR", "Where the command keeps what archives expand to."),
];

fn man_page(command: clap::Command) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    clap_mangen::Man::new(command).render(&mut text)?;
    writeln!(text, ".SH ENVIRONMENT")?;
    writeln!(
        text,
        "Most HOTSWAP_ variables steer the rewriting in a program that \\-\\-run starts."
    )?;
    for (name, meaning) in VARIABLES {
        writeln!(text, ".TP\n\\fB{name}\\fR\n{}", meaning.replace('-', "\\-"))?;
    }
    Ok(text)
}

pub fn generate(what: Generated) -> io::Result<Vec<u8>> {
    let (mut command, mut text) = (Args::command(), Vec::new());
    let shell = match what {
        Generated::Man => return man_page(command),
        Generated::Bash => Shell::Bash,
        Generated::Zsh => Shell::Zsh,
        Generated::Fish => Shell::Fish,
    };
    clap_complete::generate(shell, &mut command, "hotswap-rewrite", &mut text);
    Ok(text)
}
