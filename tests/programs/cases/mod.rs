//! Small programs of the kinds that the first release got wrong or refused, with the values that
//! they must show. Each file says what it does.

use crate::assembly::Frame;
use crate::judge::{Failure, Fault, Launch, judge};
use crate::support::{fixture, llvm::disassemble};
use crate::toolchain::Source;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Variation {
    Plain,
    Stripped,
    OtherRegisters,
    /// More than a branch's reach of other code comes first.
    Large,
    /// The offset or table index depends on the kernel's argument.
    UnknownIndex,
}
use Variation::*;

const MINUS_1_04: u32 = (-1.04f32).to_bits();

fn text(name: &str) -> String {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/programs/cases");
    std::fs::read_to_string(format!("{folder}/{name}")).unwrap()
}

/// The original must show `expected`, and so must each rewrite. Returns why one does not.
fn complaint(source: &Source, buffer: &[u32], expected: &[u32]) -> Option<Failure> {
    let input = source.build().unwrap_or_else(|why| panic!("{why}"));
    match judge(&input, &[Launch { buffer, argument: 1, expected: Some(expected) }]) {
        Ok(pass) => pass.rules.is_empty().then(|| Fault::BadInput.because("no rule fires")),
        Err(failure) => Some(failure),
    }
}

fn assembled(name: &str, declared_sgprs: usize, expected: &[u32]) {
    let code = text(name);
    let applies = |variation: &Variation| match variation {
        OtherRegisters => code.contains("s[A"),
        Large => !code.contains("FILLER"),
        UnknownIndex => code.contains("INDEX"),
        Plain | Stripped => true,
    };
    let complain = |variation: Variation| {
        let [a, b, link] = if variation == OtherRegisters { [70, 46, 12] } else { [4, 6, 30] };
        let [is_large, is_unknown] = [Large, UnknownIndex].map(|it| u8::from(variation == it));
        let is_stripped = variation == Stripped;
        let frame = Frame { declared_sgprs: Some(declared_sgprs), is_stripped, ..Frame::default() };
        let source = frame.around(&format!(
            ".set A, {a}\n.set B, {b}\n.set LINK, {link}\n.set IS_LARGE, {is_large}\n\
             .set IS_INDEX_UNKNOWN, {is_unknown}\n.include \"cases/macros.inc\"\n{code}"
        ));
        let Failure { fault, message } = complaint(&source, &[], expected)?;
        // With no symbol, bytes whose address is only stored could be data.
        let is_either = is_stripped && code.contains("global_store_b64");
        let is_right =
            is_either && fault == Fault::Refused && message.contains("either code or data");
        (!is_right).then(|| format!("{variation:?}: {fault:?}: {message}"))
    };
    let variations = [Plain, Stripped, OtherRegisters, Large, UnknownIndex].into_iter();
    let complaints: Vec<_> = variations.filter(applies).filter_map(complain).collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n\n"));
}

fn compiled(names: &[&str], buffer: &[u32], expected: &[u32]) {
    for is_stripped in [false, true] {
        let units = names.iter().map(|&name| (name.into(), text(name))).collect();
        let source = Source { units, flags: vec!["-O2"], is_stripped };
        if let Some(Failure { fault, message }) = complaint(&source, buffer, expected) {
            panic!("{fault:?}: {message}\nstripped: {is_stripped}");
        }
    }
}

macro_rules! assembly_cases {
    ($($name:ident shows $expected:expr;)*) => {$(
        #[test]
        fn $name() {
            assembled(concat!(stringify!($name), ".s"), 106, &$expected);
        }
    )*};
}

assembly_cases! {
    branch_to_the_end shows [1];
    branch_to_the_end_before_a_prefix shows [1, 2];
    call_as_get_pc shows [0x1234_5678];
    call_into_a_neighbour shows [2];
    data_after_nested_calls shows [0xbfb0_0000, MINUS_1_04];
    data_after_nested_calls_by_a_parked_link shows [0xbfb0_0000, MINUS_1_04];
    data_that_is_no_instruction shows [0xba00_0001];
    data_under_a_symbol shows [MINUS_1_04];
    data_with_no_symbol shows [MINUS_1_04];
    function_after_a_call_that_ends shows [1];
    jump_with_and_without_offset shows [2];
    label_offset_by_a_dual_addition shows [2];
    label_offset_in_memory shows [2];
    long_jump_with_a_wait shows [1];
    pointer_to_large_function shows [0x79, 0x78, 5];
    return_by_way_of_an_argument shows [7];
    return_past_data_beside_a_pointer_call shows [MINUS_1_04];
    subroutine_offsets_a_label shows [2];
    subroutine_offsets_a_saved_link shows [2];
    subroutine_reads_the_pc shows [0x1234_5678];
    table_after_a_call_that_ends shows [MINUS_1_04];
    table_after_a_conditional_branch shows [0.5f32.to_bits()];
    table_after_its_jump shows [2];
    table_of_distances shows [2];
    table_of_distances_through_memory shows [2];
}

#[test]
fn undeclared_sgprs() {
    assembled("undeclared_sgprs.s", 32, &[77, 77, 77, 0x50003]);
}

// In E5M3, 1.0 is 0x78 and 2.0 is 0x80.

#[test]
fn registers_in_use_by_another_unit() {
    let kept = [1f32.to_bits(), 2, 3, 4, 5, 6, 7, 8];
    let expected = [&[0x8078][..], &kept, &[1]].concat();
    compiled(&["callee_unit.cl", "caller_unit.cl"], &kept, &expected);
}

#[test]
fn site_before_indirect_call() {
    compiled(&["site_before_indirect_call.hip"], &[0x78], &[1f32.to_bits() + 1]);
}

#[test]
fn mode_from_memory() {
    compiled(&["mode_from_memory.hip"], &[0xf0, 0, 0x70, 0x10], &[2f32.to_bits()]);
}

#[test]
fn huge_bss() {
    compiled(&["huge_bss.hip"], &[7], &[17, 18]);
}

#[test]
fn computed_function_pointers() {
    compiled(&["computed_function_pointers.hip"], &[], &[11, 12, 13, 14]);
}

#[test]
fn many_callbacks() {
    compiled(&["many_callbacks.hip"], &[], &[1021]);
}

/// The tracer knows no matrices, so the verifier alone runs this one.
#[test]
fn triton_product_of_mxfp8() {
    let input = fixture("mxfp8_dot");
    let has_block16 = |file| disassemble(file).iter().any(|(_, text)| text.contains("scale_sel:8"));
    assert!(has_block16(&input));
    assert!(judge(&input, &[]).unwrap().ran_whole);
    let output = hotswap::rewrite(&input, &hotswap::Options::new()).unwrap();
    assert!(!has_block16(output.bytes()));
}
