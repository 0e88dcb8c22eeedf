//! LLVM's offload binaries.

use crate::samples::{BITCODE, object_for, offload_binary};
use crate::support::fixture;
use crate::support::scratch::Scratch;
use crate::{a0, number, rewritten};
use hotswap::{Error, Options, SkippedKind, Verdict};

#[test]
fn llvm_extracts_the_rewritten_image_and_its_neighbours() {
    let (first, ours, last) = (object_for("gfx942"), fixture("calls"), object_for("gfx950"));
    let input = offload_binary(&[("gfx942", &first), ("gfx1250", &ours), ("gfx950", &last)]);
    let scratch = Scratch::new();
    scratch.write("in", rewritten(&input));
    for (arch, image) in [("gfx942", first), ("gfx1250", a0(&ours)), ("gfx950", last)] {
        scratch.llvm("llvm-offload-binary", &format!("in --image=file=out,arch={arch}"));
        assert!(scratch.read("out") == image, "{arch}");
    }
}

/// LLVM 22 cannot write or read version 2. Here the strings follow the images, so they must move.
#[test]
fn version_2_holds_many_entries() {
    let (ours, other) = (fixture("calls"), object_for("gfx942"));
    let (second, strings) = (112 + ours.len(), 112 + ours.len() + other.len());
    let (text, size) = (strings + 48, strings + 72);
    let words = |words: &[usize]| words.iter().flat_map(|it| it.to_le_bytes()).collect::<Vec<_>>();
    let input = [
        &b"\x10\xff\x10\xad\x02\0\0\0"[..],
        &words(&[size, 32, 2]),
        &words(&[0x4_0001, strings, 1, 112, ours.len()]),
        &words(&[0x4_0001, strings + 24, 1, second, other.len()]),
        &ours,
        &other,
        &words(&[text, text + 5, 7, text, text + 13, 6]),
        b"arch\0gfx1250\0gfx942\0\0\0\0\0",
    ]
    .concat();
    let output = rewritten(&input);
    assert_eq!(number(&output, 8), output.len());
    for (entry, arch, image) in [(32, "gfx1250", a0(&ours)), (72, "gfx942", other)] {
        assert!(output[number(&output, entry + 24)..][..number(&output, entry + 32)] == image);
        let pair = number(&output, entry + 8);
        assert!(output[number(&output, pair)..].starts_with(b"arch\0"));
        assert!(output[number(&output, pair + 8)..].starts_with(arch.as_bytes()));
    }
}

#[test]
fn bitcode_and_later_versions_are_reported() {
    let mut input = offload_binary(&[("gfx1250", BITCODE)]);
    let report = hotswap::check(&input, &Options::new()).unwrap();
    assert_eq!(
        (report.verdict(), report.skipped()[0].kind()),
        (Verdict::Unknown, SkippedKind::Bitcode)
    );
    input[4] = 3;
    let error = hotswap::check(&input, &Options::new()).unwrap_err();
    assert!(matches!(&error, Error::WrongInput(why) if why.contains("version 3")), "{error}");
}
