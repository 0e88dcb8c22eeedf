//! Code that can be found but not changed. The verdict is never "safe", and says what to do.

use crate::samples::*;
use crate::shipped::{python, sh, workshop};
use crate::support::scratch::Scratch;

/// Writes files of several kinds into the folder `in`, each with the object `k.co` somewhere in it.
pub const HOLDERS: &str = r#"
import os, pickle, sqlite3
code = open("k.co", "rb").read()
os.makedirs("in", exist_ok=True)
for protocol in 2, 4:
    pickle.dump({"kernel": code}, open(f"in/pickle{protocol}", "wb"), protocol)
def escape(byte):
    return "\\\\" if byte == 92 else chr(byte) if 32 <= byte < 127 and byte != 34 else f"\\{byte:02X}"
text = 'gpu.binary @k [#gpu.object<#rocdl.target, bin = "%s">]' % "".join(map(escape, code))
pickle.dump({"ir_text": text}, open("in/flydsl", "wb"))
open("in/weights", "wb").write(b"w" * ((128 << 10) - 3) + code + b"w" * 999)
db = sqlite3.connect("in/database")
db.execute("PRAGMA page_size = 65536")
db.execute("CREATE TABLE cache (it BLOB)")
db.execute("INSERT INTO cache VALUES (?)", (code,))
db.commit()
"#;

fn holders(object: &[u8]) -> Scratch {
    let scratch = workshop();
    python(scratch.write("k.co", object), HOLDERS);
    scratch
}

#[test]
fn code_in_any_file_is_found() {
    let scratch = holders(&same_size());
    assert_eq!(scratch.list("in").len(), 5);
    for name in scratch.list("in") {
        scratch.run(&format!("in/{name} --check")).expect(1, "--run");
        sh(&scratch, &format!("gzip < in/{name} > packed"));
        scratch.run("packed --check").expect(1, "--run");
    }
    scratch.run("in -o out").expect(1, "5 files failed");
    sh(&scratch, "diff -r in out");
    scratch.run("in --verify out").expect(1, "fault in");
}

#[test]
fn safe_code_and_code_for_other_gpus_raise_no_alarm() {
    for (object, said) in
        [(crate::a0(&same_size()), "in 5 code objects"), (object_for("gfx942"), "no gfx1250 code")]
    {
        let ran = holders(&object).run("in --check").expect(0, "");
        assert!(ran.stdout.contains(said) && ran.stderr.is_empty(), "{ran:?}");
    }
    let scratch = Scratch::new();
    scratch.write("in/a", "AKS2, BZh9, hsqs and CCOB are magics").write("in/b", "hsqs is one too");
    sh(
        &scratch,
        "cd in; tar czf t a; zip -q z a; xz -k a; : | gzip > empty; tar cf none -T /dev/null",
    );
    let ran = scratch.run("in --check").expect(0, "");
    assert_eq!((&*ran.stdout, &*ran.stderr), ("safe: no gfx1250 code was found\n", ""));
    sh(&scratch, "$0 in -o out; diff -r in out");
}

#[test]
fn code_that_is_scattered_or_cut_is_not_called_safe() {
    let scratch = workshop();
    let program = "import sqlite3\ndb = sqlite3.connect('paged'); db.execute('PRAGMA page_size = 512')\n\
                   db.execute('CREATE TABLE t (it)')\n\
                   db.execute('INSERT INTO t VALUES (?)', (open('b0.co', 'rb').read(),)); db.commit()";
    python(&scratch, program);
    sh(&scratch, "(echo start; head -c 3000 b0.co) > cut; cp b0.co holes; truncate -s 9M holes");
    sh(&scratch, "tar cSf gnu.tar holes; tar cSf posix.tar --format=posix holes");
    scratch.write("k.rpm", b"\xed\xab\xee\xdb\x03\0");
    scratch.run("k.rpm --check").expect(2, "an RPM package is not looked into; unpack it");
    sh(&scratch, "tar cf rpm.tar k.rpm");
    for name in ["paged", "cut", "gnu.tar", "posix.tar", "rpm.tar"] {
        scratch.run(&format!("{name} --check")).expect(1, "not known to be safe");
    }
}

#[test]
fn debian_and_conda_packages_are_examined_and_name_the_way_out() {
    let scratch = workshop();
    let control = "Package: k\nVersion: 1\nArchitecture: all\nMaintainer: k\nDescription: k\n";
    scratch.write("deb/DEBIAN/control", control).write("metadata.json", "{}");
    scratch.write("info/index.json", "{}").write("info/paths.json", "{}");
    for (object, status) in [("b0.co", 1), ("a0.co", 0)] {
        sh(
            &scratch,
            &format!(
                "cp {object} k.co; cp k.co deb; chmod -R 755 deb; dpkg-deb -b deb k.deb; \
                 tar cjf k.tar.bz2 info k.co; tar c k.co | zstd > pkg-k.tar.zst; \
                 zip -q0 k.conda metadata.json pkg-k.tar.zst"
            ),
        );
        for (name, advice) in [("k.deb", "Debian"), ("k.tar.bz2", "conda"), ("k.conda", "conda")] {
            let said = if status == 0 { String::new() } else { format!("{advice} package") };
            scratch.run(&format!("{name} --check")).expect(status, &said);
            scratch.run(&format!("{name} -o out")).expect(status, &said);
            assert!(scratch.read("out") == scratch.read(name));
        }
    }
}

#[test]
fn bitcode_counts_only_if_it_is_for_this_gpu() {
    let scratch = Scratch::new();
    scratch.write(
        "k.hip",
        "__attribute__((device)) int f(int x) { return x; }\n\
                            __attribute__((device, used)) int (*p)(int) = f;",
    );
    for (gpu, status) in [("gfx1250", 1), ("gfx1251", 0), ("gfx942", 0)] {
        for options in ["-flto", "--offload-device-only -emit-llvm --no-gpu-bundle-output"] {
            let hip = "-x hip -nogpulib -nogpuinc -O2 -c k.hip -o k.o";
            scratch.llvm("clang", &format!("{hip} --offload-arch={gpu} {options}"));
            let bitcode = scratch.read("k.o");
            for file in [bitcode.clone(), [b"as data: ", &bitcode[..], b"."].concat()] {
                let ran = scratch.write("in/k", file).run("in --check");
                assert_eq!(ran.status, status, "{gpu} {options}: {ran:?}");
            }
        }
    }
}
