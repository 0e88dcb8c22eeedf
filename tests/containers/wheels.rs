//! Wheels, other zip archives, and installed packages.

use crate::samples::*;
use crate::shipped::{convert, python, sh, workshop};
use crate::support::scratch::Scratch;

const WHEEL: &str = "k-1-py3-none-any.whl";

/// Requires that the folder `sys.argv[1]` is what its `RECORD` says.
pub const AUDIT: &str = r#"
import base64, csv, hashlib, pathlib, sys
root = pathlib.Path(sys.argv[1])
rows = [row for row in csv.reader(open(root / "k-1.dist-info/RECORD", newline="")) if row[1]]
assert len(rows) >= 4
for name, digest, size in rows:
    data = (root / name).read_bytes()
    assert digest == "sha256=" + base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("="), name
    assert int(size) == len(data), name
"#;

fn with_wheel() -> Scratch {
    let scratch = workshop();
    scratch.write("audit.py", AUDIT);
    python(
        &scratch,
        r#"
import base64, csv, hashlib, io, zipfile
files = {
    "k/__init__.py": b"x = 1\n" * 999,
    'k/a, "b".co': open("b0.co", "rb").read(),
    "k-1.dist-info/METADATA": b"Metadata-Version: 2.1\nName: k\nVersion: 1\n",
    "k-1.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
}
record = io.StringIO()
for name, data in files.items():
    digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
    csv.writer(record).writerow([name, "sha256=" + digest, len(data)])
files["k-1.dist-info/RECORD"] = record.getvalue() + "k-1.dist-info/RECORD,,\r\n"
with zipfile.ZipFile("k-1-py3-none-any.whl", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as wheel:
    for name, data in files.items():
        wheel.writestr(name, data)
"#,
    );
    scratch
}

fn install(scratch: &Scratch, wheel: &str, folder: &str) {
    let options = "--quiet --no-index --no-compile --disable-pip-version-check";
    sh(scratch, &format!("pip3 install {options} --target {folder} {wheel}"));
}

#[test]
fn pip_installs_a_rewritten_wheel_whose_record_is_right() {
    let (scratch, output) = (with_wheel(), format!("out/{WHEEL}"));
    sh(&scratch, "mkdir out");
    convert(&scratch, WHEEL, &output);
    sh(&scratch, &format!("python3 -m zipfile -e {output} plain; python3 audit.py plain"));
    install(&scratch, &output, "site");
    sh(&scratch, "cmp site/k/*.co a0.co");
    // The first member was compressed at another level than ours, so equal bytes were copied.
    let second = crate::position(&scratch.read(WHEEL)[4..], b"PK\x03\x04");
    assert!(scratch.read(&output)[..second] == scratch.read(WHEEL)[..second]);

    sh(&scratch, &format!("cp {WHEEL} stale.whl; cd plain; zip -q ../stale.whl k/*.co"));
    scratch.run(&format!("{WHEEL} --verify stale.whl")).expect(1, "RECORD has another hash");
}

#[test]
fn an_installed_record_follows_in_a_folder_and_in_a_tarball() {
    let scratch = with_wheel();
    install(&scratch, WHEEL, "site");
    convert(&scratch, "site", "copy");
    sh(&scratch, "python3 audit.py copy; tar cf site.tar ./site");
    convert(&scratch, "site.tar", "new.tar");
    sh(&scratch, "mkdir x; tar xf new.tar -C x; python3 audit.py x/site; cmp x/site/k/*.co a0.co");
    sh(&scratch, "cp site/k-1.dist-info/RECORD copy/k-1.dist-info");
    scratch.run("site --verify copy").expect(1, "RECORD: it lacks the hashes");
    // That is how a run leaves it that is killed between the two files.
    sh(&scratch, "$0 copy --in-place; python3 audit.py copy");
    sh(&scratch, "$0 site --in-place; python3 audit.py site; cmp site/k/*.co a0.co");
}

#[test]
fn a_signature_that_would_break_is_an_error() {
    let scratch = with_wheel();
    install(&scratch, WHEEL, "site");
    scratch.write("site/k-1.dist-info/RECORD.jws", "{}").write("META-INF/K.SF", "signed");
    sh(
        &scratch,
        &format!("zip -q k.jar b0.co META-INF/K.SF; cd site; zip -q ../{WHEEL} */RECORD.jws"),
    );
    for arguments in [&format!("{WHEEL} -o out"), "k.jar -o out", "site --in-place"] {
        scratch.run(arguments).expect(2, "would break");
    }
    sh(&scratch, "test ! -e out; cmp site/k/*.co b0.co; python3 audit.py site");
}

#[test]
fn a_zip_keeps_its_order_methods_modes_times_links_and_comments() {
    let scratch = workshop();
    sh(
        &scratch,
        "mkdir d; cp b0.co d/z.co; cp b0.co d/a.bin; echo text > d/t; ln -s t d/link; \
         chmod 751 d/z.co; touch -d 2001-02-03 d/z.co; \
         zip -qy -n .bin plain.zip d/z.co d d/link d/a.bin d/t; echo remark | zip -qz plain.zip; \
         zip -qr -fz wide.zip d; zip -qr -Z bzip2 bzip2.zip d; zip -qr - d | cat > piped.zip; \
         (echo '#!/bin/sh'; cat piped.zip) > script.zip; zip -qA script.zip",
    );
    for name in ["plain", "wide", "bzip2", "piped", "script"] {
        convert(&scratch, &format!("{name}.zip"), "out.zip");
        sh(&scratch, "rm -rf x; unzip -q out.zip -d x; cmp x/d/z.co a0.co; cmp x/d/a.bin a0.co");
        let program = format!(
            "import zipfile\n\
             def shape(z): return z.comment, [(i.filename, i.compress_type, i.external_attr, \
             i.date_time, b'UT' in i.extra, b'ux' in i.extra) for i in z.infolist()]\n\
             old, new = zipfile.ZipFile('{name}.zip'), zipfile.ZipFile('out.zip')\n\
             assert new.testzip() is None and shape(old) == shape(new)"
        );
        python(&scratch, &program);
    }
    assert!(scratch.read("out.zip").starts_with(b"#!/bin/sh\n"));
}

#[test]
fn very_many_entries_and_repeated_names_all_survive() {
    let scratch = workshop();
    let program = "import zipfile\nwith zipfile.ZipFile('in.zip', 'w') as z:\n \
                   z.write('b0.co', 'k'); z.writestr('k', 'text')\n \
                   for i in range(66000): z.writestr(str(i), '')";
    python(&scratch, program);
    scratch.run("in.zip -o out.zip").expect(0, "1 of 1 code object changed");
    let program = "import zipfile\nz = zipfile.ZipFile('out.zip'); all = z.infolist()\n\
                   assert len(all) == 66002 and z.read(all[0]) == open('a0.co', 'rb').read()";
    python(&scratch, program);
    sh(&scratch, "unzip -tq out.zip");
}

#[test]
fn damage_is_named_and_nothing_is_written() {
    let scratch = workshop();
    sh(&scratch, "head -c 3000 b0.co > cut.co; zip -q cut.zip b0.co cut.co; zip -q0 crc.zip b0.co");
    let mut flipped = scratch.read("crc.zip");
    flipped[1000] ^= 1;
    scratch.write("short.zip", &flipped[..2000]).write("crc.zip", flipped);
    for (input, said) in [
        ("cut.zip", "cut.co: "),
        ("crc.zip", "b0.co: the entry's checksum"),
        ("short.zip", "the zip archive cannot be read"),
    ] {
        scratch.run(&format!("{input} -o out")).expect(2, said);
        scratch.run(&format!("{input} --check")).expect(2, said);
        assert!(!scratch.path("out").exists());
    }
    // Packages keep broken archives for their own tests.
    sh(&scratch, "tar cf outer.tar short.zip crc.zip b0.co");
    let ran = scratch.run("outer.tar -o out").expect(0, "warning: short.zip: the zip archive");
    ran.expect(0, "warning: crc.zip: b0.co: the entry's checksum");
    sh(&scratch, "tar xOf out b0.co | cmp - a0.co; tar xOf out short.zip | cmp - short.zip");
    scratch.run("out --check").expect(1, "");
    scratch.run("out --check --exclude *.zip").expect(0, "crc.zip: it is excluded");

    sh(&scratch, "zip -q -P secret locked.zip b0.co");
    scratch.run("locked.zip --check").expect(1, "b0.co: the entry is encrypted");
}

#[test]
fn a_library_is_covered_by_a_kpack_archive_in_the_same_wheel() {
    let scratch = workshop();
    scratch.write("lib/k.so", kpack_host("../.kpack/k_@GFXARCH@.kpack"));
    scratch.write(".kpack/k_gfx1250.kpack", kpack(&[("gfx1250", &scratch.read("b0.co"))], true));
    sh(&scratch, "zip -qr both.zip lib .kpack; zip -qr one.zip lib");
    convert(&scratch, "both.zip", "out.zip");
    scratch.run("one.zip --check").expect(1, "is in a kpack archive");
}
