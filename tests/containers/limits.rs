//! Damaged containers, and sizes that nothing real has.

use crate::samples::*;
use crate::shipped::sh;
use crate::support::fixture;
use crate::support::scratch::Scratch;
use crate::{number, set_number};
use hotswap::{Error, Options};

#[test]
fn every_truncation_is_an_error() {
    let object = same_size();
    let plain = bundle_with(&[(GFX1250, &object)], "", 3);
    for (magic, whole) in [
        (4, compress(&plain, 1, true)),
        (4, compress(&plain, 1, false)),
        (4, compress(&plain, 3, false)),
        (24, plain),
        (4, offload_binary(&[("gfx1250", &object)])),
        (4, kpack(&[("gfx1250", &object)], true)),
        (4, kpack(&[("gfx1250", &object)], false)),
        (7, kpack_host("k.kpack")),
    ] {
        for length in magic..whole.len() {
            let result = hotswap::rewrite(&whole[..length], &Options::new());
            assert!(matches!(result, Err(Error::Malformed(_))), "{length}: {result:?}");
        }
    }
}

#[test]
fn absurd_sizes_are_refused_within_a_small_address_space() {
    let object = fixture("in_place");
    let (plain, packed) = (bundle(&[(GFX1250, &object)]), compressed_bundle(&[(GFX1250, &object)]));
    let with = |bytes: &[u8], offset, value| {
        let mut bytes = bytes.to_vec();
        set_number(&mut bytes, offset, value);
        bytes
    };
    let twice = bundle(&[(GFX1250, &object), (GFX942, &object)]);
    let (second, third) = (56 + number(&twice, 48), 80 + number(&twice, 48) + GFX1250.len());
    let nested = (0..8).fold(plain.clone(), |inner, _| compress(&inner, 3, false));
    let archive = kpack(&[("gfx1250", &object)], true);
    let table = |table: &[u8]| [&archive[..number(&archive, 8)], table].concat();
    let mut many_frames = archive.clone();
    many_frames[64..68].fill(0xff);
    for (input, cause) in [
        (with(&packed, 16, 1 << 40), "limit of 8 GiB"),
        (with(&packed, 16, 7 << 30), "does not hold"),
        (with(&compress(&plain, 3, true), 16, 1 << 30), "does not hold"),
        (with(&packed, 16, plain.len() as u64 + 1), "does not hold"),
        (with(&packed, 8, 5), "shorter than its header"),
        (with(&plain, 24, u64::MAX), "the limit is 262144"),
        (with(&plain, second + 8, u64::MAX), "truncated"),
        (with(&twice, third, number(&twice, second) as u64), "share the offset"),
        (nested, "nested over 8 deep"),
        (many_frames, "the limit is 262144"),
        (table(&[0x91; 100_000]), "depth"),
        (table(&[&[0xdd, 0xff, 0xff, 0xff, 0xff][..], &vec![0; 17 << 20]].concat()), "16 MiB"),
        (with(&offload_binary(&[("gfx1250", &object)]), 48, 1 << 40), "the limit is 262144"),
    ] {
        let scratch = Scratch::new();
        scratch.write("in", input).shell("ulimit -v 2097152; $0 in -o out").expect(2, cause);
        assert_eq!(scratch.list(""), ["in"]);
    }
}

#[test]
fn a_real_expansion_that_does_not_fit_in_memory_is_an_error() {
    const SIZE: u64 = 3 << 30;
    // One zstd frame of blocks that each repeat a zero 128 Ki times.
    let mut frame = b"\x28\xb5\x2f\xfd\x00\x38".to_vec();
    frame.extend([2, 0, 0x10, 0].repeat((SIZE >> 17) as usize - 1));
    frame.extend([3, 0, 0x10, 0]);
    let sizes = [32 + frame.len() as u64, SIZE, 0].map(u64::to_le_bytes).concat();
    let scratch = Scratch::new();
    scratch.write("in", [&b"CCOB\x03\0\x01\0"[..], &sizes, &frame].concat());
    scratch.shell("ulimit -v 2097152; $0 in -o out").expect(2, "cannot allocate");
}

#[test]
fn a_damaged_container_is_refused_or_rewritten_once_and_for_all() {
    let object = fixture("in_place");
    let (scratch, plain) = (Scratch::new(), bundle_with(&[(GFX1250, &object)], "", 3));
    scratch.write("k.co", &object).write("k.dist-info/RECORD", "k.co,sha256=x,1\n");
    sh(
        &scratch,
        "touch -d 2001-02-03 k.co k*/*; zip -qX0 zip.zip k.co k*/*; zip -qX -fz wide.zip k.co",
    );
    sh(&scratch, "zip -qX - k.co | cat > piped.zip; tar cf tar --format=posix -b1 k.co k*/*");
    let host = ".section .hip_fatbin,\"a\"\n1: .incbin \"bundle\"\n\
                .section .hipFatBinSegment,\"aw\"\n.p2align 3\n.long 0x48495046, 1\n.quad 1b, 0";
    let mut wholes =
        ["zip.zip", "wide.zip", "piped.zip", "tar"].map(|it| scratch.read(it)).to_vec();
    wholes.extend([library(host, &plain), plain.clone(), [&plain[..], &[0; 8], &plain].concat()]);
    wholes.extend([offload_binary(&[("gfx1250", &object)]), kpack(&[("gfx1250", &object)], false)]);
    let (options, mut accepted, mut wrong) = (Options::new().jobs(1), 0, Vec::new());
    for (kind, whole) in wholes.iter().enumerate() {
        // Damage to the code object is the business of other tests.
        let code: Vec<_> = memchr::memmem::find_iter(whole, &object).collect();
        let is_code =
            |at: &usize| code.iter().any(|start| (*start..start + object.len()).contains(at));
        for at in (0..whole.len()).filter(|at| !is_code(at)).step_by(7) {
            for byte in
                [whole[at] ^ 1, whole[at] ^ 0x80, 0].into_iter().filter(|&it| it != whole[at])
            {
                let mut input = whole.clone();
                input[at] = byte;
                let again = match hotswap::rewrite(&input, &options) {
                    Ok(first) => {
                        hotswap::rewrite(first.bytes(), &options).map(|it| it.is_changed())
                    }
                    Err(error @ Error::Internal(_)) => Err(error),
                    Err(_) => continue,
                };
                accepted += 1;
                wrong.extend(
                    (!matches!(again, Ok(false))).then(|| format!("{kind} {at} {byte}: {again:?}")),
                );
            }
        }
    }
    assert!(accepted > 1000 && wrong.is_empty(), "{wrong:#?}");
}
