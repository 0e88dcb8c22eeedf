//! Tarballs and single compressed files.

use crate::shipped::{convert, python, sh, workshop};

const COMPRESSORS: [&str; 4] = ["gzip", "zstd", "xz", "bzip2"];

#[test]
fn order_owners_modes_times_and_links_are_kept_in_every_dialect() {
    let scratch = workshop();
    let long = format!("d/{}/{}.co", "f".repeat(70), "k".repeat(70));
    scratch.write(&long, scratch.read("b0.co"));
    sh(
        &scratch,
        "cp b0.co d/z.co; ln d/z.co d/twin; ln -s z.co d/link; echo text > d/a; mkfifo d/pipe; \
         chmod 4751 d/z.co; touch -d '2001-02-03 04:05:06.5' d/z.co",
    );
    for dialect in ["gnu", "posix", "ustar", "v7"] {
        let more = if dialect == "v7" { String::new() } else { format!("{long} d/pipe") };
        let options = format!("--format={dialect} --owner=ann:123 --group=staff:45");
        sh(&scratch, &format!("tar cf in {options} d/z.co d/link d/twin {more} d/a"));
        convert(&scratch, "in", "out");
        let listing =
            |name| sh(&scratch, &format!("tar tvf {name} --full-time | awk '{{$3=0; print}}'"));
        assert_eq!(listing("in"), listing("out"));
        sh(&scratch, "rm -rf x; mkdir x; tar xf out -C x; cmp x/d/twin a0.co; cmp x/d/a d/a");
        assert!(dialect == "v7" || scratch.read(format!("x/{long}")) == scratch.read("a0.co"));
    }
}

#[test]
fn a_size_in_an_extended_header_follows() {
    let scratch = workshop();
    let program = "import tarfile\nwith tarfile.open('in', 'w', format=tarfile.PAX_FORMAT) as t:\n \
                   i = t.gettarinfo('b0.co'); i.pax_headers = {'size': str(i.size), 'comment': 'kept'}\n \
                   t.addfile(i, open('b0.co', 'rb')); t.add('program.py')";
    python(&scratch, program);
    convert(&scratch, "in", "out");
    sh(&scratch, "tar xOf out b0.co | cmp - a0.co; tar xOf out program.py | cmp - program.py");
    python(
        &scratch,
        "import tarfile\nassert tarfile.open('out').next().pax_headers['comment'] == 'kept'",
    );
}

#[test]
fn the_kind_of_compression_is_kept() {
    let scratch = workshop();
    // This is long enough for deflate to work in several pieces.
    sh(&scratch, "seq 400000 > numbers; tar cf in.tar numbers b0.co");
    for tool in COMPRESSORS {
        sh(&scratch, &format!("{tool} -1c in.tar > tarball; {tool} -c b0.co > single"));
        convert(&scratch, "single", "out");
        sh(&scratch, &format!("{tool} -dc < out | cmp - a0.co"));
        if matches!(tool, "gzip" | "zstd") {
            convert(&scratch, "tarball", "out");
            sh(&scratch, &format!("{tool} -dc < out | tar xOi | cmp - <(cat numbers a0.co)"));
        }
        // Several streams in a row are one file.
        sh(
            &scratch,
            &format!("(head -c 999 b0.co | {tool}; tail -c +1000 b0.co | {tool}) > parts"),
        );
        sh(&scratch, &format!("$0 - -o - < parts | {tool} -dc | cmp - a0.co"));
        sh(&scratch, "head -c -9 single > cut");
        scratch.run("cut -o never").expect(2, &format!("the {tool} stream cannot be read"));
    }
    sh(&scratch, "touch -d 2001-02-03 b0.co; gzip -k b0.co; mkdir x; $0 b0.co.gz -o x/other.gz");
    assert!(sh(&scratch, "gunzip -N x/other.gz; date -r x/b0.co +%F").contains("2001-02-03"));
    assert!(!scratch.path("never").exists());
}

#[test]
fn archives_in_archives_are_rewritten_whatever_their_names() {
    let scratch = workshop();
    sh(&scratch, "xz < b0.co > a.txt; zip -q b.png a.txt; tar czf c b.png; tar c c | zstd > in");
    convert(&scratch, "in", "out");
    sh(&scratch, "zstd -dc out | tar xOi | tar xzOi > z; unzip -p z | xz -dc | cmp - a0.co");
    sh(&scratch, "echo text > t; tar cf first t; tar c b0.co | cat first - > joined");
    convert(&scratch, "joined", "out");
    sh(&scratch, "tar xOif out b0.co | cmp - a0.co");
}

#[test]
fn no_name_or_link_leads_outside_the_output() {
    let scratch = workshop();
    let program = "import os, tarfile, zipfile\nos.makedirs('w/in')\n\
                   with tarfile.open('w/in/t', 'w') as t, zipfile.ZipFile('w/in/z', 'w') as z:\n \
                   link = tarfile.TarInfo('up'); link.type, link.linkname = tarfile.SYMTYPE, '..'; t.addfile(link)\n \
                   for name in ['../../b0.co', os.path.abspath('new.co'), 'up/k.co']:\n  \
                   i = t.gettarinfo('b0.co'); i.name = name; t.addfile(i, open('b0.co', 'rb'))\n  \
                   z.writestr(name, open('b0.co', 'rb').read())";
    python(&scratch, program);
    let state =
        || sh(&scratch, "find . -path ./w/out -prune -o -type f -print | sort | xargs cksum");
    let before = state();
    scratch.run("w/in -o w/out").expect(0, "6 of 6 code objects changed");
    assert_eq!((state(), scratch.list("w/out")), (before, vec!["t".into(), "z".into()]));
}

#[test]
fn a_cut_tarball_and_a_changed_owner_are_noticed() {
    let scratch = workshop();
    sh(&scratch, "tar cf in --owner=1 b0.co; head -c 2000 in > cut");
    scratch.run("cut -o out").expect(2, "b0.co: the tar file ends inside");
    sh(
        &scratch,
        "mkdir x; cp a0.co x/b0.co; touch -r b0.co x/b0.co; tar cf good --owner=1 -C x b0.co",
    );
    sh(&scratch, "tar cf bad --owner=2 -C x b0.co; $0 in --verify good");
    scratch.run("in --verify bad").expect(1, "b0.co: its owner");
}

#[test]
fn memory_follows_the_largest_member() {
    let scratch = workshop();
    // Sixty members of 10 MB are more than the address space holds.
    let program = "import io, subprocess, tarfile\n\
                   zstd = subprocess.Popen(['zstd', '-1', '-o', 'in'], stdin=subprocess.PIPE)\n\
                   data = open('b0.co', 'rb').read().ljust(10**7, b'x')\n\
                   with tarfile.open(fileobj=zstd.stdin, mode='w|') as t:\n \
                   for n in range(60):\n  \
                   i = tarfile.TarInfo(str(n)); i.size = len(data); t.addfile(i, io.BytesIO(data))\n\
                   zstd.stdin.close(); zstd.wait()";
    python(&scratch, program);
    scratch.shell("ulimit -v 450000; $0 in -j1 -o out").expect(0, "60 of 60 code objects changed");
    sh(&scratch, "zstd -dc out | tar xOi 59 > last; $0 last --check");
}

#[test]
fn bombs_and_deep_nesting_meet_the_limits() {
    let scratch = workshop();
    // One zstd frame of 64 GiB, in blocks that each repeat a zero 128 Ki times.
    let blocks = [2, 0, 0x10, 0].repeat(1 << 19);
    scratch.write("zeros", [&b"\x28\xb5\x2f\xfd\x00\x38"[..], &blocks, &[3, 0, 0x10, 0]].concat());
    sh(&scratch, "cp b0.co deep; for i in $(seq 17); do gzip < deep > next; mv next deep; done");
    let program = "import zipfile\nfor name in ['declared', 'shared']:\n \
                   with zipfile.ZipFile(name, 'w', zipfile.ZIP_DEFLATED) as z:\n  \
                   z.write('b0.co')\n  \
                   if name == 'shared': z.filelist.append(z.filelist[0])\n  \
                   else: z.filelist[0].file_size = 1 << 40";
    python(&scratch, program);
    for (input, cause) in [
        ("zeros", "limit of 4 GiB plus 200 times"),
        ("declared", "limit of 4 GiB plus 200 times"),
        ("shared", "share the offset"),
        ("deep", "nested over 16 deep"),
    ] {
        scratch.shell(&format!("ulimit -v 1000000; $0 {input} -o out")).expect(2, cause);
        assert!(!scratch.path("out").exists());
    }
}
