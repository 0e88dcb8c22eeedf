//! kpack archives, and the libraries that refer to them.

use crate::samples::{kpack, kpack_host, object_for};
use crate::support::fixture;
use crate::support::scratch::Scratch;
use crate::{a0, number, position, rewritten};
use hotswap::{Error, Options};
use rmpv::Value;

pub fn table(archive: &[u8]) -> Value {
    let mut rest = &archive[number(archive, 8)..];
    let table = rmpv::decode::read_value(&mut rest).unwrap();
    assert!(rest.is_empty());
    table
}

#[test]
fn a_plain_archive_equals_one_made_of_rewritten_objects() {
    let (first, other, last) = (fixture("calls"), object_for("gfx942"), fixture("wmma"));
    let input = kpack(&[("gfx1250", &first), ("gfx942", &other), ("gfx1250", &last)], false);
    let made =
        kpack(&[("gfx1250", &a0(&first)), ("gfx942", &other), ("gfx1250", &a0(&last))], false);
    assert!(rewritten(&input) == made);
}

#[test]
fn a_compressed_archive_keeps_its_ordinals_and_unknown_keys() {
    let (first, other, last) = (fixture("calls"), object_for("gfx942"), fixture("wmma"));
    let input = kpack(&[("gfx1250", &first), ("gfx942", &other), ("gfx1250", &last)], true);
    let payloads = [a0(&first), other.clone(), a0(&last)];
    let made =
        kpack(&[("gfx1250", &payloads[0]), ("gfx942", &other), ("gfx1250", &payloads[2])], true);
    let output = rewritten(&input);
    assert_eq!(table(&output)["toc"], table(&made)["toc"]);

    let size = table(&output)["zstd_size"].as_u64().unwrap() as usize;
    let mut area = &output[64..][..size];
    assert_eq!(area.split_off(..4).unwrap(), [3, 0, 0, 0]);
    for payload in payloads {
        let length = u32::from_le_bytes(area.split_off(..4).unwrap().try_into().unwrap());
        assert!(zstd::decode_all(area.split_off(..length as usize).unwrap()).unwrap() == payload);
    }
    assert!(area.is_empty());
}

#[test]
fn other_versions_and_schemes_are_refused() {
    let good = kpack(&[("gfx1250", &fixture("calls"))], true);
    let table_version = position(&good, b"format_version") + 14;
    for (offset, cause) in [
        (4, "version 2"),
        (table_version, "format_version 2"),
        (position(&good, b"zstd-per"), "scheme"),
    ] {
        let mut input = good.clone();
        input[offset] = 2;
        let error = hotswap::rewrite(&input, &Options::new()).unwrap_err();
        assert!(matches!(&error, Error::WrongInput(why) if why.contains(cause)), "{error}");
    }
}

#[test]
fn a_library_names_its_archive_and_a_folder_with_both_is_whole() {
    let (scratch, archive) = (Scratch::new(), "../.kpack/k_@GFXARCH@.kpack");
    scratch.write("in/lib/libk.so", kpack_host(archive));
    let alone = scratch.run("in/lib/libk.so").expect(0, archive);
    assert!(!alone.stderr.contains("nothing needs") && !alone.stderr.contains("no gfx1250 code"));
    scratch.run("in/lib/libk.so --check").expect(1, archive);
    scratch.run("in --check").expect(1, archive);

    scratch.write("in/.kpack/k_gfx1250.kpack", kpack(&[("gfx1250", &fixture("calls"))], true));
    scratch.run("in --check").expect(3, "");
    assert!(!scratch.run("in -o out").expect(0, "").stderr.contains("warning"));
    scratch.run("out --check").expect(0, "");
    scratch.run("in --verify out").expect(0, "1 file with gfx1250 code verified");
    scratch.run("out/lib --check").expect(1, archive);

    // An archive that is only a name, or that lies elsewhere, has not been examined.
    for target in ["gone", "../../in/.kpack/k_gfx1250.kpack"] {
        scratch.shell(&format!("ln -sf {target} out/.kpack/k_gfx1250.kpack")).expect(0, "");
        scratch.run("out --check").expect(1, archive);
    }
}
