//! Builds a program from its sources with LLVM.

use crate::support::llvm::{command, run_with_input};
use std::path::Path;
use std::process::Command;

#[derive(Default)]
pub struct Source {
    /// Each unit's file name, which ends in `.s`, `.hip` or `.cl`, and its text.
    pub units: Vec<(String, String)>,
    /// For the compiler proper, `clang -cc1`.
    pub flags: Vec<&'static str>,
    pub is_stripped: bool,
}

/// What the clang driver passes for this GPU. Calling the compiler itself saves a process, and lets
/// HIP units be linked as machine code.
const TARGET: &str = "-cc1 -triple amdgcn-amd-amdhsa -target-cpu gfx1250 -emit-obj -w \
    -mrelocation-model pic -pic-level 2 -fvisibility=hidden -fapply-global-visibility-to-externs \
    -fdebug-compilation-dir=.";
const HIP: &str = "-x hip -fcuda-is-device -fgpu-rdc -std=c++17 -fno-threadsafe-statics";

impl Source {
    pub fn of(name: &str, text: &str) -> Source {
        Source { units: vec![(name.into(), text.into())], ..Source::default() }
    }

    /// The code object, or what LLVM said.
    pub fn build(&self) -> Result<Vec<u8>, String> {
        let dir = tempfile::tempdir().unwrap();
        let includes = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/programs");
        let run = |command: &mut Command| {
            let output = run_with_input(command.current_dir(&dir), &[]);
            let said = String::from_utf8_lossy(&output.stderr).into_owned();
            if output.status.success() { Ok(()) } else { Err(said) }
        };
        let mut linker = command("ld.lld");
        linker.args(["-shared", "--no-undefined", "--threads=1", "-o", "program.co"]);
        for (name, text) in &self.units {
            std::fs::write(dir.path().join(name), text).unwrap();
            let mut tool = command(if name.ends_with(".s") { "llvm-mc" } else { "clang" });
            match name.rsplit('.').next() {
                Some("s") => {
                    tool.args(["-triple=amdgcn-amd-amdhsa", "-mcpu=gfx1250", "-filetype=obj"])
                }
                Some("cl") => tool.args(TARGET.split_whitespace()).arg("-cl-std=CL2.0"),
                _ => tool
                    .args(TARGET.split_whitespace())
                    .args(HIP.split(' '))
                    .arg(format!("-cuid={name}")),
            };
            let object = format!("{name}.o");
            run(tool.args(&self.flags).arg("-I").arg(&includes).args([name, "-o", &object]))?;
            linker.arg(object);
        }
        run(linker.args(self.is_stripped.then_some("--strip-all")))?;
        Ok(std::fs::read(dir.path().join("program.co")).unwrap())
    }
}
