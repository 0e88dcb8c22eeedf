//! Our output, and `libhotswap_hsa`, in AMD's runtime. For every load the client also compares the
//! loaded image and the runtime's symbols with the ELF file.

use crate::machine::Gpu;
use crate::rocr::{A0, B0, GFX1100, bare, library, loads, start, with_tool};
use crate::support::{Folder, RELEASE, Ran, checkout, llvm, succeed};
use std::fs;
use std::path::Path;

const ROUTES: [&str; 4] = ["memory", "file", "part", "deprecated"];
const INFO: (&str, &str) = ("HOTSWAP_LOG", "info");
const INVALID_CODE_OBJECT: &str = "0x1010";
const INCOMPATIBLE_ARGUMENTS: &str = "0x100d";

/// The command's output, which is also left in `output`.
fn offline(folder: &Folder, input: impl AsRef<Path>, output: &str, flags: &[&str]) -> Vec<u8> {
    let mut command = folder.command(RELEASE.join("bin/hotswap-rewrite"));
    succeed(command.arg(input.as_ref()).args(["-o", output]).args(flags));
    folder.read(output)
}

fn by_every_route(file: &str) -> [String; 4] {
    ROUTES.map(|route| format!("{route}:{file}"))
}

#[track_caller]
fn assert_loads(folder: &Folder, ran: &Ran, expected: &[Result<&Vec<u8>, &str>]) {
    let loads = loads(folder, ran);
    assert_eq!(loads.len(), expected.len(), "{ran:?}");
    for (index, (load, expected)) in loads.iter().zip(expected).enumerate() {
        assert!(load.as_ref().map_err(String::as_str) == *expected, "load {index} of {ran:#?}");
    }
}

fn every_fixture_loads(placement: &str) {
    let folder = Folder::new();
    let files = checkout("fixtures").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let (mut of_inputs, mut of_outputs, mut outputs) = (Vec::new(), Vec::new(), Vec::new());
    for fixture in files.filter(|path| path.extension().is_some_and(|it| it == "co")) {
        let name = format!("output-{}", fixture.file_name().unwrap().display());
        let output = offline(&folder, &fixture, &name, &["--placement", placement]);
        assert!(output != fs::read(&fixture).unwrap(), "{fixture:?} has no fault");
        of_inputs.extend(by_every_route(fixture.to_str().unwrap()));
        of_outputs.extend(by_every_route(&name));
        outputs.push(output);
    }
    assert!(!outputs.is_empty());
    let expected: Vec<_> = outputs.iter().flat_map(|output| ROUTES.map(|_| Ok(output))).collect();
    for (mut client, steps) in [
        (bare(&folder, &[A0]), &of_outputs),
        (with_tool(&folder, &[A0]), &of_inputs),
        (with_tool(&folder, &[A0]), &of_outputs),
    ] {
        client.env("HOTSWAP_PLACEMENT", placement).arg("threads:4").args(steps).arg("stop");
        assert_loads(&folder, &succeed(&mut client), &expected);
    }
}

#[test]
fn every_fixture_loads_with_trampolines() {
    every_fixture_loads("trampoline");
}

#[test]
fn every_fixture_loads_with_code_in_line() {
    every_fixture_loads("inline");
}

#[test]
fn every_fixture_loads_with_the_default_placement() {
    every_fixture_loads("auto");
}

/// The function to which each stored pointer leads, through a veneer or not, and its address.
fn functions_pointed_to(object: &Path) -> (Vec<String>, Vec<u64>) {
    let hex = |word: &str| u64::from_str_radix(word, 16).unwrap();
    let code = succeed(llvm("llvm-objdump").arg("-d").arg(object)).stdout;
    let functions: Vec<_> = code
        .lines()
        .zip(code.lines().skip(1))
        .filter_map(|(label, first)| Some((label.strip_suffix(">:")?.split_once(" <")?, first)))
        .map(|((address, name), first)| (hex(address), name, first.trim()))
        .collect();
    let follow = |pointer| {
        let &(_, name, first) = functions.iter().find(|it| it.0 == pointer).expect(&code);
        let jump = first.strip_prefix("s_branch").and_then(|it| it.split(['<', '>']).nth(1));
        let name = jump.unwrap_or(name);
        (name.to_owned(), functions.iter().find(|it| it.1 == name).expect(&code).0)
    };
    let relocations = succeed(llvm("llvm-readelf").arg("-r").arg(object)).stdout;
    let rows = relocations.lines().filter(|line| line.contains("R_AMDGPU_RELATIVE64"));
    rows.map(|row| follow(hex(row.split_whitespace().nth(3).unwrap()))).unzip()
}

#[test]
fn function_pointers_lead_to_moved_code() {
    let folder = Folder::new();
    succeed(with_tool(&folder, &[A0]).arg("memory:calls.co").env("HOTSWAP_PLACEMENT", "inline"));
    let [(names, addresses), (new_names, new_addresses)] =
        ["calls.co", "out.co"].map(|file| functions_pointed_to(&folder.path(file)));
    assert_eq!(names, ["_ZNK5Shape4areaEi", "_ZNK6Square4areaEi", "_Z5twicei", "_Z5counti"]);
    assert_eq!(new_names, names);
    assert_ne!(new_addresses, addresses);
}

#[test]
fn a0s_share_one_rewrite_and_a_b0_gets_none() {
    let folder = Folder::new();
    let (input, output) = (folder.read("faulty.co"), offline(&folder, "faulty.co", "a0.co", &[]));
    let mut client = with_tool(&folder, &[A0, B0, A0]);
    let ran = succeed(client.args(by_every_route("faulty.co")).envs([INFO]));
    assert_loads(&folder, &ran, &[Ok(&output), Ok(&input), Ok(&output)].repeat(ROUTES.len()));
    assert_eq!(ran.stderr.matches(": rewritten, ").count(), 1, "{ran:?}");
    folder.assert_output_is_fixed("faulty.co");
}

#[test]
fn sixteen_threads_share_one_rewrite() {
    let folder = Folder::new();
    let output = offline(&folder, "large.co", "a0.co", &[]);
    let mut client = with_tool(&folder, &[A0, A0]);
    let ran = succeed(client.args(["threads:16", "memory:large.co", "file:large.co"]).envs([INFO]));
    assert_loads(&folder, &ran, &[Ok(&output); 4]);
    assert_eq!(ran.stderr.matches(": rewritten, ").count(), 1, "{ran:?}");
}

#[test]
fn a_load_that_is_passed_on_keeps_the_name_of_its_file() {
    let folder = Folder::new();
    let ran = succeed(with_tool(&folder, &[A0, B0]).args(["file:safe.co", "file:faulty.co"]));
    let is_named: Vec<_> = ran.stdout.lines().map(|line| line.contains(" file://")).collect();
    assert_eq!(is_named, [true, true, false, true], "{ran:?}");
}

#[test]
fn a_file_is_not_read_for_a_b0() {
    const SIZE: u64 = 1 << 30;
    let folder = Folder::new();
    fs::write(folder.path("padded.co"), folder.read("faulty.co")).unwrap();
    let file = fs::File::options().write(true).open(folder.path("padded.co")).unwrap();
    file.set_len(SIZE).unwrap();
    let ran = succeed(with_tool(&folder, &[B0]).args(["file:padded.co", "usage"]).envs([INFO]));
    assert!(ran.stderr.contains("is loaded"), "{ran:?}");
    folder.assert_output_is("faulty.co");
    let usage: Vec<u64> = ran.stdout.lines().skip(1).map(|line| line.parse().unwrap()).collect();
    assert!(matches!(usage[..], [read, resident] if read.max(resident) < SIZE / 4), "{usage:?}");
}

#[test]
fn what_cannot_be_fixed_is_refused_on_a0_by_every_route() {
    let folder = Folder::new();
    let ran = succeed(with_tool(&folder, &[A0, B0]).args(by_every_route("unfixable.co")));
    let input = folder.read("unfixable.co");
    assert_loads(&folder, &ran, &[Err(INVALID_CODE_OBJECT), Ok(&input)].repeat(ROUTES.len()));
    assert_eq!(ran.stderr.matches("s_barrier_signal_isfirst -3").count(), ROUTES.len(), "{ran:?}");
}

#[test]
fn code_for_no_agent_is_refused_only_if_it_must_change() {
    let folder = Folder::new();
    for route in ["program", "deprecated-program"] {
        let steps = ["faulty.co", "safe.co"].map(|file| format!("{route}:{file}"));
        // This runtime fails such a load itself, with another status.
        let by_runtime = succeed(bare(&folder, &[A0]).arg(&steps[1])).stdout;
        assert_ne!(by_runtime, INCOMPATIBLE_ARGUMENTS);
        let ran = succeed(with_tool(&folder, &[A0]).args(&steps));
        assert_loads(&folder, &ran, &[Err(INCOMPATIBLE_ARGUMENTS), Err(&by_runtime)]);
        let ran = succeed(with_tool(&folder, &[B0]).args(&steps));
        assert_loads(&folder, &ran, &[Err(by_runtime.as_str()); 2]);
    }
}

#[test]
fn each_copy_of_the_runtime_is_served_through_its_restarts() {
    let folder = Folder::new();
    let copy = folder.path("libhsa-runtime64.so");
    fs::copy(library(), &copy).unwrap();
    let output = offline(&folder, "faulty.co", "a0.co", &[]);
    let (first, second) = (start(&library()), start(&copy));
    let mut client = with_tool(&folder, &[A0]);
    // Each goes on after the other's shutdown. The tool has room for fewer runtimes than starts.
    const ROUNDS: usize = 5;
    for _ in 0..ROUNDS {
        for runtime in [&second, &first] {
            client.arg(runtime).args(by_every_route("faulty.co")).arg("stop").arg(runtime);
        }
    }
    let ran = succeed(&mut client);
    assert_loads(&folder, &ran, &[Ok(&output); ROUNDS * 2 * ROUTES.len()]);
    assert_eq!(ran.stderr, "");
}

#[test]
fn a_kernel_keeps_the_registers_and_scratch_memory_that_hip_knows_of() {
    let folder = Folder::new();
    let limits = |file| {
        let mut objdump = llvm("llvm-objdump");
        let descriptor =
            succeed(objdump.args(["-D", "--disassemble-symbols=k.kd"]).arg(folder.path(file)));
        [".amdhsa_next_free_vgpr", ".amdhsa_private_segment_fixed_size"].map(|field| {
            let value = descriptor.stdout.lines().find_map(|line| line.trim().strip_prefix(field));
            value.unwrap().trim().parse::<u32>().unwrap()
        })
    };
    // The command may lower occupancy, since the runtime then reads the new metadata.
    offline(&folder, "crowded.co", "a0.co", &[]);
    assert!(limits("a0.co")[0] > limits("crowded.co")[0]);
    succeed(with_tool(&folder, &[A0]).arg("memory:crowded.co"));
    folder.assert_output_is_fixed("crowded.co");
    assert_eq!(limits("out.co"), limits("crowded.co"));

    // With no scalar register free either, only scratch memory is left.
    offline(&folder, "overcrowded.co", "a0.co", &[]);
    assert!(limits("a0.co") != limits("overcrowded.co"));
    let ran = succeed(with_tool(&folder, &[A0]).arg("memory:overcrowded.co"));
    assert_loads(&folder, &ran, &[Err(INVALID_CODE_OBJECT)]);
}

#[test]
fn an_a0_is_reported_as_a_b0_only_on_request_and_its_code_is_still_fixed() {
    let folder = Folder::new();
    let later = Gpu { revision: 2, ..B0 };
    for (switch, revisions) in [("0", "0\n2\n0"), ("1", "1\n2\n0")] {
        let mut client = with_tool(&folder, &[A0, later, GFX1100]);
        let ran = succeed(client.arg("revisions").env("HOTSWAP_REPORT_B0", switch));
        assert_eq!(ran.stdout, revisions);
    }
    succeed(with_tool(&folder, &[A0]).arg("memory:faulty.co").env("HOTSWAP_REPORT_B0", "1"));
    folder.assert_output_is_fixed("faulty.co");
}
