//! The ELF reader and writer, with no rule in the way.

#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| hotswap_fuzz::elf(data));
