//! Builds a program from its sources with LLVM.

use crate::support::llvm::{command, run_with_input};
use md5::{Digest, Md5};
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

const ASSEMBLY_INCLUDES: &str =
    concat!(include_str!("assembly/frame.inc"), include_str!("assembly/sites.inc"));
const COMPILED_INCLUDES: &str = include_str!("compiled/device.h");

impl Source {
    pub fn of(name: &str, text: &str) -> Source {
        Source { units: vec![(name.into(), text.into())], ..Source::default() }
    }

    /// Like `build`, but keeps the result for the next run, which then needs half the time.
    pub fn build_or_reuse(&self) -> Result<Vec<u8>, String> {
        let Source { units, flags, is_stripped } = self;
        let included =
            if units[0].0.ends_with(".s") { ASSEMBLY_INCLUDES } else { COMPILED_INCLUDES };
        let llvm = std::fs::metadata(command("clang").get_program()).and_then(|it| it.modified());
        let recipe =
            format!("{units:?} {flags:?} {is_stripped} {included} {TARGET} {HIP} {llvm:?}");
        let key: String = Md5::digest(recipe).iter().map(|byte| format!("{byte:02x}")).collect();
        let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("built-programs");
        std::fs::read(dir.join(&key)).or_else(|_| {
            let built = self.build()?;
            // A run that is interrupted must leave no part of a file.
            std::fs::create_dir_all(&dir).unwrap();
            let whole = tempfile::NamedTempFile::new_in(&dir).unwrap();
            std::fs::write(&whole, &built).unwrap();
            whole.persist(dir.join(key)).unwrap();
            Ok(built)
        })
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
