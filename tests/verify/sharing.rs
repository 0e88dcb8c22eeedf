//! A verdict depends neither on the threads nor on what was verified before.

use crate::judge::*;
use crate::support::llvm::code_object;
use hotswap::VerifyOptions;

const PAIR: &str = "ds_load_2addr_b32 v[2:3], v0 offset1:9";
const SPLIT: &str = "ds_load_b32 v2, v0 / ds_load_b32 v3, v0 offset:36";
const WRONG: &str = "ds_load_b32 v2, v0 / ds_load_b32 v3, v0 offset:32";

#[test]
fn every_thread_reports_what_it_finds() {
    const KERNELS: usize = 16;
    let object = |site: &dyn Fn(usize) -> &'static str| {
        let body = |number| format!("{} / .fill 4000, 4, 0x7e140280", site(number));
        let kernels = (0..KERNELS).map(|it| kernel_source(&format!("k{it}"), &body(it), 16));
        code_object(&kernels.collect::<String>())
    };
    let (original, rewritten) =
        (object(&|_| PAIR), object(&|number| if number % 5 == 0 { WRONG } else { SPLIT }));
    let [one, four] = [1, 4].map(|jobs| {
        hotswap::verify(&original, &rewritten, &VerifyOptions::new().jobs(jobs)).unwrap()
    });
    let kernels: Vec<_> = four.findings().iter().map(|it| it.symbol()).collect();
    assert_eq!(kernels, ["k0", "k5", "k10", "k15"]);
    assert_eq!(one.findings(), four.findings());
    assert_eq!(one.unchanged_instructions(), four.unchanged_instructions());
    assert_eq!(four.executed_sites(), KERNELS - kernels.len());
}

#[test]
fn options_that_are_used_again_judge_each_object_anew() {
    let options = VerifyOptions::new();
    let passes = |original: &str, rewritten: &str, options: &VerifyOptions| {
        hotswap::verify(&kernel(original), &kernel(rewritten), options).unwrap().passed()
    };
    assert!(passes(PAIR, SPLIT, &options));
    assert!(!passes(PAIR, WRONG, &options));
    assert!(passes(PAIR, SPLIT, &options));

    let (borrows, reader) = (format!("{SPLIT} / v_mov_b32 v9, 0"), "v_add_nc_u32 v1, v9, v9");
    assert!(passes(PAIR, &borrows, &options));
    assert!(!passes(&format!("{PAIR} / {reader}"), &format!("{borrows} / {reader}"), &options));

    let other_pair = "ds_load_2addr_stride64_b32 v[2:3], v0 offset1:0";
    let plain_pair = "ds_load_2addr_b32 v[2:3], v0 offset1:0";
    assert!(passes(other_pair, plain_pair, &options.clone().isa(B0, B0).unwrap()));
    assert!(!passes(other_pair, plain_pair, &options));
}
