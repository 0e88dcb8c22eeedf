//! A wrong input is named for what it is, and no input makes the library panic.

use crate::PLACEMENTS;
use crate::support::llvm::{command, mc, stdout_of};
use crate::support::{FIXTURES, fixture};
use hotswap::{Error, OnFailure, Options};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn message(input: &[u8]) -> String {
    hotswap::rewrite_object(input, &Options::new()).unwrap_err().to_string()
}

#[test]
fn wrong_inputs_are_named() {
    let clang = |arguments: &[&str], source: &str| {
        let dir = tempfile::tempdir().unwrap();
        let mut clang = command("clang");
        stdout_of(
            clang
                .args(["-target", "amdgcn-amd-amdhsa", "-nostdlib"])
                .args(arguments)
                .arg("-")
                .arg("-o")
                .arg(dir.path().join("o")),
            source.as_bytes(),
        );
        std::fs::read(dir.path().join("o")).unwrap()
    };
    for (input, name) in [
        (Vec::new(), "empty"),
        (b"\t.text\r\n\ts_endpgm\r\n".to_vec(), "assembly"),
        (clang(&["-mcpu=gfx1250", "-nogpulib", "-c", "-emit-llvm", "-xc"], "int x;"), "bitcode"),
        (stdout_of(mc().arg("-filetype=obj"), b"s_endpgm"), "unlinked"),
        (b"__CLANG_OFFLOAD_BUNDLE__\x01\0\0\0".to_vec(), "bundle"),
        (std::fs::read(std::env::current_exe().unwrap()).unwrap(), "host program"),
        (fixture("wmma")[..16].to_vec(), "truncated"),
        (fixture("wmma")[..3000].to_vec(), "truncated"),
        (vec![0; 100], "not an ELF"),
    ] {
        assert!(message(&input).contains(name), "{name}: {}", message(&input));
    }
    for gpu in "gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 gfx1030 gfx1100 gfx1101 gfx1151 gfx1200 gfx1201 gfx1251".split(' ') {
        let text = message(&clang(&[&format!("-mcpu={gpu}"), "-xassembler"], "s_endpgm"));
        assert!(text.contains(&format!("another GPU ({gpu})")), "{text}");
    }
}

#[test]
fn every_truncation_is_an_error() {
    let whole = fixture("in_place");
    for length in 0..whole.len() {
        let result = hotswap::rewrite(&whole[..length], &Options::new());
        assert!(matches!(result, Err(Error::WrongInput(_) | Error::Malformed(_))), "{length}");
    }
}

#[test]
fn damaged_metadata_is_named() {
    let mut input = fixture("in_place");
    let key = input.windows(14).position(|text| text == b"amdhsa.kernels").unwrap();
    input[key + 14] = 0xc1;
    assert!(message(&input).contains("metadata"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1250), failure_persistence: None, cases: 6000, ..ProptestConfig::default() })]

    #[test]
    fn damage_gives_an_error_or_an_output(
        name in prop::sample::select(&FIXTURES[..]),
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop_oneof![any::<u8>(), Just(0), Just(0xff), Just(0x80)]), 1..5),
        placement in prop::sample::select(&PLACEMENTS[..]),
        on_failure in prop::sample::select(&[OnFailure::Error, OnFailure::Trap][..]),
        entry_trampolines: bool,
    ) {
        let mut input = fixture(name);
        for (place, byte) in damage {
            *place.get_mut(&mut input) = byte;
        }
        let options = Options::new().placement(placement).on_failure(on_failure).entry_trampolines(entry_trampolines);
        match hotswap::rewrite(&input, &options) {
            Ok(output) => prop_assert!(!hotswap::rewrite(output.bytes(), &options).unwrap().is_changed()),
            Err(error) => prop_assert!(!matches!(error, Error::Internal(_)), "{error}"),
        }
    }
}
