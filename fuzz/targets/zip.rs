//! Zip archives and wheels.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::container(b"PK\x03\x04", data));
