//! Offload bundles, plain and compressed.

use crate::samples::*;
use crate::support::fixture;
use crate::{a0, number, position, rewritten};
use hotswap::{Error, FindingKind, Options, SkippedKind, Verdict, VerifyOptions};

/// Each entry's id, offset and size, in the table's order.
pub fn table(bundle: &[u8]) -> Vec<(String, usize, usize)> {
    let mut at = 32;
    let entry = |_| {
        let (offset, id) = (number(bundle, at), &bundle[at + 24..][..number(bundle, at + 16)]);
        let size = number(bundle, at + 8);
        at += 24 + id.len();
        (String::from_utf8(id.into()).unwrap(), offset, size)
    };
    (0..number(bundle, 24)).map(entry).collect()
}

#[test]
fn other_entries_keep_their_bytes_order_and_alignment() {
    let (first, last, ours) = (object_for("gfx942"), object_for("gfx950"), fixture("calls"));
    let entries = [(GFX942, &first[..]), (GFX1250, &ours), (GFX950, &last)];
    for alignment in [1, 8, 4096] {
        let input = bundle_with(&entries, &format!("--bundle-align={alignment}"), 3);
        let output = rewritten(&input);
        let payloads = unbundle(&output, &[GFX942, GFX1250, GFX950]);
        assert!(payloads == [first.clone(), a0(&ours), last.clone()]);
        let (old, new) = (table(&input), table(&output));
        assert!(old.iter().map(|entry| &entry.0).eq(new.iter().map(|entry| &entry.0)));
        assert!(new.is_sorted_by_key(|entry| entry.1));
        assert!(new.iter().all(|entry| entry.1 % alignment == 0), "{new:?}");
    }
}

#[test]
fn every_version_and_method_is_read_and_gets_a_new_hash() {
    let (other, ours) = (object_for("gfx942"), fixture("wmma"));
    let entries = [(GFX1250, &ours[..]), (GFX942, &other)];
    let mut inputs = [2, 3].map(|version| bundle_with(&entries, "--compress", version)).to_vec();
    for (version, uses_zlib) in [(1, false), (1, true), (2, true), (3, true)] {
        inputs.push(compress(&bundle(&entries), version, uses_zlib));
    }
    for input in inputs {
        assert!(unbundle(&input, &[GFX1250]) == [ours.clone()]);
        let output = rewritten(&input);
        assert!(unbundle(&output, &[GFX1250, GFX942]) == [a0(&ours), other.clone()]);
        assert_eq!((output[4], output[6]), (input[4].max(2), input[6]), "version and method");
    }
}

#[test]
fn repeats_that_lie_megabytes_apart_are_still_found() {
    let mut state = 1u64;
    let noise = std::iter::repeat_with(|| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 56) as u8
    });
    let noise: Vec<_> = noise.take(5 << 20).collect();
    let input =
        compressed_bundle(&[(GFX942, &noise), (GFX1250, &fixture("calls")), (GFX950, &noise)]);
    let output = hotswap::rewrite(&input, &Options::new()).unwrap();
    assert!(output.is_changed() && output.bytes().len() < 6 << 20);
}

#[test]
fn bundles_in_a_row_stay_on_their_pages() {
    let objects = [fixture("calls"), fixture("wmma"), fixture("in_place")];
    let mut input = Vec::new();
    for member in [
        bundle(&[(GFX1250, &objects[0])]),
        compress(&bundle(&[(GFX1250, &objects[1])]), 1, true),
        bundle(&[(GFX1250, &objects[2])]),
    ] {
        input.extend(member);
        input.resize(input.len().next_multiple_of(4096), 0);
    }
    let output = rewritten(&input);
    let starts = (0..output.len()).step_by(4096).map(|page| &output[page..]);
    let starts = starts.filter(|rest| rest.starts_with(b"CCOB") || rest.starts_with(b"__CLANG"));
    let alone = |rest: &[u8]| match rest.starts_with(b"CCOB") {
        true => rest[..number(rest, 8) as u32 as usize].to_vec(),
        false => rest.to_vec(),
    };
    let found: Vec<_> = starts.flat_map(|rest| unbundle(&alone(rest), &[GFX1250])).collect();
    assert!(found == objects.map(|object| a0(&object)));
}

#[test]
fn a_bundle_for_other_gpus_comes_back_as_it_is() {
    let input = compressed_bundle(&[(GFX942, &object_for("gfx942")), (GFX950, BITCODE)]);
    let output = hotswap::rewrite(&input, &Options::new()).unwrap();
    assert!(!output.is_changed() && output.bytes() == input);
    assert!(output.report().objects().is_empty() && output.report().skipped().is_empty());
}

#[test]
fn the_payload_decides_and_not_the_id() {
    let ours = fixture("calls");
    assert!(unbundle(&rewritten(&bundle(&[(GFX942, &ours)])), &[GFX942]) == [a0(&ours)]);
}

#[test]
fn code_that_cannot_be_rewritten_is_reported() {
    let spir_v = "hip-spirv64-amd-amdhsa--amdgcnspirv";
    let mut later = compressed_bundle(&[(GFX1250, &fixture("calls"))]);
    later[4] = 4;
    for (id, payload, kind) in [
        (GFX1250, BITCODE, SkippedKind::Bitcode),
        (spir_v, SPIR_V, SkippedKind::SpirV),
        (GENERIC, &generic_object(), SkippedKind::Generic),
        (GFX1250, b"something new", SkippedKind::UnknownFormat),
        (GFX1250, &later, SkippedKind::UnknownFormat),
    ] {
        let input = bundle(&[(id, payload)]);
        let report = hotswap::rewrite(&input, &Options::new()).unwrap().into_report();
        let skipped: Vec<_> =
            report.skipped().iter().map(|it| (it.location(), it.kind())).collect();
        assert_eq!((report.verdict(), skipped), (Verdict::Unknown, vec![(id, kind)]));
        let verification = hotswap::verify(&input, &input, &VerifyOptions::new()).unwrap();
        assert_eq!(verification.findings()[0].kind(), FindingKind::NotVerified);
    }
    let error = hotswap::rewrite(&later, &Options::new()).unwrap_err();
    assert!(matches!(&error, Error::WrongInput(why) if why.contains("version 4")), "{error}");

    // The runtime prefers an exact entry, so these are only mentioned.
    let output = rewritten(&bundle(&[(spir_v, SPIR_V), (GFX1250, &fixture("calls"))]));
    assert!(!hotswap::check(&output, &Options::new()).unwrap().skipped()[0].may_run());
}

#[test]
fn failures_and_damage_name_their_entry() {
    let xnack = format!("{GFX1250}:xnack+");
    let no_xnack = format!("{GFX1250}:xnack-");
    let input = compressed_bundle(&[(&xnack, &unfixable()), (&no_xnack, &unfixable())]);
    let Err(Error::Unfixable(sites)) = hotswap::rewrite(&input, &Options::new()) else { panic!() };
    assert_eq!(sites.iter().map(|site| site.location()).collect::<Vec<_>>(), [xnack, no_xnack]);

    let input = bundle(&[(GFX1250, &fixture("calls")[..3000])]);
    let error = hotswap::rewrite(&input, &Options::new()).unwrap_err().to_string();
    assert!(error.contains(GFX1250) && error.contains("truncated"), "{error}");
}

#[test]
fn verification_finds_what_is_wrong_with_a_container() {
    let (other, ours) = (object_for("gfx942"), fixture("calls"));
    let input = bundle(&[(GFX1250, &ours), (GFX942, &other)]);
    let good = rewritten(&input);
    let mut touched = good.clone();
    touched[position(&good, &other) + 100] ^= 1;
    let mut stale = compress(&good, 3, false);
    stale[24] ^= 1;
    for (wrong, said) in [
        (input.clone(), "fault in hipv4-amdgcn-amd-amdhsa--gfx1250: "),
        (touched, "gfx942: its bytes have changed"),
        (stale, "hash is stale"),
        (bundle(&[(GFX1250, &a0(&ours))]), "different entries"),
        (bundle(&[(GFX942, &other), (GFX1250, &a0(&ours))]), "different entries"),
    ] {
        let verification = hotswap::verify(&input, &wrong, &VerifyOptions::new()).unwrap();
        let finding = verification.findings()[0].to_string();
        assert!(finding.contains(said), "{said}: {finding}");
    }
}

/// LLVM 22 cannot write these ids, so each replaces one of the same length.
#[test]
fn ids_with_the_newer_triple_are_recognised() {
    let renamed = |mut bytes: Vec<u8>, old: &str, new: &str| {
        let start = position(&bytes, old.as_bytes());
        bytes[start..][..old.len()].copy_from_slice(new.as_bytes());
        bytes
    };
    let verdict = |input: &[u8]| hotswap::check(input, &Options::new()).unwrap().verdict();
    let (ours, other) = ("hipv4-amdgpu12.50-amd-amdhsa----", "hipv4-amdgpu12.01-amd-amdhsa----");
    let bitcode = bundle(&[(GFX1250, BITCODE)]);
    assert_eq!(verdict(&renamed(bitcode.clone(), GFX1250, ours)), Verdict::Unknown);
    assert_eq!(verdict(&renamed(bitcode, GFX1250, other)), Verdict::Safe);
    // It is the exact entry, which the runtime prefers to SPIR-V.
    let entries = [("hip-spirv64-amd-amdhsa--amdgcnspirv", SPIR_V), (GFX1250, &fixture("calls"))];
    rewritten(&renamed(bundle(&entries), GFX1250, ours));

    let scratch = crate::support::scratch::Scratch::new();
    scratch.write("k.bc", BITCODE);
    let image = "--image=file=k.bc,triple=amdgpu12.50-amd-amdhsa,kind=hip";
    scratch.llvm("llvm-offload-binary", &format!("-o out {image}"));
    assert_eq!(verdict(&scratch.read("out")), Verdict::Unknown);
}
