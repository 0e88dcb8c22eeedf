//! Folders as the input.

use crate::a0;
use crate::samples::*;
use crate::support::fixture;
use crate::support::scratch::Scratch;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};

fn odd_name() -> &'static OsStr {
    OsStr::from_bytes(b"a name \xff\x1b[2J.txt")
}

/// `in` holds one of everything.
fn tree() -> Scratch {
    let scratch = Scratch::new();
    scratch
        .write("in/lib/k.co", fixture("calls"))
        .write("in/lib/deep/bundle", compressed_bundle(&[(GFX1250, &fixture("wmma"))]))
        .write("in/lib/other.co", object_for("gfx942"))
        .write("in/weights", vec![7; 3 << 20])
        .write("in/empty", "")
        .write(scratch.path("in").join(odd_name()), fixture("in_place"));
    let script = "cd in; mkdir nothing; ln lib/k.co twin; ln -s lib/k.co link; ln -s gone dangling; \
                  ln -s .. lib/up; chmod 4751 lib/k.co; chmod 400 weights; chmod 750 lib; \
                  touch -d 2020-01-01 weights";
    scratch.shell(script).expect(0, "");
    scratch
}

/// Each entry's name, kind, mode, link count and target, by `find`.
fn shape(scratch: &Scratch, folder: &str) -> String {
    let script = format!("cd {folder}; find . -printf '%p %y %m %n %l\\n' | cat -v | sort");
    scratch.shell(&script).expect(0, "").stdout
}

fn assert_rewritten(scratch: &Scratch, folder: &str) {
    let path = |name: &str| scratch.path(folder).join(name);
    assert!(scratch.read(path("lib/k.co")) == a0(&fixture("calls")));
    assert!(unbundle(&scratch.read(path("lib/deep/bundle")), &[GFX1250]) == [a0(&fixture("wmma"))]);
    assert!(scratch.read(path("").join(odd_name())) == a0(&fixture("in_place")));
    assert!(scratch.read(path("weights")) == vec![7; 3 << 20]);
    assert!(scratch.read(path("lib/other.co")) == object_for("gfx942"));
    assert_eq!(path("twin").metadata().unwrap().ino(), path("lib/k.co").metadata().unwrap().ino());
    assert!(path("weights").metadata().unwrap().mtime() < 1_600_000_000);
    scratch.run(&format!("{folder} --check")).expect(0, "");
}

#[test]
fn a_copy_keeps_modes_links_and_other_files() {
    let scratch = tree();
    scratch.shell("chmod 555 in/lib/deep").expect(0, "");
    for _ in 0..2 {
        scratch.run("in --output new/out").expect(0, "3 of 3 code objects changed");
        assert_rewritten(&scratch, "new/out");
        assert_eq!(shape(&scratch, "new/out"), shape(&scratch, "in"));
    }
    assert!(scratch.read("in/lib/k.co") == fixture("calls"));
    scratch.run("in --verify new/out").expect(0, "4 files with gfx1250 code verified");
    scratch.write("new/out/twin", fixture("calls"));
    scratch.run("in --verify new/out").expect(1, "in twin");
    scratch.shell("chmod -R u+w .").expect(0, "");
}

#[test]
fn in_place_touches_only_what_changes() {
    let scratch = tree();
    let inodes = || ["in/weights", "in/twin"].map(|it| scratch.path(it).metadata().unwrap().ino());
    let (before, old_inodes) = (shape(&scratch, "in"), inodes());
    scratch.run("in").expect(0, "dry run");
    assert_eq!(inodes(), old_inodes);
    scratch.run("in --in-place").expect(0, "3 of 3 code objects changed");
    assert_rewritten(&scratch, "in");
    let new_inodes = inodes();
    assert_eq!((shape(&scratch, "in"), new_inodes[0]), (before, old_inodes[0]));
    scratch.run("in -o in/.").expect(0, "nothing needs rewriting");
    assert_eq!(inodes(), new_inodes);
}

#[test]
fn bad_files_are_listed_last_and_stop_no_other() {
    let scratch = tree();
    scratch.write("in/a-stuck.co", unfixable());
    let ran = scratch.run("in -o out").expect(1, "in/a-stuck.co: stuck at 0x");
    assert!(ran.stderr.ends_with("nothing was written\nerror: 1 file failed\n"), "{ran:?}");
    scratch.write("in/b-cut.co", &fixture("calls")[..3000]);
    let ran = scratch.run("in -o out").expect(2, "");
    let last: Vec<_> = ran.stderr.lines().rev().take(3).collect();
    assert!(last[2].contains("a-stuck.co") && last[1].contains("b-cut.co: damaged"), "{ran:?}");
    assert_rewritten(&scratch, "out");
    assert!(!scratch.path("out/a-stuck.co").exists() && !scratch.path("out/b-cut.co").exists());
    assert!(!scratch.run("in --check").expect(2, "b-cut.co").stdout.contains("\nsafe"));
}

#[test]
fn no_code_is_a_success_that_says_so() {
    let scratch = Scratch::new();
    scratch.write("in/other.co", object_for("gfx942")).write("in/ocml.bc", BITCODE);
    scratch
        .run("in -o out")
        .expect(0, "no gfx1250 code was found")
        .expect(0, "ocml.bc: LLVM bitcode");
    assert!(scratch.run("in --check").expect(0, "").stdout.contains("no gfx1250 code was found"));
    scratch.write("in/generic.co", generic_object());
    scratch.run("in -o out").expect(0, "warning: in/generic.co: a gfx12-5-generic");
    scratch.run("in --check").expect(1, "generic");
}

/// No model of A0 stands behind these, so a pass would say nothing about it.
#[test]
fn an_object_for_another_processor_is_verified_only_under_its_own_name() {
    let scratch = Scratch::new();
    for (name, object) in
        [("gfx12-5-generic", generic_object()), ("gfx1251", object_for("gfx1251"))]
    {
        let isa = format!("amdgcn-amd-amdhsa--{name}");
        scratch.write("k.co", object);
        scratch.run("k.co --verify k.co").expect(2, &format!("another GPU ({name})"));
        scratch.run(&format!("k.co {isa} {isa} --verify k.co")).expect(0, "verified");
        scratch.write("k.co", object_for("gfx1250"));
        scratch.run(&format!("k.co {isa} {isa} --verify k.co")).expect(2, "another GPU (gfx1250)");
    }
    scratch.write("in/generic.co", generic_object());
    scratch.run("in --verify in").expect(2, "another GPU (gfx12-5-generic)");
}

#[test]
fn files_that_only_look_like_code_are_copied() {
    let scratch = Scratch::new();
    scratch
        .write("k.co", fixture("debug"))
        .write("in/notes", "CCOB, in short")
        .write("in/more", "KPAK files");
    scratch.llvm("llvm-objcopy", "--only-keep-debug k.co in/k.debug");
    scratch.run("in -o out").expect(0, "no gfx1250 code was found");
    assert_eq!(scratch.list("out"), ["k.debug", "more", "notes"]);
}

#[test]
fn a_rerun_clears_what_a_killed_run_left() {
    let scratch = tree();
    let before = shape(&scratch, "in");
    scratch.write("in/lib/.hotswap-Ab3dEf9h.tmp", &fixture("calls")[..3000]);
    scratch.write("out/lib/.hotswap-Ab3dEf9h.tmp", "half");
    scratch.run("in -o out").expect(0, "");
    scratch.run("in --in-place").expect(0, "");
    assert_eq!([shape(&scratch, "in"), shape(&scratch, "out")], [before.clone(), before]);
}

#[test]
fn links_that_lead_to_unfixed_code_are_not_passed_over() {
    let scratch = Scratch::new();
    scratch.write("outside.co", fixture("calls")).write("in/k.co", fixture("calls"));
    symlink("../outside.co", scratch.path("in/away")).unwrap();
    symlink(scratch.path("in/k.co"), scratch.path("in/absolute")).unwrap();
    symlink("../in/k.co", scratch.path("in/back")).unwrap();
    let ran = scratch.run("in -o out --report -").expect(1, "out/away: the link");
    assert_eq!(
        ran.expect(1, "out/absolute: the link")
            .expect(1, "out/back: the link")
            .stdout
            .matches("unknown")
            .count(),
        3
    );
    scratch.run("in --verify out").expect(1, "out/back: the link");
    assert!(!scratch.run("in --in-place").expect(1, "in/away").stderr.contains("absolute"));
    assert!(scratch.read("outside.co") == fixture("calls"));
    scratch.run("in --check").expect(1, "not safe on A0");
    scratch.run("outside.co --in-place").expect(0, "");
    scratch.run("in --check").expect(0, "");
}

#[test]
fn nothing_is_written_through_the_output_into_the_input() {
    let scratch = tree();
    let before = shape(&scratch, "in");
    scratch.run("in -o in/lib/new").expect(2, "inside each other");
    scratch.run("in/lib -o in").expect(2, "inside each other");
    scratch.run("in -o -").expect(2, "standard output");
    scratch.write("file", "").run("in -o file").expect(2, "not a folder");
    fs::create_dir(scratch.path("out")).unwrap();
    symlink("../in/lib", scratch.path("out/lib")).unwrap();
    scratch.run("in -o out").expect(2, "in the way");
    scratch.shell("rm out/lib; mkdir out/lib; ln -s ../../in/lib/k.co out/lib/k.co").expect(0, "");
    scratch.run("in -o out").expect(0, "");
    assert!(scratch.read("in/lib/k.co") == fixture("calls") && shape(&scratch, "in") == before);
}

#[test]
fn a_progress_bar_appears_only_on_a_terminal() {
    let scratch = tree();
    assert!(!scratch.run("in").stderr.contains(['\r', '\x1b']));
    let shown =
        scratch.shell("TERM=xterm script -qec \"stty cols 100; $0 in\" /dev/null </dev/null");
    assert!(shown.status == 0 && shown.stdout.contains("/3.0"), "{shown:?}");
    assert!(!shown.stdout.contains("\x1b[2J"));
}
