//! `--device-name`. LLVM 22 does not know `gfx1250-strict`, so its bundler only lists the ids here.

use crate::samples::*;
use crate::shipped::{python, sh, workshop};
use crate::support::fixture;
use crate::support::scratch::Scratch;
use crate::{a0, kpack::table, number, position};
use hotswap::{DeviceName, Error, Options, Verdict, VerifyOptions};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

const STRICT: &str = "hipv4-amdgcn-amd-amdhsa--gfx1250-strict";
/// The low byte of `e_flags`, and its values in LLVM's `ELF.h`.
const MACHINE: usize = 48;
const MACHINES: [u8; 2] = [0x49, 0xeb];

/// Also requires that the result verifies, is found, and is unchanged by a second rewrite.
#[track_caller]
fn named(input: &[u8], name: DeviceName) -> Vec<u8> {
    let options = Options::new().device_name(name);
    let output = hotswap::rewrite(input, &options).unwrap().into_bytes();
    assert_eq!(hotswap::check(&output, &options).unwrap().verdict(), Verdict::Safe);
    assert!(!hotswap::rewrite(&output, &options).unwrap().is_changed());
    let verification = hotswap::verify(input, &output, &VerifyOptions::new()).unwrap();
    assert!(verification.passed(), "{verification:?}");
    output
}

/// Two bundles have the same ids and payloads, though the padding between those may differ.
#[track_caller]
fn assert_alike(left: &[u8], right: &[u8]) {
    let entries = |bundle: &[u8]| {
        let entry =
            |(id, offset, size)| (id, offset % 4096, bundle[offset..offset + size].to_vec());
        crate::bundles::table(bundle).into_iter().map(entry).collect::<Vec<_>>()
    };
    assert!(entries(left) == entries(right));
}

fn strict(object: &[u8]) -> Vec<u8> {
    named(object, DeviceName::Strict)
}

/// A plain bundle with any ids, after the host's entry.
fn bundle_of(entries: &[(&str, &[u8])]) -> Vec<u8> {
    let all = || [(HOST, &[][..])].into_iter().chain(entries.iter().copied());
    let mut table = [&b"__CLANG_OFFLOAD_BUNDLE__"[..], &all().count().to_le_bytes()].concat();
    let mut payloads = Vec::new();
    for (id, payload) in all() {
        payloads.resize(payloads.len().next_multiple_of(4096), 0);
        let record = [4096 + payloads.len(), payload.len(), id.len()].map(usize::to_le_bytes);
        table.extend(record.as_flattened().iter().chain(id.as_bytes()));
        payloads.extend(payload);
    }
    table.resize(4096, 0);
    [table, payloads].concat()
}

#[test]
fn a_code_object_is_marked_in_its_header_and_its_metadata() {
    let (input, scratch) = (fixture("calls"), Scratch::new());
    let mut output = strict(&input);
    assert_eq!([input[MACHINE], output[MACHINE]], MACHINES);
    assert!(named(&input, DeviceName::Both) == a0(&input));
    assert_eq!(strict(&a0(&input))[MACHINE], MACHINES[1]);

    output[MACHINE] = MACHINES[0];
    let notes = scratch.write("k", &output).llvm("llvm-readelf", "--notes k");
    let targets: Vec<_> = notes.lines().filter(|line| line.contains("amdhsa.target")).collect();
    assert!(matches!(targets[..], [only] if only.ends_with("amdhsa--gfx1250-strict")), "{notes}");
    assert!(!hotswap::verify(&input, &output, &VerifyOptions::new()).unwrap().passed());
}

#[test]
fn a_mark_hides_no_fault() {
    let mut marked = fixture("calls");
    marked[MACHINE] = MACHINES[1];
    let verification = hotswap::verify(&fixture("calls"), &marked, &VerifyOptions::new()).unwrap();
    assert!(verification.findings().iter().any(|it| it.kind() == hotswap::FindingKind::Fault));

    let options = Options::new().device_name(DeviceName::Strict);
    let unfixed = options.clone().rule("all", "off").unwrap();
    assert_eq!(
        hotswap::rewrite(&fixture("calls"), &unfixed).unwrap().bytes()[MACHINE],
        MACHINES[0]
    );
    let b0 = "amdgcn-amd-amdhsa--gfx1250:gfx1250-b0-specific+";
    let refusal = hotswap::check(&fixture("calls"), &options.isa(b0, b0).unwrap());
    assert!(matches!(refusal, Err(Error::InvalidOption(_))));
}

#[test]
fn a_bundles_entry_is_renamed_or_gets_a_twin() {
    let (ours, other, scratch) = (fixture("calls"), object_for("gfx942"), Scratch::new());
    let input = bundle_of(&[(GFX1250, &ours), (GFX942, &other)]);
    assert!(unbundle(&input, &[GFX1250, GFX942]) == [ours.clone(), other.clone()]);
    let (fixed, marked) = (a0(&ours), strict(&ours));
    assert_alike(&strict(&input), &bundle_of(&[(STRICT, &marked), (GFX942, &other)]));
    let both = bundle_of(&[(GFX1250, &fixed), (GFX942, &other), (STRICT, &marked)]);
    assert_alike(&named(&input, DeviceName::Both), &both);

    scratch.write("in", named(&compressed_bundle(&[(GFX1250, &ours)]), DeviceName::Both));
    let listed = scratch.llvm("clang-offload-bundler", "--list --type=o --input=in");
    let mut ids: Vec<_> = listed.lines().map(|id| id.trim_end_matches('-')).collect();
    ids.sort();
    assert_eq!(ids, [GFX1250, STRICT, HOST]);

    let mut wrong = both;
    let last = wrong.len() - marked.len();
    wrong[last..][..ours.len()].copy_from_slice(&ours);
    assert!(!hotswap::verify(&input, &wrong, &VerifyOptions::new()).unwrap().passed());
}

#[test]
fn a_strict_entry_is_never_replaced_or_hidden() {
    let (ours, native) = (fixture("calls"), strict(&fixture("wmma")));
    let [on, off] = ["+", "-"].map(|sign| format!(":xnack{sign}"));
    for name in [DeviceName::Strict, DeviceName::Both] {
        for id in [GFX1250.to_owned(), GFX1250.to_owned() + &on] {
            let output = named(&bundle_of(&[(&id, &ours), (STRICT, &native)]), name);
            assert_alike(&output, &bundle_of(&[(&id, &a0(&ours)), (STRICT, &native)]));
        }
    }
    let (old, new, other) =
        (GFX1250.to_owned() + &on, STRICT.to_owned() + &on, STRICT.to_owned() + &off);
    let output = strict(&bundle_of(&[(&old, &ours), (&other, &native)]));
    assert_alike(&output, &bundle_of(&[(&new, &strict(&ours)), (&other, &native)]));
}

#[test]
fn a_rewritten_entry_no_longer_says_b0() {
    let (ours, b0) = (fixture("calls"), format!("{GFX1250}:gfx1250-b0-specific+"));
    let input = bundle_of(&[(&b0, &ours)]);
    assert!(crate::rewritten(&input) == bundle_of(&[(GFX1250, &a0(&ours))]));
    assert!(strict(&input) == bundle_of(&[(STRICT, &strict(&ours))]));
    let options = Options::new().rule("clause-nop", "off").unwrap();
    let partly = hotswap::rewrite(&input, &options).unwrap();
    assert!(partly.is_changed() && position(partly.bytes(), b0.as_bytes()) < 4096);
}

#[test]
fn a_check_tells_when_safe_code_would_not_be_found() {
    let (scratch, fixed) = (Scratch::new(), a0(&fixture("calls")));
    scratch.write("plain", bundle(&[(GFX1250, &fixed)])).write("bare", &fixed);
    scratch.write("strict", bundle_of(&[(STRICT, &strict(&fixed))]));
    for arguments in ["plain", "strict", "bare --device-name gfx1250-strict"] {
        assert_eq!(scratch.run(&format!("{arguments} --check")).expect(0, "").stderr, "");
    }
    for name in ["gfx1250-strict", "both"] {
        let check = format!("plain --check --device-name {name}");
        scratch.run(&check).expect(3, "called gfx1250-strict does not find");
    }
    scratch.run("strict --check --device-name gfx1250").expect(0, "called gfx1250 does not find");
    scratch.run("plain -o out --device-name both").expect(0, "");
    scratch.run("out --check --device-name both").expect(0, "");
    scratch.run("plain --verify out").expect(0, "");
}

#[test]
fn llvm_finds_an_offload_binary_under_each_name() {
    let (ours, other, scratch) = (fixture("calls"), object_for("gfx942"), Scratch::new());
    let extract = |binary: &[u8], arch: &str| {
        let arguments = format!("in --image=file=out,arch={arch}");
        scratch.write("in", binary).write("out", "").llvm("llvm-offload-binary", &arguments);
        scratch.read("out")
    };
    let (alone, row) = ([("gfx1250", &ours[..])], [("gfx1250", &ours[..]), ("gfx942", &other)]);
    for input in [offload_binary(&alone), offload_binary(&row)] {
        let (renamed, both) = (strict(&input), named(&input, DeviceName::Both));
        assert!(extract(&renamed, "gfx1250").is_empty());
        assert!(extract(&both, "gfx1250") == a0(&ours));
        for output in [renamed, both] {
            assert!(extract(&output, "gfx1250-strict") == strict(&ours));
        }
    }
    let two_units = offload_binary(&row).repeat(2);
    let output = named(&two_units, DeviceName::Both);
    assert_eq!(hotswap::check(&output, &Options::new()).unwrap().objects().len(), 4);
}

#[test]
fn a_kpack_archive_has_the_name_in_both_lists() {
    let (ours, other) = (fixture("calls"), object_for("gfx942"));
    for is_compressed in [false, true] {
        let input = kpack(&[("gfx1250", &ours), ("gfx942", &other)], is_compressed);
        let renamed = table(&strict(&input));
        let made = kpack(&[("gfx1250-strict", &strict(&ours)), ("gfx942", &other)], is_compressed);
        assert_eq!(renamed["toc"], table(&made)["toc"]);
        assert_eq!(renamed["gfx_arches"].to_string(), r#"["gfx942", "gfx1250-strict"]"#);

        let output = named(&input, DeviceName::Both);
        let both = table(&output);
        assert_eq!(both["gfx_arches"].to_string(), r#"["gfx1250", "gfx942", "gfx1250-strict"]"#);
        let ordinal = |name: &str| both["toc"]["lib/libk.so#0"][name]["ordinal"].as_u64();
        assert_eq!([ordinal("gfx1250"), ordinal("gfx1250-strict")], [Some(0), Some(2)]);
        if !is_compressed {
            let offset = both["blobs"][2]["offset"].as_u64().unwrap() as usize;
            assert!(output[offset..number(&output, 8)] == strict(&ours));
        }
    }
}

/// An installed package with a kpack archive, in the folder `site`.
fn with_package() -> Scratch {
    let scratch = workshop();
    scratch
        .write("audit.py", crate::wheels::AUDIT)
        .write("site/k/a.py", "")
        .write("site/k/b.py", "");
    scratch.write("site/k/libk.so", kpack_host("k_@GFXARCH@.kpack"));
    scratch.write("site/k/k_gfx1250.kpack", kpack(&[("gfx1250", &fixture("calls"))], true));
    python(
        &scratch,
        r#"
import base64, hashlib, pathlib
record = ""
for path in sorted(pathlib.Path("site/k").iterdir()):
    data = path.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    record += f"k/{path.name},sha256={digest},{len(data)}\n"
pathlib.Path("site/k-1.dist-info").mkdir()
pathlib.Path("site/k-1.dist-info/RECORD").write_text(record)
"#,
    );
    scratch
}

#[test]
fn a_kpack_archive_gets_a_second_file_name_wherever_it_lies() {
    let scratch = with_package();
    let expected = strict(&scratch.read("site/k/k_gfx1250.kpack"));
    sh(&scratch, "tar -C site -cf in.tar .; cd site; zip -qr ../in.zip .");
    for (input, unpack) in [
        ("site", "mv out plain"),
        ("in.tar", "mkdir plain; tar -C plain -xf out"),
        ("in.zip", "unzip -q out -d plain"),
    ] {
        sh(&scratch, "rm -rf out plain");
        scratch.run(&format!("{input} -o out --device-name gfx1250-strict")).expect(0, "");
        scratch.run("out --check --device-name gfx1250-strict").expect(0, "");
        scratch.run(&format!("{input} --verify out")).expect(0, "");
        sh(&scratch, &format!("{unpack}; python3 audit.py plain; grep -q strict plain/*/RECORD"));
        assert!(scratch.read("plain/k/k_gfx1250-strict.kpack") == expected, "{input}");
    }

    sh(&scratch, "rm plain/k/*strict*; tar -C plain -cf lacking.tar .");
    for input in ["plain", "plain/k/k_gfx1250.kpack", "lacking.tar"] {
        scratch.run(&format!("{input} --check --device-name gfx1250-strict")).expect(3, "strict");
    }
    scratch.run("plain/k/k_gfx1250.kpack --in-place --device-name gfx1250-strict").expect(0, "");
    assert!(scratch.read("plain/k/k_gfx1250-strict.kpack") == expected);
}

#[test]
fn another_packages_strict_archive_is_left_alone() {
    let scratch = with_package();
    let native = kpack(&[("gfx1250-strict", &strict(&fixture("wmma")))], true);
    scratch.write("site/k/k_gfx1250-strict.kpack", &native);
    scratch.run("site --in-place --device-name both").expect(0, "");
    assert!(scratch.read("site/k/k_gfx1250-strict.kpack") == native);
    sh(&scratch, "python3 audit.py site; ! grep -q strict site/*/RECORD");
}

#[test]
fn work_that_is_asked_to_stop_gives_no_result() {
    let (input, flag) = (bundle(&[(GFX1250, &fixture("calls"))]), Arc::new(AtomicBool::new(true)));
    let options = Options::new().stop_when(flag.clone());
    for input in [&input, &fixture("calls")] {
        assert!(matches!(hotswap::rewrite(input, &options), Err(Error::Stopped)));
        let verified = hotswap::verify(input, input, &VerifyOptions::new().stop_when(flag.clone()));
        assert!(matches!(verified, Err(Error::Stopped)));
    }
}
