//! Offload binaries.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::container(b"\x10\xff\x10\xad", data));
