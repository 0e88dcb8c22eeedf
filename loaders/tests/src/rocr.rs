//! AMD's runtime on a fake driver. `programs/rocr_client.cpp` lists the steps that it takes.

use crate::hsa_tool::tool;
use crate::machine::{Gpu, describe};
use crate::support::{Folder, Ran, compile, fresh_dir};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// `programs/stand_in.cpp` makes a gfx1201 pass for a gfx1250.
pub const A0: Gpu = Gpu { version: 120_001, revision: 0 };
pub const B0: Gpu = Gpu { version: 120_001, revision: 1 };
pub const GFX1100: Gpu = Gpu { version: 110_000, revision: 0 };

pub fn prefix() -> PathBuf {
    std::env::var_os("HOTSWAP_ROCR").expect("run `cargo xtask loaders`").into()
}

pub fn library() -> PathBuf {
    prefix().join("lib/libhsa-runtime64.so.1")
}

static CLIENT: LazyLock<PathBuf> = LazyLock::new(|| {
    // The kernel's header wants `drm/drm.h`, which distributions do not all have.
    let (prefix, headers) = (prefix(), fresh_dir("drm-headers"));
    std::os::unix::fs::symlink(prefix.join("include/libdrm"), headers.join("drm")).unwrap();
    let (prefix, headers) = (prefix.display(), headers.display());
    let common = [
        "-DAMD_INTERNAL_BUILD".into(),
        format!("-isystem{prefix}/include/hsa"),
        format!("-idirafter{prefix}/include"),
        format!("-idirafter{headers}"),
        // The runtime needs the C++ library that it came with.
        format!("-Wl,-rpath,{prefix}/lib"),
        "-Wl,--no-as-needed".into(),
        "-ldl".into(),
    ];
    let build = |name, source, flags: &[&str]| {
        compile(name, source, &[&common.each_ref().map(String::as_str), flags].concat())
    };
    let libelf = format!("{prefix}/lib/libelf.so.1");
    let stand_in = build("stand_in", "stand_in.cpp", &["-shared", "-fPIC", &libelf]);
    let driver = build("fake_driver", "fake_driver.cpp", &["-c"]);
    let [stand_in, driver] = [&stand_in, &driver].map(|path| path.to_str().unwrap());
    let name = format!("-DSTAND_IN=\"{stand_in}\"");
    build("rocr_client", "rocr_client.cpp", &[&name, stand_in, driver, "-rdynamic", "-pthread"])
});

pub fn start(library: &Path) -> String {
    format!("start:{}", library.display())
}

/// Adds the client to a command that starts it, such as `env`. It has started no runtime yet.
pub fn add_client<'a>(command: &'a mut Command, folder: &Folder, gpus: &[Gpu]) -> &'a mut Command {
    let root = folder.path("machine");
    let _ = std::fs::remove_dir_all(&root);
    describe(&root, gpus);
    command.env("FAKE_MACHINE", root).arg(&*CLIENT)
}

/// The client with its runtime started, and no tool.
pub fn bare(folder: &Folder, gpus: &[Gpu]) -> Command {
    let mut command = folder.command("env");
    add_client(&mut command, folder, gpus).arg(start(&library()));
    command
}

pub fn with_tool(folder: &Folder, gpus: &[Gpu]) -> Command {
    let mut command = bare(folder, gpus);
    command.env("HSA_TOOLS_LIB", tool());
    command
}

/// For each load, the ELF file that the runtime holds, or else the status.
pub fn loads(folder: &Folder, ran: &Ran) -> Vec<Result<Vec<u8>, String>> {
    let load = |line: &str| line.split(' ').nth(1).map(|file| folder.read(file)).ok_or(line.into());
    ran.stdout.lines().map(load).collect()
}
