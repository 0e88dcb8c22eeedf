//! The sequences that turn the program counter into an address. We recognise an address where it
//! is made, and so need not prove where it is used.

use super::{InstId, Listing, ScalarEffect, ScalarSet, Stream};
use crate::address::Address;
use crate::inst::{Class, Field, Flow, Inst, Modifier, Op, Operand, Sgpr};
use std::collections::{BTreeSet, VecDeque};

/// How far we follow a value, which keeps the time linear. Real prefetch runs have about 50.
const LOOK_AHEAD: usize = 256;
/// The same for the search for a call. Failing to find it only pins the callee.
const CALL_SEARCH: usize = 2048;

/// An `s_get_pc_i64` and the constants that are added to its result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Idiom {
    form: Form,
    /// The instruction and the field that hold the distance, or its low half.
    pub low: (Address, Field),
    /// The same for the high half, where that is a separate instruction.
    pub high: Option<(Address, Field)>,
    /// The last instruction of the sum.
    pub last: Address,
    pub usage: Usage,
    /// Whether the next instruction to read the address calls it or jumps to it.
    pub is_used_at_once: bool,
    /// Whether it can be aimed at a distant higher address without growing.
    pub reaches_far_ahead: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Form {
    /// `s_add_nc_u64 p, p, distance`, from LLVM.
    Wide,
    /// `s_add_co_u32` and `s_add_co_ci_u32`, from older LLVM and from long branches.
    Carry,
    /// Tensile's `s_add_co_i32 t, X, bias`; then `t` is added, or its magnitude subtracted, or its
    /// sign chooses between the two.
    Tensile { bias: i32, backward_only: bool, temporary: Sgpr },
}

/// What is first done with a finished address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Jump,
    /// Called, or jumped to in a later block.
    Call,
    Load,
    /// More is added, as for an array element or a jump table.
    Offset,
    Other,
}

/// What becomes of one `s_get_pc_i64`.
#[derive(Default)]
pub struct PcUses {
    pub address: Option<(Idiom, Address)>,
    /// The `s_set_pc_i64` instructions that jump to that address.
    pub jumps: Vec<InstId>,
    pub prefetches: Vec<InstId>,
    /// The last instruction of the sum on each path, with a register that still holds the distance.
    pub leftovers: Vec<(InstId, Sgpr)>,
    /// Whether the PC lives on with no constant added, so that this short look did not settle it.
    pub is_bare: bool,
}

/// Walks a line of code, passing over instructions that leave the watched registers alone.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    stream: &'a Stream,
    at: InstId,
}

impl Cursor<'_> {
    fn advance(&mut self, watched: ScalarSet) -> Option<Inst> {
        for _ in 0..LOOK_AHEAD {
            self.at = self.stream.next_in_line(self.at)?;
            if ScalarEffect::of(&self.stream.inst(self.at)).touches(watched) {
                return Some(self.stream.inst(self.at));
            }
        }
        None
    }

    /// Advances to `op register, register, x` and returns `x` with its field.
    fn update(&mut self, watched: ScalarSet, op: Op, register: Sgpr) -> Option<(Operand, Field)> {
        update_of(&self.advance(watched)?, op, register)
    }
}

fn update_of(inst: &Inst, op: Op, register: Sgpr) -> Option<(Operand, Field)> {
    let holds_it = |field| inst.operand(field).sgpr() == Some(register);
    let commutes = !matches!(op, Op::S_SUB_CO_U32 | Op::S_SUB_CO_CI_U32);
    let other = match () {
        _ if inst.op() != op || !holds_it(Field::Sdst) => return None,
        _ if holds_it(Field::Src0) => Field::Src1,
        _ if holds_it(Field::Src1) && commutes => Field::Src0,
        _ => return None,
    };
    Some((inst.operand(other), other))
}

pub fn follow(listing: &Listing, get_pc: InstId) -> PcUses {
    let stream = &listing.stream;
    let mut uses = PcUses::default();
    let pair = stream.inst(get_pc).operand(Field::Sdst).sgpr().unwrap_or(Sgpr::NULL);
    let start = Cursor { stream, at: get_pc };
    let found = tensile(listing, start, pair)
        .or_else(|| constant_sum(listing, first_real_use(start, pair, &mut uses)?, pair));
    let Some(Found { mut idiom, distance, ends }) = found else { return uses };

    idiom.last = ends.iter().map(|end| listing.address(end.at)).max().unwrap_or_default();
    if let Form::Tensile { temporary, .. } = idiom.form {
        uses.leftovers.extend(ends.iter().map(|end| (end.at, temporary)));
    }
    let usages: Vec<_> = ends.into_iter().map(|end| usage(end, pair)).collect();
    idiom.usage = usages
        .iter()
        .map(|&(usage, _)| usage)
        .find(|&usage| usage != Usage::Jump)
        .unwrap_or(Usage::Jump);
    idiom.is_used_at_once =
        usages.iter().all(|&(_, id)| matches!(stream.flow(id), Flow::Jump | Flow::CallIndirect));
    let low = listing.find(idiom.low.0).map(|id| stream.inst(id));
    idiom.reaches_far_ahead = low.and_then(|low| idiom.low_for(&low, i32::MAX.into())).is_some();
    uses.jumps.extend(usages.iter().filter(|_| idiom.usage == Usage::Jump).map(|&(_, id)| id));
    uses.address = Some((idiom, listing.address_after(get_pc).offset(distance)));
    uses.is_bare = false;
    uses
}

/// Moves on to the first instruction that computes with the PC, noting the prefetches on the way.
fn first_real_use<'a>(mut cursor: Cursor<'a>, pair: Sgpr, uses: &mut PcUses) -> Option<Cursor<'a>> {
    let whole = ScalarSet::of(pair, 2);
    let mut held = whole;
    uses.is_bare = true;
    for _ in 0..LOOK_AHEAD {
        let inst = cursor.advance(held)?;
        let effect = ScalarEffect::of(&inst);
        match inst.op() {
            _ if !effect.reads.meets(held) => held = held & !effect.kills,
            _ if held != whole => return None,
            Op::S_PREFETCH_INST | Op::S_PREFETCH_DATA => uses.prefetches.push(cursor.at),
            // Some compilers sign-extend the 48-bit PC first.
            Op::S_SEXT_I32_I16 if inst.operands().all(|(_, value)| value == pair.next().into()) => {
            }
            _ => return Some(cursor),
        }
        if held == ScalarSet::EMPTY {
            uses.is_bare = false;
            break;
        }
    }
    None
}

struct Found<'a> {
    idiom: Idiom,
    distance: i64,
    /// The last instruction of the sum, on each path.
    ends: Vec<Cursor<'a>>,
}

/// LLVM's two forms. The cursor is on the first addition.
fn constant_sum<'a>(listing: &Listing, mut cursor: Cursor<'a>, pair: Sgpr) -> Option<Found<'a>> {
    let (first, at) = (cursor.stream.inst(cursor.at), listing.address(cursor.at));
    let idiom = |form, field, high| Idiom {
        form,
        low: (at, field),
        high,
        last: Address(0),
        usage: Usage::Other,
        is_used_at_once: false,
        reaches_far_ahead: false,
    };
    let (idiom, high) = if let Some((_, field)) = update_of(&first, Op::S_ADD_NC_U64, pair) {
        (idiom(Form::Wide, field, None), None)
    } else {
        let (_, field) = update_of(&first, Op::S_ADD_CO_U32, pair)?;
        let watched = ScalarSet::of(pair, 2) | ScalarSet::SCC;
        let (_, high_field) = cursor.update(watched, Op::S_ADD_CO_CI_U32, pair.next())?;
        let high = Some((listing.address(cursor.at), high_field));
        (idiom(Form::Carry, field, high), Some(cursor.stream.inst(cursor.at)))
    };
    Some(Found { idiom, distance: idiom.distance(&first, high.as_ref())?, ends: vec![cursor] })
}

/// Tensile's three forms. The cursor is on the `s_get_pc_i64`.
fn tensile<'a>(listing: &Listing, mut cursor: Cursor<'a>, pair: Sgpr) -> Option<Found<'a>> {
    let sum = cursor
        .advance(ScalarSet::of(pair, 2) | ScalarSet::SCC)
        .filter(|inst| inst.op() == Op::S_ADD_CO_I32)?;
    let (low, temporary) =
        ((listing.address(cursor.at), Field::Src0), sum.operand(Field::Sdst).sgpr()?);
    let bias = sum.operand(Field::Src1).as_u32()? as i32;
    let distance = i64::from((sum.operand(Field::Src0).as_u32()? as i32).wrapping_add(bias));
    let watched = ScalarSet::of(pair, 2) | ScalarSet::of(temporary, 1) | ScalarSet::SCC;

    let carry = |mut cursor: Cursor<'a>, low_op, high_op| {
        let (addend, _) = cursor.update(watched, low_op, pair)?;
        let (high, field) = cursor.update(watched, high_op, pair.next())?;
        (addend == temporary.into()).then_some((cursor, high.as_u32()? as i32, field))
    };
    let forward = |cursor| carry(cursor, Op::S_ADD_CO_U32, Op::S_ADD_CO_CI_U32);
    let backward = |mut cursor: Cursor<'a>| {
        let abs = cursor.advance(watched).filter(|inst| inst.op() == Op::S_ABS_I32)?;
        let (end, high, _) = carry(cursor, Op::S_SUB_CO_U32, Op::S_SUB_CO_CI_U32)?;
        (high == 0 && abs.operands().all(|(_, value)| value == temporary.into())).then_some(end)
    };
    let found = |backward_only, high, ends| {
        let idiom = Idiom {
            form: Form::Tensile { bias, backward_only, temporary },
            low,
            high,
            last: Address(0),
            usage: Usage::Other,
            is_used_at_once: false,
            reaches_far_ahead: false,
        };
        Some(Found { idiom, distance, ends })
    };
    if let Some((end, _, field)) =
        forward(cursor).filter(|&(_, high, _)| i64::from(high) == distance >> 32)
    {
        return found(false, Some((listing.address(end.at), field)), vec![end]);
    }
    if let Some(end) = backward(cursor).filter(|_| distance <= 0) {
        return found(true, None, vec![end]);
    }

    let compare = cursor.advance(watched).filter(|inst| inst.op() == Op::S_CMP_GE_I32)?;
    cursor.advance(watched).filter(|inst| inst.op() == Op::S_CBRANCH_SCC1)?;
    let (negative, positive) =
        cursor.stream.fall_through(cursor.at).zip(cursor.stream.target(cursor.at))?;
    let starts_at = |id: InstId, op, register| update_of(&cursor.stream.inst(id), op, register);
    let is_sign_test =
        compare.operands().map(|(_, value)| value).eq([temporary.into(), Operand::Int(0)]);
    let abs = &cursor.stream.inst(negative);
    let takes_magnitude =
        abs.op() == Op::S_ABS_I32 && abs.operands().all(|(_, value)| value == temporary.into());
    let (negative_end, borrow, _) =
        carry(Cursor { at: negative, ..cursor }, Op::S_SUB_CO_U32, Op::S_SUB_CO_CI_U32)?;
    let mut positive_end = Cursor { at: positive, ..cursor };
    let (addend, _) = starts_at(positive, Op::S_ADD_CO_U32, pair)?;
    let (high, _) = positive_end.update(watched, Op::S_ADD_CO_CI_U32, pair.next())?;
    let is_exact = (borrow, addend, high) == (0, temporary.into(), Operand::Int(0));
    found(false, None, vec![negative_end, positive_end])
        .filter(|_| is_sign_test && takes_magnitude && is_exact)
}

fn usage(mut cursor: Cursor, pair: Sgpr) -> (Usage, InstId) {
    let sum = cursor.at;
    let address = ScalarSet::of(pair, 2);
    let user = cursor.advance(address).filter(|inst| ScalarEffect::of(inst).reads.meets(address));
    let usage = user.map_or(Usage::Other, |inst| match inst.info().flow {
        Flow::Jump if inst.operand(Field::Src0).sgpr() == Some(pair) => Usage::Jump,
        Flow::CallIndirect if inst.operand(Field::Src0).sgpr() == Some(pair) => Usage::Call,
        _ if is_load_from(&inst, pair) => Usage::Load,
        _ if is_addition(&inst) => Usage::Offset,
        _ => Usage::Other,
    });
    if usage == Usage::Other && is_called_later(cursor.stream, sum, pair) {
        return (Usage::Call, sum);
    }
    (usage, cursor.at)
}

/// Compilers make a callee's address long before the call, as outside a loop.
fn is_called_later(stream: &Stream, sum: InstId, pair: Sgpr) -> bool {
    let (mut pending, mut seen) = (VecDeque::from_iter(stream.fall_through(sum)), BTreeSet::new());
    for _ in 0..CALL_SEARCH {
        let Some(id) = pending.pop_front() else { break };
        let inst = stream.inst(id);
        if matches!(inst.info().flow, Flow::Jump | Flow::CallIndirect)
            && inst.operand(Field::Src0).sgpr() == Some(pair)
        {
            return true;
        }
        if !ScalarEffect::of(&inst).writes.meets(ScalarSet::of(pair, 2)) {
            let next = stream.fall_through(id).into_iter().chain(stream.target(id));
            pending.extend(next.filter(|&next| !stream.is_label(next) || seen.insert(next)));
        }
    }
    false
}

fn is_load_from(inst: &Inst, pair: Sgpr) -> bool {
    let is_base = |field| inst.operand(field).sgpr() == Some(pair);
    // Only the scalar prefetches lack an offset modifier.
    matches!(inst.info().class, Class::Smem | Class::Vmem)
        && inst.info().modifier(Modifier::Offset).is_some()
        && (is_base(Field::Sbase) || is_base(Field::Saddr))
}

pub fn is_addition(inst: &Inst) -> bool {
    let info = inst.info();
    !info.class.is_memory()
        && ["_add", "_sub", "_mad_"].iter().any(|name| info.mnemonic.contains(name))
}

impl Idiom {
    /// What the idiom adds to the PC if these are its instructions at `low` and `high`.
    pub fn distance(&self, low: &Inst, high: Option<&Inst>) -> Option<i64> {
        let upper = || high?.operand(self.high?.1).as_u32().map(|bits| i64::from(bits as i32));
        match (self.form, low.operand(self.low.1)) {
            (Form::Wide, Operand::Int(small)) => Some(small.into()),
            (Form::Wide, Operand::Literal(unsigned)) => Some(unsigned.into()),
            (Form::Wide, Operand::Literal64(bits)) => Some(bits as i64),
            (Form::Wide, _) => None,
            (Form::Carry, lower) => Some(upper()? << 32 | i64::from(lower.as_u32()?)),
            (Form::Tensile { bias, backward_only, .. }, lower) => {
                let sum = i64::from((lower.as_u32()? as i32).wrapping_add(bias));
                match self.high {
                    Some(_) => Some(upper()? << 32 | i64::from(sum as u32)),
                    None => Some(if backward_only { -sum.abs() } else { sum }),
                }
            }
        }
    }

    /// The instruction at `low` with room for any distance, if it lacks that.
    pub fn widened(&self, low: &Inst) -> Option<Inst> {
        let room = match (self.form, low.operand(self.low.1)) {
            (Form::Wide, Operand::Int(_) | Operand::Literal(_)) => Operand::Literal64(0),
            (_, Operand::Int(_)) => Operand::Literal(0),
            _ => return None,
        };
        low.with_operand(self.low.1, room).ok()
    }

    /// The instruction at `low` for a new distance, if that fits in the same size.
    pub fn low_for(&self, low: &Inst, distance: i64) -> Option<Inst> {
        let value = match (self.form, low.operand(self.low.1)) {
            (Form::Wide, Operand::Literal64(_)) => Operand::Literal64(distance as u64),
            (Form::Wide, Operand::Literal(_)) if distance >= 0 => {
                Operand::Literal(i32::try_from(distance).ok()? as u32)
            }
            (Form::Carry, Operand::Literal(_)) => Operand::Literal(distance as u32),
            (Form::Tensile { bias, backward_only, .. }, Operand::Literal(_))
                if !backward_only || distance <= 0 =>
            {
                Operand::Literal(i32::try_from(distance).ok()?.wrapping_sub(bias) as u32)
            }
            _ => return None,
        };
        low.with_operand(self.low.1, value).ok()
    }

    /// The same for the instruction at `high`.
    pub fn high_for(&self, high: &Inst, distance: i64) -> Option<Inst> {
        let ((_, field), upper) = (self.high?, (distance >> 32) as u32);
        let is_literal = matches!(high.operand(field), Operand::Literal(_));
        let value = if is_literal { Operand::Literal(upper) } else { Operand::constant(upper) };
        high.with_operand(field, value).ok().filter(|new| new.size() == high.size())
    }
}
