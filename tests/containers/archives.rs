//! Static archives whose members are out of sight. `hosts` has those with HIP objects in them.

use crate::samples::*;
use crate::support::fixture;
use crate::support::scratch::Scratch;

#[test]
fn a_thin_archive_is_not_called_safe() {
    let scratch = Scratch::new();
    scratch.write("k.co", fixture("calls")).write("in/text", "text");
    scratch.llvm("llvm-ar", "rcS --thin in/thin.a k.co");
    assert!(scratch.read("in/thin.a").starts_with(b"!<thin>\n"));
    for input in ["in", "in/thin.a"] {
        let table = scratch.run(&format!("{input} --check")).expect(1, "a thin archive").stdout;
        assert!(table.lines().last().unwrap().starts_with("unknown: "), "{table}");
    }
    let report = scratch.run("in -o out --report -").expect(0, "warning: in/thin.a: a thin").stdout;
    let report: serde_json::Value = serde_json::from_str(&report).unwrap();
    assert_eq!(report["files"][0]["verdict"], "unknown");
    assert!(scratch.read("out/thin.a") == scratch.read("in/thin.a"));
    scratch.run("in --verify out").expect(1, "not verified in the file: a thin archive");
}

#[test]
fn an_archive_inside_another_is_not_called_safe() {
    let scratch = Scratch::new();
    scratch.write("k.co", fixture("calls")).llvm("llvm-ar", "rcS inner.a k.co");
    scratch.llvm("llvm-ar", "rcS outer.a inner.a");
    assert_eq!(scratch.llvm("llvm-ar", "t outer.a"), "inner.a\n");
    scratch.run("outer.a --check").expect(1, "inner.a: k.co: B0 code is embedded");
}

#[test]
fn verification_notices_a_change_to_bitcode() {
    let scratch = Scratch::new();
    scratch.write("k.bc", BITCODE).llvm("llvm-ar", "rcS --format=gnu old.a k.bc");
    let mut changed = scratch.read("old.a");
    let last = crate::position(&changed, BITCODE) + BITCODE.len() - 1;
    changed[last] ^= 1;
    scratch.write("new.a", changed);
    scratch.run("old.a --verify old.a").expect(0, "");
    scratch.run("old.a --verify new.a").expect(1, "k.bc: its bytes have changed");
}
