//! Generates valid HIP and OpenCL programs, to be compiled by clang.
//!
//! A program ends whatever its arguments are: each call lowers `depth`, and indices are masked. All
//! lanes make the same calls, as matrix instructions need.

use crate::random::Random;
use crate::toolchain::Source;

const STATEMENTS: &str = include_str!("statements.txt");
const CALL_ARGUMENTS: &str = "(p, l, x, depth - 1)";

struct Generator<'a> {
    random: &'a mut Random,
    is_hip: bool,
    functions: usize,
    /// Whether a function may call itself and those before it.
    is_recursive: bool,
    /// How many more statements the program may get. It keeps the compiler quick.
    budget: usize,
    variables: usize,
}

pub fn generate(random: &mut Random) -> Source {
    let (is_hip, is_recursive) = (random.one_in(2), random.one_in(2));
    let (functions, unit_count) = (1 + random.below(4), random.pick(&[1, 1, 1, 2, 2, 3]));
    let mut flags = vec![random.pick(&["-O0", "-O1", "-O2", "-O3"])];
    if random.one_in(4) {
        flags.extend(["-debug-info-kind=constructor", "-dwarf-version=5"]);
    }
    // Small functions then get the long branches of large ones.
    if random.one_in(6) {
        flags.extend(["-mllvm", "-amdgpu-s-branch-bits=6"]);
    }
    let is_stripped = random.one_in(3);

    let mut generator =
        Generator { random, is_hip, functions, is_recursive, budget: 0, variables: 0 };
    let mut units = vec![generator.declarations(); unit_count];
    for index in 0..functions {
        let unit = generator.random.below(unit_count);
        units[unit] += &generator.function(index);
    }
    units[0] += &generator.kernel("k");
    if generator.random.one_in(4) {
        units[unit_count - 1] += &generator.kernel("second");
    }
    let name = |index| format!("unit{index}.{}", if is_hip { "hip" } else { "cl" });
    let units = units.into_iter().enumerate().map(|(index, text)| (name(index), text)).collect();
    Source { units, flags, is_stripped }
}

impl Generator<'_> {
    /// What every unit starts with. The compiler drops what the unit does not use.
    fn declarations(&mut self) -> String {
        let mut text = String::from("#include \"compiled/device.h\"\n");
        text.extend(
            (0..self.functions)
                .map(|index| format!("DEVICE u32 f{index}(PARAMETERS) __asm(\"f{index}\");\n")),
        );
        // Among them are the bits of s_clause and of a two-address load.
        let words =
            format!("0xbf851eb8, 0xd8dc0900, {}, {}", self.random.word(), self.random.word());
        text += &format!("static CONSTANT u32 numbers[8] = {{{words}, 1, 2, 3, 4}};\n");
        if self.is_hip {
            let (one, two) = (self.functions - 1, self.random.below(self.functions));
            text += &format!(
                "namespace {{
struct Base {{ virtual DEVICE u32 run(PARAMETERS) const {{ return l[LANE] * l[LANE + 7] + x; }} }};
struct Derived : Base {{ DEVICE u32 run(PARAMETERS) const override {{ return f{one}(p, l, x, depth); }} }};
}}
static DEVICE Function const callbacks[2] = {{f{one}, f{two}}};\n"
            );
        }
        text
    }

    fn function(&mut self, index: usize) -> String {
        self.budget = 1 + self.random.below(4);
        let (attribute, body) =
            (self.random.pick(&["NOINLINE ", "NOINLINE ", ""]), self.block(index + 1, 128));
        let result = match self.callee(index + 1).filter(|_| self.random.one_in(4)) {
            Some(callee) => format!("depth ? {callee}{CALL_ARGUMENTS} : x"),
            None => "x".into(),
        };
        format!("\nDEVICE {attribute}u32 f{index}(PARAMETERS) {{\n{body}return {result};\n}}\n")
    }

    fn kernel(&mut self, name: &str) -> String {
        self.budget = 1 + self.random.below(4);
        let threads = self.random.pick(&[1024, 1024, 256, 128]);
        let (call, body) = (self.call(0), self.block(0, 128 * 1024 / threads));
        format!(
            "\nKERNEL THREADS({threads}) void {name}(GLOBAL u32 *p, u32 n) {{\nSHARED u32 lds[1024];\n\
             LOCAL u32 *l = (LOCAL u32 *)lds;\nu32 x = p[LANE], depth = 2 + (n & 1);\n\
             {body}{call}\np[LANE] = x;\n}}\n"
        )
    }

    /// Statements that call functions from `first_callee` on, where a wave may have `vgprs`.
    fn block(&mut self, first_callee: usize, vgprs: usize) -> String {
        let mut text = String::new();
        while text.is_empty() || self.budget > 0 && !self.random.one_in(3) {
            self.budget = self.budget.saturating_sub(1);
            let kind =
                if self.budget == 0 { 4 + self.random.below(12) } else { self.random.below(16) };
            let (name, number) = (self.variable(), self.random.below(8));
            text += &match kind {
                0 => format!(
                    "for (u32 {name} = 0; {name} <= (depth & 1); {name}++) {{\n{}}}",
                    self.block(first_callee, vgprs)
                ),
                1 => format!(
                    "if (depth != {}) {{\n{}}}",
                    number % 4,
                    self.block(first_callee, vgprs)
                ),
                2 => self.vector_pressure(first_callee, vgprs),
                3 => self.scalar_pressure(first_callee, vgprs),
                4..=6 => self.call(first_callee),
                7 => self.plain(),
                _ => self.statement(),
            };
            text += "\n";
        }
        text
    }

    fn variable(&mut self) -> String {
        self.variables += 1;
        format!("t{}", self.variables)
    }

    fn callee(&mut self, first: usize) -> Option<String> {
        let first = if self.is_recursive { 0 } else { first };
        let count = self.functions.checked_sub(first).filter(|&count| count > 0)?;
        Some(format!("f{}", first + self.random.below(count)))
    }

    fn call(&mut self, first: usize) -> String {
        let (Some(one), Some(two)) = (self.callee(first), self.callee(first)) else {
            return self.statement();
        };
        let call = match self.random.below(10) {
            0 => format!("x += (depth & 1 ? &{one} : &{two}){CALL_ARGUMENTS};"),
            1 => format!("{{ volatile Function f = &{one}; x += f{CALL_ARGUMENTS}; }}"),
            2 if self.is_hip => format!("x += callbacks[depth & 1]{CALL_ARGUMENTS};"),
            3 if self.is_hip => format!(
                "{{ Base a; Derived b; Base *volatile it = depth & 1 ? &a : &b; x += it->run{CALL_ARGUMENTS}; }}"
            ),
            4 => format!(
                "{{ volatile u64 tagged = (u64)&{one} + {}; x += ((Function)(tagged & ~3ul)){CALL_ARGUMENTS}; }}",
                self.random.pick(&["1", "3", "(x & 3)"])
            ),
            5 => format!(
                "{{ DISTANCES(table, {one}, {two}); {} f = AT_DISTANCE(table, {} & 1); x += f{CALL_ARGUMENTS}; }}",
                self.random.pick(&["Function", "volatile Function"]),
                self.random.pick(&["depth", "(depth + LANE / 32)"])
            ),
            _ => format!("x += {one}{CALL_ARGUMENTS};"),
        };
        format!("if (depth) {call}")
    }

    /// Code that no rule matches, but that holds addresses, diverges or does not return.
    fn plain(&mut self) -> String {
        let text = self.random.pick(&[
            "x += numbers[x & 7];",
            "x += (numbers - 4000)[4000 + (x & 3) + $4];",
            "if (x & 1 << $9) l[LANE] = x; else x = l[LANE + 3] - l[LANE + 40];",
            "switch (x & 7) { case 0: x += $99; break; case 1: x *= 5; case 3: x ^= p[3]; break; case 6: x = l[2]; }",
            "{ volatile u32 a[4] = {x, 1, 2, $99}; x += a[x & 3]; }",
            "if (depth > 9) __builtin_trap();",
            "if (depth > 9) { p[1] = x; __builtin_unreachable(); }",
        ]);
        self.with_numbers(text)
    }

    fn statement(&mut self) -> String {
        let statements: Vec<_> = STATEMENTS.split("\n\n").skip(1).collect();
        let text = self.random.pick(&statements);
        self.with_numbers(text.trim_end())
    }

    fn with_numbers(&mut self, text: &str) -> String {
        let mut parts = text.split('$');
        let start = parts.next().unwrap().to_owned();
        parts.fold(start, |done, part| {
            let (end, rest) = part.split_at(part.find(|it: char| !it.is_ascii_digit()).unwrap());
            format!("{done}{}{rest}", self.random.below(end.parse().unwrap()))
        })
    }

    /// Keeps about as many VGPRs live across a block as the wave has, or half as many.
    fn vector_pressure(&mut self, first_callee: usize, vgprs: usize) -> String {
        let most = if self.random.one_in(4) { vgprs } else { vgprs.min(288) };
        let count = self.random.pick(&[most / 32, most / 16 - 1, most / 16]);
        let (name, body) = (self.variable(), self.block(first_callee, vgprs));
        let place = |index| format!("((volatile GLOBAL u32x16 *)p)[{} + LANE]", 32 * (index + 1));
        let loads: String =
            (0..count).map(|it| format!("u32x16 {name}_{it} = {};\n", place(it))).collect();
        let stores: String =
            (0..count).map(|it| format!("{} = {name}_{it};\n", place(count - 1 - it))).collect();
        format!("{{\n{loads}{body}{stores}}}")
    }

    fn scalar_pressure(&mut self, first_callee: usize, vgprs: usize) -> String {
        let count = self.random.pick(&[16, 48, 54]);
        let (name, body) = (self.variable(), self.block(first_callee, vgprs));
        let set = |it| {
            format!(
                "unsigned long {name}_{it}; __asm volatile(\"s_mov_b64 %0, {it}\" : \"=s\"({name}_{it}));\n"
            )
        };
        let read = |it| format!("x = (x ^ {name}_{it}) + ({name}_{it} >> 32);\n");
        let (sets, reads): (String, String) =
            ((0..count).map(set).collect(), (0..count).map(read).collect());
        format!("{{\n{sets}{body}{reads}}}")
    }
}
