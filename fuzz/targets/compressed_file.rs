//! gzip, zstd, xz and bzip2 files.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::compressed_file(data));
