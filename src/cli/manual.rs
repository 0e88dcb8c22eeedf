//! `--generate`: the man page and shell completions, made from the arguments so that they agree.

use crate::args::{Args, Generated};
use clap::CommandFactory;
use clap_complete::Shell;
use std::io;

pub fn generate(what: Generated) -> io::Result<Vec<u8>> {
    let (mut command, mut text) = (Args::command(), Vec::new());
    let shell = match what {
        Generated::Man => return clap_mangen::Man::new(command).render(&mut text).map(|()| text),
        Generated::Bash => Shell::Bash,
        Generated::Zsh => Shell::Zsh,
        Generated::Fish => Shell::Fish,
    };
    clap_complete::generate(shell, &mut command, "hotswap-rewrite", &mut text);
    Ok(text)
}
