//! ISA names, rule ids and modes.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::isa_name(data));
