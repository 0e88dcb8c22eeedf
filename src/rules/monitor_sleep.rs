//! A monitor sleep with no time limit may never wake. Such a sleep can end early at any time, so
//! its caller already loops.
//!
//! ```text
//! s_monitor_sleep 0x8000  ->  s_monitor_sleep 0x7f
//! ```

use super::{Rule, Trigger};
use crate::inst::{Inst, Op};
use crate::patch::{Outcome, Patch, Site};

pub static RULE: Rule = Rule {
    id: "monitor-sleep",
    summary: "gives an endless s_monitor_sleep the longest time limit",
    trigger: Trigger::Ops(&[Op::S_MONITOR_SLEEP]),
    modes: &[("on", apply)],
};

const FOREVER: u16 = 0x8000;
const LONGEST: u16 = 0x7f;

fn apply(site: &Site) -> Outcome {
    match site.inst.simm16() & FOREVER {
        0 => Outcome::NoMatch,
        _ => Patch::replace(Inst::sopp(Op::S_MONITOR_SLEEP, LONGEST)).into(),
    }
}
