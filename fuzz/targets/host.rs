//! Host programs and libraries.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::container(b"\x7fELF", data));
