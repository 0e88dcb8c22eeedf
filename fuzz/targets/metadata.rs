//! Any bytes as the metadata note.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::metadata(data));
