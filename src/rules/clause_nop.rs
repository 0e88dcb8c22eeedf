//! A clause promises an unbroken run of one kind of instruction, which patches can break.
//! It only groups instructions for issue, so dropping it changes no result.
//!
//! ```text
//! s_clause 0x3  ->  s_nop 0
//! ```

use super::{Rule, Trigger};
use crate::analysis::Analysis;
use crate::inst::{Class, Inst, Op};
use crate::patch::{Edit, Edits, Outcome, Patch, Site};
use crate::program::Marks;

pub static RULE: Rule = Rule {
    id: "clause-nop",
    summary: "turns s_clause into s_nop",
    trigger: Trigger::Ops(&[Op::S_CLAUSE]),
    modes: &[("on", apply), ("illegal", where_illegal)],
};

fn apply(_: &Site) -> Outcome {
    Patch::replace(Inst::sopp(Op::S_NOP, 0)).into()
}

/// Keeps the clauses that cannot hold the wave's first vector memory operation.
fn where_illegal(site: &Site) -> Outcome {
    let is_scalar_or_lds =
        site.next().is_some_and(|first| matches!(first.info().class, Class::Smem | Class::Lds));
    if is_scalar_or_lds || site.follows_vector_memory() { Outcome::NoMatch } else { apply(site) }
}

/// A clause with a patch inside is illegal, whatever the mode.
pub fn drop_broken(analysis: &Analysis, edits: &mut Edits) {
    let (function, text) = (analysis.function, analysis.text());
    for clause in function.marked(Marks::CLAUSE) {
        if edits.get(clause.id).is_some() {
            continue;
        }
        let length = usize::from(text.inst(clause.id).simm16() & 63) + 1;
        let Some((last, _)) = text.insts(clause.end()..function.span.end).take(length).last()
        else {
            continue;
        };
        let breaks_it = |edit: &Edit| !matches!(edit.code[..], [only] if only.inst.info().class == edit.old.info().class && only.inst.size() == edit.old.size());
        if edits.from(clause.id).iter().take_while(|edit| edit.site <= last).any(breaks_it) {
            edits.get_or_add(function, text, clause.id).code[0].inst = Inst::sopp(Op::S_NOP, 0);
        }
    }
    edits.sort();
}
