//! On A0 a two-address LDS operation silently corrupts data unless it is aligned to its payload.
//! Single operations have no such limit.
//!
//! ```text
//! ds_load_2addr_b32 v[10:11], v10 offset0:3 offset1:9  ->  ds_load_b32 v11, v10 offset:36
//!                                                          ds_load_b32 v10, v10 offset:12
//! ds_load_2addr_b32 v[10:11], v10 offset0:3 offset1:4  ->  ds_load_b64 v[10:11], v10 offset:12
//! ```

use super::{Rule, Trigger};
use crate::inst::{Field, Modifier, Op};
use crate::patch::{Arg, INVALID_OPERAND, Need, Patch, Reason, Sequence, Site, Vgprs, emit};

pub static RULE: Rule = Rule {
    id: "ds-2addr-split",
    summary: "splits two-address LDS operations into two single ones",
    trigger: Trigger::Ops(&TWO_ADDRESS_OPS),
    modes: &[
        ("recount", |site| fix(site, Some(Need::Recount)).into()),
        ("drain", |site| fix(site, Some(Need::Lds)).into()),
        ("no-drain", |site| fix(site, None).into()),
    ],
};

/// For each of `SINGLE_OPS`: the plain form, then the one whose offsets count 64 elements.
const TWO_ADDRESS_OPS: [Op; 12] = [
    Op::DS_LOAD_2ADDR_B32,
    Op::DS_LOAD_2ADDR_STRIDE64_B32,
    Op::DS_LOAD_2ADDR_B64,
    Op::DS_LOAD_2ADDR_STRIDE64_B64,
    Op::DS_STORE_2ADDR_B32,
    Op::DS_STORE_2ADDR_STRIDE64_B32,
    Op::DS_STORE_2ADDR_B64,
    Op::DS_STORE_2ADDR_STRIDE64_B64,
    Op::DS_STOREXCHG_2ADDR_RTN_B32,
    Op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B32,
    Op::DS_STOREXCHG_2ADDR_RTN_B64,
    Op::DS_STOREXCHG_2ADDR_STRIDE64_RTN_B64,
];

/// With the size of an element in bytes.
const SINGLE_OPS: [(Op, u32); 6] = [
    (Op::DS_LOAD_B32, 4),
    (Op::DS_LOAD_B64, 8),
    (Op::DS_STORE_B32, 4),
    (Op::DS_STORE_B64, 8),
    (Op::DS_STOREXCHG_RTN_B32, 4),
    (Op::DS_STOREXCHG_RTN_B64, 8),
];

const MAX_OFFSET: u32 = 0xffff;

#[derive(Clone, Copy)]
struct SingleAccess {
    op: Op,
    result: Option<Vgprs>,
    address: Vgprs,
    data: Option<Vgprs>,
    offset: u32,
}

/// LDS operations finish in order, so later counted waits stay right with nothing for `then`.
fn fix(site: &Site, then: Option<Need>) -> Result<Patch, Reason> {
    let ([first, second], mut code) = (halves(site)?, site.sequence());
    match merged(first, second).filter(|_| then == Some(Need::Recount)) {
        Some(whole) => whole.emit(&mut code)?,
        None => split(site, &mut code, [first, second], then)?,
    }
    code.finish()
}

/// Adjacent halves are one wider operation, which needs no alignment.
fn merged(first: SingleAccess, second: SingleAccess) -> Option<SingleAccess> {
    let both = |first: Vgprs| Vgprs { count: 2 * first.count, ..first };
    let (op, size) = match first.op {
        Op::DS_LOAD_B32 => (Op::DS_LOAD_B64, 4),
        Op::DS_LOAD_B64 => (Op::DS_LOAD_B128, 8),
        Op::DS_STORE_B32 => (Op::DS_STORE_B64, 4),
        Op::DS_STORE_B64 => (Op::DS_STORE_B128, 8),
        _ => return None,
    };
    let is_tuple = |data: Vgprs| {
        data.unknown_bank.is_none()
            && data.first.is_multiple_of(2)
            && Some(both(data).halves()[1]) == second.data
    };
    (second.offset == first.offset + size && first.data.is_none_or(is_tuple)).then(|| {
        SingleAccess { op, result: first.result.map(both), data: first.data.map(both), ..first }
    })
}

fn split(
    site: &Site,
    code: &mut Sequence,
    [first, second]: [SingleAccess; 2],
    then: Option<Need>,
) -> Result<(), Reason> {
    let in_order = |code: &mut Sequence, first: SingleAccess, second: SingleAccess| {
        first.emit(code)?;
        // With no interlock, AMD's compiler lets a load read its address before the next one writes it.
        if second.destroys_input_of(&first) && site.may_lack_interlock() {
            code.need(Need::MemorySources);
        }
        second.emit(code)
    };
    if first.data.is_some() && first.offset == second.offset {
        // The second datum is written last, and both halves of an exchange get the old value.
        second.emit(code)?;
        copy_result(code, first.result, second.result);
    } else if !first.destroys_input_of(&second) {
        in_order(code, first, second)?;
    } else if !second.destroys_input_of(&first) {
        in_order(code, second, first)?;
    } else {
        let held = first.result.map(|result| code.borrow_vgprs(result.count)).transpose()?;
        // The vector ALU may not have finished its last use of the spare register.
        if site.may_lack_interlock() {
            code.need(Need::VectorResults);
        }
        in_order(code, SingleAccess { result: held, ..first }, second)?;
        copy_result(code, first.result, held);
    }
    then.into_iter().for_each(|need| code.need(need));
    Ok(())
}

fn halves(site: &Site) -> Result<[SingleAccess; 2], Reason> {
    let index = TWO_ADDRESS_OPS.iter().position(|&op| op == site.inst.op()).unwrap_or_default();
    let (op, element) = SINGLE_OPS[index / 2];
    let unit = if index % 2 == 1 { 64 * element } else { element };
    let (address, results) =
        (site.vgprs(Field::Vaddr)?, site.arg(Field::Vdst).vgprs().map(Vgprs::halves));
    let half = |index: usize, data: Arg, offset: u32| SingleAccess {
        op,
        result: results.map(|results| results[index]),
        address,
        data: data.vgprs(),
        offset: offset * unit,
    };
    Ok([
        half(0, site.arg(Field::Data0), site.inst.modifier(Modifier::Offset0)),
        half(1, site.arg(Field::Data1), site.inst.modifier(Modifier::Offset1)),
    ])
}

impl SingleAccess {
    /// The original reads all its inputs before it writes any result.
    fn destroys_input_of(&self, other: &SingleAccess) -> bool {
        let mut inputs = other.data.into_iter().chain([other.address]);
        self.result.is_some_and(|result| inputs.any(|input| result.may_overlap(input)))
    }

    fn emit(&self, code: &mut Sequence) -> Result<(), Reason> {
        let mut address = self.address;
        if self.offset > MAX_OFFSET {
            address = match (self.result, self.data) {
                (Some(result), None) => {
                    // An older LDS load into this register needed no wait before another one.
                    code.need(Need::Lds);
                    result.at(0)
                }
                _ => match code.spare_vgpr() {
                    Some(spare) => spare,
                    None if self.may_change_address() => {
                        // The original only reads it, so an earlier operation may still be doing so.
                        [Need::Translations, Need::MemorySources]
                            .into_iter()
                            .for_each(|it| code.need(it));
                        self.address
                    }
                    None => code.borrow_vgprs(1)?,
                },
            };
            emit!(
                code,
                V_ADD_NC_U32_E32,
                address,
                (self.offset & !MAX_OFFSET) as i32,
                self.address
            );
        }
        let offset = [(Modifier::Offset, self.offset & MAX_OFFSET)];
        match (self.result, self.data) {
            (Some(result), Some(data)) => {
                code.emit(self.op, &[result, address, data].map(Arg::from), &offset)
            }
            (Some(result), None) => code.emit(self.op, &[result, address].map(Arg::from), &offset),
            (None, data) => {
                code.emit(self.op, &[address, data.ok_or(INVALID_OPERAND)?].map(Arg::from), &offset)
            }
        }
        if self.offset > MAX_OFFSET && address == self.address && self.data.is_some() {
            emit!(code, V_SUBREV_NC_U32_E32, address, (self.offset & !MAX_OFFSET) as i32, address);
        }
        Ok(())
    }

    /// Whether the address can take the excess of the offset for a while.
    fn may_change_address(&self) -> bool {
        self.result.into_iter().chain(self.data).all(|vgprs| !vgprs.may_overlap(self.address))
    }
}

fn copy_result(code: &mut Sequence, to: Option<Vgprs>, from: Option<Vgprs>) {
    let Some((to, from)) = to.zip(from) else { return };
    code.need(Need::Lds);
    (0..to.count).for_each(|index| emit!(code, V_MOV_B32_E32, to.at(index), from.at(index)));
}
