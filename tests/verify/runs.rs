//! Runs of whole kernels find wrong outputs by themselves.

use crate::judge::*;
use crate::support::llvm::code_object;
use hotswap::VerifyOptions;

fn run(original: &str, rewritten: &str) -> (usize, Vec<String>) {
    let options = VerifyOptions::new().run_kernels(true);
    let verification = hotswap::verify(&kernel(original), &kernel(rewritten), &options).unwrap();
    let details = verification.findings().iter().map(|finding| finding.detail().to_owned());
    (verification.finished_runs(), details.filter(|it| it.starts_with("in a run")).collect())
}

#[test]
fn stores_paths_and_lds_are_compared() {
    let original = "s_mov_b32 s9, 3 / v_lshlrev_b32 v1, 4, v0 / 1: v_sin_f32 v2, v2 / ds_store_b32 v1, v2 \
                    / s_call_i64 s[30:31], 2f / s_add_co_i32 s9, s9, -1 / s_cmp_lg_u32 s9, 0 / s_cbranch_scc1 1b / s_endpgm \
                    / 2: global_store_b32 v1, v2, s[0:1] / s_set_pc_i64 s[30:31]";
    assert_eq!(run(original, &format!("s_nop 0 / {original}")), (3, Vec::new()));
    for (from, to, detail) in [
        ("v_sin", "v_cos", "a store has other values"),
        ("s9, 3", "s9, 2", "a branch that is not taken where"),
        ("ds_store_b32 v1, v2", "ds_store_b32 v1, v2 offset:4", "LDS ends up different"),
        ("s_set_pc_i64 s[30:31]", "s_code_end", "no instruction"),
        ("ds_store_b32 v1, v2", "s_monitor_sleep 0x8000", "no time limit"),
    ] {
        let (_, details) = run(original, &mutated(original, from, to));
        assert!(details.iter().any(|it| it.contains(detail)), "{to}: {details:?}");
    }
}

#[test]
fn a_split_product_gives_the_same_stores_on_any_input() {
    let (half, store) =
        ("v_wmma_f32_16x16x64_fp8_bf8 v[40:47]", "global_store_b128 v0, v[44:47], s[0:1]");
    let original =
        format!("v_wmma_f32_16x16x128_fp8_bf8 v[40:47], v[0:15], v[16:31], v[48:55] / {store}");
    let split = format!(
        "{half}, v[0:7], v[16:23], v[48:55] / {half}, v[8:15], v[24:31], v[40:47] / {store}"
    );
    assert_eq!(run(&original, &split), (3, Vec::new()));
    assert_eq!(run(&original, &split.replace("v[24:31]", "v[16:23]")).1.len(), 1);
}

#[test]
fn an_endless_kernel_is_compared_as_far_as_it_gets() {
    let endless = "1: v_add_nc_u32 v1, 1, v1 / global_store_b32 v0, v1, s[0:1] / s_branch 1b";
    assert_eq!(run(endless, endless), (0, Vec::new()));
    assert_eq!(run(endless, &endless.replace("v1, 1", "v1, 2")).1.len(), 1);
}

/// The lit tests verify with the command, which runs no kernel.
#[test]
fn the_kernels_of_the_lit_tests_run_alike() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lit");
    let (mut rewritten, mut finished) = (0, 0);
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let source = std::fs::read_to_string(&path).unwrap();
        if path.extension().is_none_or(|it| it != "s") || !source.contains("%rewrite(") {
            continue;
        }
        println!("{}", path.display());
        let original = code_object(&source.replace(".include \"kernel.inc\"", ""));
        match hotswap::rewrite(&original, &hotswap::Options::new()) {
            Ok(output) => {
                rewritten += 1;
                finished +=
                    usize::from(assert_passes(&original, output.bytes()).finished_runs() > 0);
            }
            Err(error) => assert!(source.contains("%refuse("), "{error}"),
        }
    }
    println!("{finished} of {rewritten} had a kernel run to its end");
    assert!(2 * finished > rewritten);
}
