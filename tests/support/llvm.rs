//! Runs LLVM 22 for tests. A missing program fails the test: it never skips it.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

pub fn command(program: &str) -> Command {
    let dir = std::env::var_os("HOTSWAP_LLVM_BIN").unwrap_or("/usr/lib/llvm-22/bin".into());
    let path = PathBuf::from(dir).join(program);
    assert!(path.exists(), "{} is missing: `cargo xtask test` installs it", path.display());
    Command::new(path)
}

pub fn run_with_input(command: &mut Command, input: &[u8]) -> Output {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    std::thread::scope(|scope| {
        // The child may stop reading early; its exit status tells.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    })
}

pub fn stdout_of(command: &mut Command, input: &[u8]) -> Vec<u8> {
    let output = run_with_input(command, input);
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

pub fn mc() -> Command {
    let mut command = command("llvm-mc");
    command.args(["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-mattr=+real-true16"]);
    command
}

/// Assembles and links a code object. The macros of `tests/lit/kernel.inc` are available.
pub fn code_object(source: &str) -> Vec<u8> {
    linked_with(&["-shared"], source)
}

pub fn linked_with(linker_options: &[&str], source: &str) -> Vec<u8> {
    let macros = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lit/kernel.inc");
    let source = format!(".include {macros:?}\n{source}\n");
    let dir = tempfile::tempdir().unwrap();
    let (object, linked) = (dir.path().join("t.o"), dir.path().join("t.co"));
    stdout_of(mc().args(["-filetype=obj", "-o"]).arg(&object), source.as_bytes());
    stdout_of(command("ld.lld").args(linker_options).arg(&object).arg("-o").arg(&linked), &[]);
    std::fs::read(linked).unwrap()
}

/// Each instruction's address and text, by `llvm-objdump`.
pub fn disassemble(object: &[u8]) -> Vec<(u64, String)> {
    let text =
        stdout_of(command("llvm-objdump").args(["-dz", "--mattr=+real-true16", "-"]), object);
    let instruction = |line: &str| {
        let (text, comment) = line.strip_prefix('\t')?.split_once("// ")?;
        Some((u64::from_str_radix(comment.split(':').next()?, 16).ok()?, text.trim().to_owned()))
    };
    String::from_utf8_lossy(&text).lines().filter_map(instruction).collect()
}
