//! The release under test, and running programs against it.

use crate::inputs::INPUTS;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

pub const GFX1250: &str = "amdgcn-amd-amdhsa--gfx1250";
pub const A0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific-";
pub const B0: &str = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";

/// The unpacked tarball.
pub static RELEASE: LazyLock<PathBuf> = LazyLock::new(|| unpack(&fresh_dir("release")));

pub fn unpack(dir: &Path) -> PathBuf {
    let tarball = std::env::var_os("HOTSWAP_TARBALL").expect("run `cargo xtask loaders`");
    succeed(Command::new("tar").arg("-xf").arg(tarball).arg("-C").arg(dir));
    dir.read_dir().unwrap().next().unwrap().unwrap().path()
}

/// For what several tests share.
pub fn fresh_dir(name: &str) -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("loaders").join(name);
    if dir.exists() {
        fs::remove_dir_all(&dir).unwrap();
    }
    fs::create_dir_all(&dir).unwrap();
    dir
}

pub fn checkout(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn llvm(program: &str) -> Command {
    let dir = std::env::var_os("HOTSWAP_LLVM_BIN").expect("run `cargo xtask loaders`");
    Command::new(Path::new(&dir).join(program))
}

#[derive(Debug)]
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn run(command: &mut Command) -> Ran {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes| String::from_utf8_lossy(bytes).trim_end().to_owned();
    Ran { code: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Ran {
    let ran = run(command);
    assert_eq!(ran.code, Some(0), "{command:?}\n{}", ran.stderr);
    ran
}

/// Builds a file of `programs/`. `name` tells apart several builds of it.
pub fn compile(name: &str, source: &str, flags: &[&str]) -> PathBuf {
    let (program, libraries) = (fresh_dir(name).join(name), RELEASE.join("lib"));
    let (compiler, standard) =
        if source.ends_with(".cpp") { ("c++", "-std=c++17") } else { ("cc", "-std=c99") };
    succeed(
        Command::new(compiler)
            .args([standard, "-D_GNU_SOURCE", "-g", "-Wall", "-Wextra", "-Werror", "-o"])
            .args([&program, &checkout("loaders/tests/programs").join(source)])
            .arg(format!("-I{}", RELEASE.join("include").display()))
            .args([
                format!("-L{}", libraries.display()),
                format!("-Wl,-rpath,{}", libraries.display()),
            ])
            .args(flags),
    );
    program
}

/// A test's own folder, which holds all the inputs. Programs write `out.co` there.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Folder {
        let folder = Folder(tempfile::tempdir().unwrap());
        for input in INPUTS.read_dir().unwrap().map(Result::unwrap) {
            std::os::unix::fs::symlink(input.path(), folder.0.path().join(input.file_name()))
                .unwrap();
        }
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// It sees neither our variables nor the last program's output.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let _ = fs::remove_file(self.path("out.co"));
        let mut command = Command::new(program.as_ref());
        command.current_dir(&self.0).env_clear().env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    /// The same, failing on a bad access or a leak.
    pub fn memory_checked(&self, program: &Path) -> Command {
        let mut command = self.command("valgrind");
        command.args(["--quiet", "--error-exitcode=99", "--leak-check=full"]);
        command
            .args(["--show-leak-kinds=definite", "--errors-for-leak-kinds=definite"])
            .arg(program);
        command
    }

    /// LLVM's disassembly.
    pub fn listing(&self, name: &str) -> String {
        succeed(llvm("llvm-objdump").arg("-d").arg(self.path(name))).stdout
    }

    #[track_caller]
    pub fn assert_output_has(&self, present: &[&str], absent: &[&str]) {
        let listing = self.listing("out.co");
        present.iter().for_each(|text| assert!(listing.contains(text), "no {text}:\n{listing}"));
        absent.iter().for_each(|text| assert!(!listing.contains(text), "{text}:\n{listing}"));
    }

    /// LLVM finds faults in `input` and none in `out.co`, and the two run alike on the model.
    #[track_caller]
    pub fn assert_output_is_fixed(&self, input: &str) {
        let (faults, listing) = (["s_clause", "_2addr_"], self.listing(input));
        assert!(faults.iter().any(|fault| listing.contains(fault)));
        self.assert_output_has(&["s_endpgm"], &faults);
        let mut verifier = Command::new(RELEASE.join("bin/hotswap-rewrite"));
        succeed(verifier.arg(self.path(input)).arg("--verify").arg(self.path("out.co")));
    }

    #[track_caller]
    pub fn assert_output_is(&self, input: &str) {
        assert!(self.read("out.co") == self.read(input), "{input} was changed");
    }
}
