//! Targets for archives. Where a checksum or compression would stop a fuzzer, its input is what lies inside.

use crate::{PLAIN, rewrite};
use hotswap::files::Contents;
use std::io::Read;

/// Compressed zeros would spend the time in other crates.
const MAX_COMPRESSED: usize = 4096;

fn tar_of(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut builder = tar::Builder::new(Vec::new());
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        builder.append_data(&mut header, name, *bytes).expect("a valid name");
    }
    builder.into_inner().expect("memory takes it")
}

pub fn tarball(data: &[u8]) {
    const CHECKSUM: std::ops::Range<usize> = 148..156;
    let mut data = data.to_vec();
    for block in data.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block[CHECKSUM].copy_from_slice(&header.as_bytes()[CHECKSUM]);
    }
    rewrite(&data);
}

pub fn compressed_file(data: &[u8]) {
    rewrite(&data[..data.len().min(MAX_COMPRESSED)]);
}

/// The count and the directory's size, and then what the stream expands to.
pub fn aotriton(data: &[u8]) {
    let Some((numbers, plain)) = data.split_at_checked(8) else { return };
    let mut file = [b"AKS2", &(plain.len() as u32).to_le_bytes(), numbers].concat();
    liblzma::read::XzEncoder::new(plain, 0).read_to_end(&mut file).expect("memory takes it");
    rewrite(&file);
}

pub fn record(data: &[u8]) {
    rewrite(&tar_of(&[("k.co", PLAIN), ("k.dist-info/RECORD", data)]));
}

/// An index, a manifest and a configuration, on a line each. `@` stands for the layer's digest.
pub fn image(data: &[u8]) {
    let layer = tar_of(&[("k.co", PLAIN)]);
    let digest = Contents::from(layer.clone()).sha256().expect("it is in memory");
    let text = String::from_utf8_lossy(data).replace('@', &digest);
    let mut documents: Vec<_> = text.lines().map(String::from).collect();
    documents.resize(3, String::new());
    // Each is named after its bytes, in the one above it.
    let mut files = vec![(format!("blobs/sha256/{digest}"), layer)];
    for (index, short) in [(2, "sha256:c"), (1, "sha256:m")] {
        let bytes = documents[index].clone().into_bytes();
        let digest = Contents::from(bytes.clone()).sha256().expect("it is in memory");
        documents[index - 1] = documents[index - 1].replace(short, &format!("sha256:{digest}"));
        files.push((format!("blobs/sha256/{digest}"), bytes));
    }
    files.push(("index.json".into(), documents.swap_remove(0).into()));
    rewrite(&tar_of(&Vec::from_iter(files.iter().map(|(name, bytes)| (&name[..], &bytes[..])))));
}

pub fn search(data: &[u8]) {
    rewrite(&[b"data ", data].concat());
}
