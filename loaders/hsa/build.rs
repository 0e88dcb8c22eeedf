use std::env::var;
use std::process::Command;

fn main() {
    if var("CARGO_CFG_TARGET_OS").is_ok_and(|os| os == "linux") {
        // The runtime closes its tools at shutdown, but profilers read our buffers at exit.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
        // Plain relocations, most of them for the instruction tables, take 140 KB.
        if var("HOST") == var("TARGET") && glibc_version() >= Some((2, 36)) {
            println!("cargo::rustc-link-arg-cdylib=-Wl,-z,pack-relative-relocs");
        }
    }
}

fn glibc_version() -> Option<(u32, u32)> {
    let output = Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?;
    let version = str::from_utf8(&output.stdout).ok()?.trim().strip_prefix("glibc ")?;
    let mut numbers = version.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
