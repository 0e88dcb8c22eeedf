//! The one release build, which the tarball, the wheel, the corpus and the benchmark share.
//!
//! It links against glibc 2.28, the oldest that ROCm runs on, whatever this machine has.

use crate::conda;
use crate::shell::{cargo, root, run, work_dir};
use anyhow::{Context, Result};
use std::env;
use std::path::PathBuf;
use std::process::Command;

/// The wheel's tag for that glibc.
pub const MANYLINUX: &str = "manylinux_2_28";

/// Two builds, since cargo would otherwise give the loaders the command's features. The loaders
/// come first, because the command holds a copy of the HSA tool.
const PACKAGES: [&[&str]; 2] =
    [&["hotswap-c", "hotswap-comgr", "hotswap-hsa"], &["hotswap-rewrite", "hotswap-python"]];

pub struct Release {
    /// Apart from that of `cargo build --release`, which has other flags.
    target_dir: PathBuf,
    /// It also has a libgcc that runs on that glibc.
    conda_prefix: PathBuf,
}

impl Release {
    pub fn build() -> Result<Release> {
        let platform = if env::consts::ARCH == "x86_64" { "64" } else { env::consts::ARCH };
        let packages = [&format!("sysroot_linux-{platform}=2.28"), "libgcc"];
        let release = Release {
            target_dir: work_dir("portable")?,
            conda_prefix: conda::environment("glibc", &packages)?,
        };
        for packages in PACKAGES {
            let packages = packages.iter().map(|package| format!("--package={package}"));
            let mut cargo = cargo();
            cargo.args(["build", "--quiet", "--release", "--locked"]).args(packages);
            run(release.configure(&mut cargo)?)?;
        }
        Ok(release)
    }

    /// A file that cargo has built.
    pub fn file(&self, name: &str) -> PathBuf {
        self.target_dir.join("release").join(name)
    }

    /// Where the old glibc and its dynamic linker are, and then where libgcc is.
    pub fn library_folders(&self) -> [PathBuf; 2] {
        [self.sysroot().join("lib64"), self.conda_prefix.join("lib")]
    }

    fn sysroot(&self) -> PathBuf {
        self.conda_prefix.join(format!("{}-conda-linux-gnu/sysroot", env::consts::ARCH))
    }

    /// Makes any cargo that `command` starts take part in this build.
    pub fn configure<'a>(&self, command: &'a mut Command) -> Result<&'a mut Command> {
        let sysroot = self.sysroot().display().to_string();
        let link = [
            format!("--sysroot={sysroot}"),
            // Debian's compiler looks in the machine's own folders before those of the sysroot.
            format!("-B{sysroot}/usr/lib64"),
            format!("-L{sysroot}/usr/lib64"),
            // The machine's libgcc, which is not shipped, needs the machine's glibc.
            "-Wl,--allow-shlib-undefined".into(),
        ];
        let cargo_home = env::var_os("CARGO_HOME").map(PathBuf::from);
        let cargo_home = cargo_home.or_else(|| Some(env::home_dir()?.join(".cargo")));
        // Panic messages name source files.
        let renamed = [
            (cargo_home.context("CARGO_HOME is not set")?, "cargo"),
            (root().into(), "."),
            (self.target_dir.clone(), "target"),
        ];
        let renamed = renamed.map(|(from, to)| format!("{}={to}", from.display()));

        let rust_flags = (link.iter().map(|flag| format!("-Clink-arg={flag}")))
            .chain(renamed.iter().map(|paths| format!("--remap-path-prefix={paths}")));
        let c_flags = (renamed.iter().map(|paths| format!("-ffile-prefix-map={paths}")))
            .chain([format!("--sysroot={sysroot}")])
            .map(|flag| format!("'{}'", flag.replace('\'', r"'\''")));
        Ok(command
            .env("CARGO_TARGET_DIR", &self.target_dir)
            .env("CARGO_ENCODED_RUSTFLAGS", rust_flags.collect::<Vec<_>>().join("\x1f"))
            .env("CFLAGS", c_flags.collect::<Vec<_>>().join(" "))
            .env("CC_SHELL_ESCAPED_FLAGS", "1")
            .env("HOTSWAP_BUILT_TOOL", self.file("libhotswap_hsa.so")))
    }
}
