//! The VGPRs of matrix instructions that may not have finished, and how far back the youngest lies.
//! A clock counts the steps of the matrix pipe, so that issuing one ages all others at no cost.

use crate::inst::Vgprs;

/// The highest count for which `va_vdst` waits at all. Older instructions all have this age.
pub const MAX_AGE: u8 = 14;
/// The clock at the start of a block. Time 0 stands for no instruction.
const START: u8 = MAX_AGE + 1;

#[derive(Clone, PartialEq)]
pub struct Unfinished {
    /// For each VGPR, the time of the last instruction that writes it, and of the last that names it.
    written: Vec<u8>,
    named: Vec<u8>,
    now: u8,
    youngest: u8,
    /// The youngest that came from another block.
    inherited: u8,
    /// Instructions up to this time have been waited for.
    finished: u8,
}

impl Unfinished {
    pub const NONE: Unfinished = Unfinished {
        written: Vec::new(),
        named: Vec::new(),
        now: START,
        youngest: 0,
        inherited: 0,
        finished: 0,
    };

    pub fn is_empty(&self) -> bool {
        self.youngest <= self.finished
    }

    pub fn has_inherited(&self) -> bool {
        self.inherited > self.finished
    }

    pub fn advance(&mut self, steps: u8) {
        if self.now > u8::MAX - steps {
            self.rewind();
        }
        self.now += steps;
    }

    /// Notes an operand of the instruction for which the clock has just advanced.
    #[inline]
    pub fn add(&mut self, vgprs: Vgprs, writes: bool) {
        self.youngest = self.now;
        vgprs.visit_candidates(|range| {
            if self.named.len() < range.end {
                self.resize(range.end.next_multiple_of(256));
            }
            if writes {
                fill(&mut self.written[range.clone()], self.now);
            }
            fill(&mut self.named[range], self.now);
        });
    }

    /// The age of the youngest instruction that these reads and writes have to wait for.
    #[inline]
    pub fn age(&self, uses: impl Iterator<Item = (Vgprs, bool)>) -> Option<u8> {
        let mut time = 0;
        for (vgprs, writes) in uses {
            let times = if writes { &self.named } else { &self.written };
            vgprs.visit_candidates(|range| {
                let own = times.get(range.start..times.len().min(range.end));
                time = own.into_iter().flatten().fold(time, |time, &other| time.max(other));
            });
        }
        (time > self.finished).then(|| (self.now - time).min(MAX_AGE))
    }

    /// Takes in a wait for all but the youngest `count`, which is at most [`MAX_AGE`].
    pub fn wait(&mut self, count: u8) {
        self.finished = self.finished.max(self.now - count);
    }

    /// Sets the clock back to the start, and keeps every age.
    pub fn rewind(&mut self) {
        let (back, finished) = (self.now - START, self.finished);
        if self.is_empty() {
            *self = Unfinished::NONE;
        } else if (back, finished) != (0, 0) {
            let rewound = |time: u8| time.saturating_sub(back).max(1) * u8::from(time > finished);
            for times in [&mut self.written, &mut self.named] {
                times.iter_mut().for_each(|time| *time = rewound(*time));
            }
            (self.youngest, self.inherited) = (rewound(self.youngest), rewound(self.inherited));
            (self.now, self.finished) = (START, 0);
        }
    }

    /// Takes in another path. Both must have been rewound.
    pub fn join(&mut self, other: &Unfinished) {
        self.resize(self.named.len().max(other.named.len()));
        for (own, theirs) in [(&mut self.written, &other.written), (&mut self.named, &other.named)]
        {
            own.iter_mut().zip(theirs).for_each(|(own, &theirs)| *own = theirs.max(*own));
        }
        self.youngest = self.youngest.max(other.youngest);
        self.inherited = self.youngest;
    }

    fn resize(&mut self, count: usize) {
        self.written.resize(count, 0);
        self.named.resize(count, 0);
    }
}

/// Most operands of a WMMA have eight registers, for which a call of `memset` is slow.
#[inline(always)]
fn fill(times: &mut [u8], time: u8) {
    match times.as_mut_array() {
        Some(eight) => *eight = [time; 8],
        None => times.fill(time),
    }
}
