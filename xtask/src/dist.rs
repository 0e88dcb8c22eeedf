//! Builds the release: a folder laid out like `/usr/local`, and a tarball of it.

use crate::llvm::install_missing;
use crate::release::Release;
use crate::shell::{root, run, stdout_of, work_dir};
use anyhow::{Context, Result};
use std::env::consts::{ARCH, OS};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What cargo builds, and where it goes.
const BUILT: [(&str, &str); 4] = [
    ("hotswap-rewrite", "bin/hotswap-rewrite"),
    ("libhotswap_c.so", "lib/libhotswap.so.0"),
    ("libhotswap_comgr.so", "lib/libhotswap_comgr.so"),
    ("libhotswap_hsa.so", "lib/libhotswap_hsa.so"),
];
const COPIED: [(&str, &str); 4] = [
    ("loaders/c/hotswap.h", "include/hotswap.h"),
    ("loaders/c/example.c", "share/doc/hotswap-rewrite/example.c"),
    ("README.md", "share/doc/hotswap-rewrite/README.md"),
    ("docs", "share/doc/hotswap-rewrite/docs"),
];
/// By the value of `--generate`.
const GENERATED: [(&str, &str); 4] = [
    ("man", "share/man/man1/hotswap-rewrite.1"),
    ("bash", "share/bash-completion/completions/hotswap-rewrite"),
    ("zsh", "share/zsh/site-functions/_hotswap-rewrite"),
    ("fish", "share/fish/vendor_completions.d/hotswap-rewrite.fish"),
];

pub struct Dist {
    pub folder: PathBuf,
    pub tarball: PathBuf,
}

pub fn build() -> Result<Dist> {
    install_missing(&[("objcopy", "binutils")])?;
    let release = Release::build()?;
    let ask = |words: &[&str]| stdout_of(Command::new(release.file("hotswap-rewrite")).args(words));
    let version = ask(&["--version"])?;
    let version = version.split_whitespace().last().context("the command has no version")?;

    let (dist, name) = (work_dir("dist")?, format!("hotswap-rewrite-{version}-{ARCH}-{OS}"));
    let (folder, tarball) = (dist.join(&name), dist.join(format!("{name}.tar.gz")));
    if folder.exists() {
        fs::remove_dir_all(&folder)?;
    }
    let place = |path: &str| -> Result<PathBuf> {
        let path = folder.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(path)
    };
    for (from, to) in BUILT {
        run(Command::new("strip").arg(release.file(from)).arg("-o").arg(place(to)?))?;
    }
    run(Command::new("ln").args(["-s", "libhotswap.so.0"]).arg(place("lib/libhotswap.so")?))?;
    seal_archive(&release.file("libhotswap_c.a"), &place("lib/libhotswap.a")?)?;
    for (from, to) in COPIED {
        run(Command::new("cp").arg("-R").arg(root().join(from)).arg(place(to)?))?;
    }
    for (what, to) in GENERATED {
        fs::write(place(to)?, ask(&["--generate", what])?)?;
    }
    let template = fs::read_to_string(root().join("loaders/c/hotswap.pc.in"))?;
    fs::write(place("lib/pkgconfig/hotswap.pc")?, template.replace("@VERSION@", version))?;

    let anonymous = ["--sort=name", "--owner=0", "--group=0", "--numeric-owner"];
    run(Command::new("tar").current_dir(dist).args(anonymous).arg("-czf").arg(&tarball).arg(name))?;
    Ok(Dist { folder, tarball })
}

/// Leaves only the API global. As rustc makes it, the archive also defines zstd's and Rust's own
/// symbols, which would clash with a program that has either.
fn seal_archive(archive: &Path, sealed: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let object = scratch.path().join("hotswap.o");
    let header = fs::read_to_string(root().join("loaders/c/hotswap.h"))?;
    let words = header.split([' ', '*']).filter_map(|word| word.split_once('('));
    let functions = words.map(|(name, _)| name).filter(|name| name.starts_with("hotswap_"));
    run(Command::new("ld")
        .args(["--relocatable", "--gc-sections", "--force-group-allocation"])
        .args(functions.map(|function| format!("--require-defined={function}")))
        .arg(archive)
        .arg("-o")
        .arg(&object))?;
    run(Command::new("objcopy")
        .args(["--wildcard", "--keep-global-symbol=hotswap_*", "--strip-unneeded"])
        .args(["--remove-section=.llvmbc", "--remove-section=.llvmcmd"])
        .arg(&object))?;
    run(Command::new("ar").arg("rcsD").arg(sealed).arg(&object))
}
