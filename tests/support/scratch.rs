//! A folder to run programs in.

use super::llvm::{command, stdout_of};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub const REWRITER: &str = env!("CARGO_BIN_EXE_hotswap-rewrite");

pub struct Scratch(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap_or(-1);
        Ran { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    #[track_caller]
    pub fn expect(self, status: i32, on_stderr: &str) -> Ran {
        assert!(self.status == status && self.stderr.contains(on_stderr), "{self:#?}");
        self
    }
}

impl Scratch {
    pub fn new() -> Scratch {
        Scratch(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, bytes: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
        self
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names in a folder, sorted.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = self.path(name).read_dir().unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }

    pub fn command(&self, program: impl AsRef<Path>, arguments: &str) -> Command {
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).args(arguments.split_whitespace());
        command.env_remove("NO_COLOR").env_remove("CLICOLOR_FORCE").env_remove("CLICOLOR");
        command
    }

    /// Runs one of LLVM's programs, which must succeed.
    pub fn llvm(&self, program: &str, arguments: &str) -> String {
        let mut command = self.command(command(program).get_program(), arguments);
        String::from_utf8(stdout_of(&mut command, &[])).unwrap()
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(REWRITER, arguments))
    }

    /// A shell script, in which `$0` is the rewriter.
    pub fn shell(&self, script: &str) -> Ran {
        Ran::of(self.command("bash", "-c").args([script, REWRITER]))
    }
}
