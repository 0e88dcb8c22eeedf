//! The kernel files of AOTriton, MIOpen and Triton. Python writes and reads them from their descriptions.

use crate::shipped::{convert, python, sh, workshop};

pub const AOTRITON: &str = r#"
import lzma, struct, zipfile
b0 = open("b0.co", "rb").read()
def aks2(kernels):
    directory, images = b"", b""
    for name, image in kernels:
        directory += struct.pack("<5I", 512, 64, len(images), len(image), len(name) + 1) + name + b"\0"
        images += image
    plain = directory + images
    return b"AKS2" + struct.pack("<3I", len(plain), len(kernels), len(directory)) + lzma.compress(plain)
def parts(file):
    size, count, directory_size = struct.unpack_from("<3I", file, 4)
    plain, at = lzma.decompress(file[16:]), 0
    assert len(plain) == size
    for _ in range(count):
        lds, threads, offset, length, name_size = struct.unpack_from("<5I", plain, at)
        assert (lds, threads) == (512, 64)
        yield plain[at + 20:][:name_size - 1], plain[directory_size + offset:][:length]
        at += 20 + name_size
def kernels(image): return [(b"first", image), (b"failed", b""), (b"last", image)]
open("k.aks2", "wb").write(aks2(kernels(b0)))
"#;

pub const MIOPEN: &str = r#"
import bz2, hashlib, os, sqlite3
b0 = open("b0.co", "rb").read()
def create(path, journal):
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA journal_mode = " + journal)
    db.execute("""CREATE TABLE kern_db (id INTEGER PRIMARY KEY ASC, kernel_name TEXT NOT NULL,
        kernel_args TEXT NOT NULL, kernel_blob BLOB NOT NULL, kernel_hash TEXT NOT NULL,
        uncompressed_size INT NOT NULL)""")
    db.execute("CREATE UNIQUE INDEX idx_kern_db ON kern_db(kernel_name, kernel_args)")
    for name, blob, size in [("packed.o", bz2.compress(b0), len(b0)), ("plain.o", b0, 0)]:
        db.execute("INSERT INTO kern_db VALUES (NULL, ?, '-O3', ?, ?, ?)", (name, blob, hashlib.md5(b0).hexdigest(), size))
    return db
def audit(path):
    db, a0 = sqlite3.connect(path), open("a0.co", "rb").read()
    assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    rows = db.execute("SELECT kernel_blob, kernel_hash, uncompressed_size FROM kern_db").fetchall()
    assert [row[1:] for row in rows] == [(hashlib.md5(a0).hexdigest(), size) for size in (len(a0), 0)]
    assert bz2.decompress(rows[0][0]) == rows[1][0] == a0
    return db.execute("PRAGMA journal_mode").fetchone()[0]
"#;

#[test]
fn aotriton_entries_stay_stored() {
    let scratch = workshop();
    let pack =
        "with zipfile.ZipFile('in.zip', 'w') as z: z.write('k.aks2', 'a'); z.write('k.aks2', 'b')";
    python(&scratch, &format!("{AOTRITON}{pack}"));
    convert(&scratch, "in.zip", "out.zip");
    convert(&scratch, "k.aks2", "out.aks2");
    let audit = "z, expected = zipfile.ZipFile('out.zip'), kernels(open('a0.co', 'rb').read())\n\
                 assert [(i.compress_type, i.extra) for i in z.infolist()] == [(0, b'')] * 2\n\
                 for file in z.read('a'), z.read('b'), open('out.aks2', 'rb').read():\n \
                 assert list(parts(file)) == expected";
    python(&scratch, &format!("{AOTRITON}{audit}"));
    let whole = scratch.read("k.aks2");
    for length in (4..whole.len()).step_by(61) {
        let result = hotswap::check(&whole[..length], &hotswap::Options::new());
        assert!(matches!(result, Err(hotswap::Error::Malformed(_))), "{length}: {result:?}");
    }
}

#[test]
fn miopen_sizes_and_hashes_are_right() {
    let scratch = workshop();
    python(
        &scratch,
        &format!("{MIOPEN}create('k.kdb', 'delete').close(); create('k.ukdb', 'wal').close()"),
    );
    convert(&scratch, "k.kdb", "out.kdb");
    convert(&scratch, "k.ukdb", "out.ukdb");
    python(
        &scratch,
        &format!("{MIOPEN}assert [audit('out.kdb'), audit('out.ukdb')] == ['delete', 'wal']"),
    );
    let spoil = "db = sqlite3.connect('out.kdb'); db.execute(\"UPDATE kern_db SET kernel_hash = ''\"); db.commit()";
    python(&scratch, &format!("{MIOPEN}{spoil}"));
    scratch.run("k.kdb --verify out.kdb").expect(1, "packed.o (row 1): the kernel's hash is stale");
}

#[test]
fn rows_that_are_still_in_the_log_are_rewritten_too() {
    let scratch = workshop();
    python(
        &scratch,
        &format!("{MIOPEN}os.mkdir('in'); db = create('in/k.ukdb', 'wal'); os._exit(0)"),
    );
    assert_eq!(scratch.list("in"), ["k.ukdb", "k.ukdb-shm", "k.ukdb-wal"]);
    sh(&scratch, "cp -r in before; cp -r in single; tar cf in.tar in");
    scratch.run("in.tar --check").expect(1, "k.ukdb-wal: this log of a database");
    convert(&scratch, "in", "out");
    sh(&scratch, "diff -r in before; $0 in --in-place; $0 single/k.ukdb --in-place");
    for folder in ["in", "out", "single"] {
        assert_eq!(scratch.list(folder), ["k.ukdb"]);
        python(&scratch, &format!("{MIOPEN}audit('{folder}/k.ukdb')"));
    }
}

#[test]
fn a_copy_of_a_triton_cache_points_at_its_own_files() {
    let scratch = workshop();
    let path = |name: &str| scratch.path("").canonicalize().unwrap().join(name);
    let group = |folder: &str| {
        let file = |name| path(&format!("{folder}/KEY/{name}"));
        serde_json::json!({"child_paths": {"k.hsaco": file("k.hsaco"), "k.json": file("k.json")}})
    };
    let read = |folder| {
        serde_json::from_slice::<serde_json::Value>(
            &scratch.read(format!("{folder}/KEY/__grp__k.json")),
        )
    };
    scratch.write("in/KEY/k.hsaco", scratch.read("b0.co")).write("in/KEY/k.json", "{}");
    scratch.write("in/KEY/__grp__k.json", group("in").to_string());
    sh(&scratch, "$0 in -o out; $0 out --check; $0 in --verify out; cmp out/KEY/k.hsaco a0.co");
    assert_eq!([read("in").unwrap(), read("out").unwrap()], [group("in"), group("out")]);

    sh(&scratch, "cp -r in copied; cp a0.co copied/KEY/k.hsaco");
    scratch.run("copied --check").expect(1, "the Triton cache entry leads out of the folder");
    sh(&scratch, "$0 copied --in-place; $0 copied --check");
    assert_eq!(read("copied").unwrap(), group("copied"));
}
