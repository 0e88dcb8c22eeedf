//! Generates valid assembly programs with unusual control flow, and data among the code.
//!
//! A program is valid for every argument. It avoids the two things that are rightly refused: bytes
//! that could be code or data, and a site that is far from any room in code that must stay in place.

mod addresses;
mod calls;
mod flow;
mod frame;

pub use frame::{Frame, kernel_alone};

use crate::random::Random;
use crate::toolchain::Source;

const SITES: &str = include_str!("sites.inc");
/// The kernel, and three levels of calls.
const LEVELS: usize = 4;

/// Where a piece of code is written.
#[derive(Clone, Copy)]
struct Place {
    /// How many calls deep.
    level: usize,
    /// How many loops of this function are around it.
    loops: usize,
    /// How many more constructs may nest inside it.
    room: usize,
    /// Whether the bank mode may be other than 0.
    is_banked: bool,
}

struct Generator<'a> {
    random: &'a mut Random,
    /// The even SGPRs in a random order: three pairs for each level, and the rest for any use.
    pairs: Vec<usize>,
    labels: usize,
    /// Finished functions and data, each in its section.
    pieces: Vec<String>,
    /// Whether distances may be too long for a branch.
    is_large: bool,
    /// Whether a jump may go by an amount that only the argument decides.
    has_unknown_jumps: bool,
    has_banks: bool,
    is_stripped: bool,
    /// Whether code may seem to run past its end, by a branch never taken or a call with no return.
    has_open_ends: bool,
}

pub fn site_names() -> impl Iterator<Item = &'static str> {
    SITES.lines().filter_map(|line| line.strip_prefix(".macro SITE_"))
}

pub fn generate(random: &mut Random) -> Source {
    let mut pairs: Vec<_> = (4..88).step_by(2).filter(|&pair| pair != 30).collect();
    random.shuffle(&mut pairs);
    let is_large = random.one_in(40);
    let (has_unknown_jumps, has_banks) = (!is_large && random.one_in(3), random.one_in(4));
    let frame = Frame {
        vgprs: if has_banks { random.pick(&[512, 1024]) } else { 128 },
        declared_sgprs: random.pick(&[Some(106), Some(106), Some(32), None]),
        is_stripped: random.one_in(3),
    };
    let (pieces, has_open_ends) = (Vec::new(), random.one_in(2));
    let mut generator = Generator {
        random,
        pairs,
        labels: 0,
        pieces,
        is_large,
        has_unknown_jumps,
        has_banks,
        is_stripped: frame.is_stripped,
        has_open_ends,
    };
    let kernel = generator.kernel();
    let Generator { mut pieces, random, .. } = generator;
    pieces.push(kernel);
    random.shuffle(&mut pieces);
    frame.around(&pieces.join("\n\n"))
}

impl Generator<'_> {
    fn label(&mut self) -> String {
        self.labels += 1;
        format!(".L{}", self.labels)
    }

    /// Different SGPR pairs, which hold nothing across a nested construct.
    fn temporaries<const N: usize>(&mut self) -> [usize; N] {
        let free = &mut self.pairs[3 * LEVELS..];
        self.random.shuffle(free);
        std::array::from_fn(|index| free[index])
    }

    /// A few constructs in a row.
    fn block(&mut self, place: Place) -> String {
        let count = 1 + self.random.below(if place.room == 0 { 1 } else { 2 });
        (0..count).map(|_| self.construct(place)).collect::<Vec<_>>().join("\n")
    }

    fn construct(&mut self, place: Place) -> String {
        let Some(room) = place.room.checked_sub(1) else { return self.site() };
        let inner = Place { room, ..place };
        match self.random.below(16) {
            0 | 1 if place.loops < 2 => self.repeat(inner),
            2 => self.choose(inner),
            3 | 4 => self.jump(inner),
            5 => self.join(inner),
            6 => self.switch(inner),
            7 => self.computed_jump(),
            8 | 9 => self.read_table(),
            10..=12 if place.level + 1 < LEVELS => self.call(inner),
            13..=15 if self.has_banks && !place.is_banked => self.in_bank(inner),
            _ => self.site(),
        }
    }

    fn site(&mut self) -> String {
        // It reads every SGPR, so that each address left in one must keep its value.
        let names = site_names().filter(|&name| !self.is_large || name != "NO_SPARE_SGPR");
        // Half are the kinds that must grow and whose results the tracer computes.
        let name = match self.random.one_in(2) {
            true => self.random.pick(&["TWO_ADDRESSES", "ADDTID", "E5M3_DECODE", "EXCHANGE"]),
            false => self.random.pick(&names.collect::<Vec<_>>()),
        };
        let ([pair], first) = (self.temporaries(), 12 + 4 * self.random.below(4));
        let number = 1 + self.random.below(0xffff);
        format!(".set V, {first}\n.set T, {pair}\n.set K, {number}\nSITE_{name}")
    }

    /// Sets SCC by a bit of the argument.
    fn toss(&mut self) -> String {
        format!("s_bitcmp1_b32 s0, {}", self.random.below(32))
    }

    fn mark(&mut self) -> String {
        format!("SHOW {:#x}", self.random.word())
    }
}

fn pair(first: usize) -> String {
    format!("s[{first}:{}]", first + 1)
}
