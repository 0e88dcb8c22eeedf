//! On A0 a two-address LDS operation silently corrupts data unless it is aligned to its payload.
//! Single operations have no such limit.
//!
//! ```text
//! ds_load_2addr_b32 v[10:11], v10 offset0:3 offset1:9  ->  ds_load_b32 v11, v10 offset:36
//!                                                          ds_load_b32 v10, v10 offset:12
//!                                                          s_wait_dscnt 0x0
//! ```

use super::{Rule, Trigger};
use crate::inst::{Field, Modifier, Op};
use crate::patch::{Arg, INVALID_OPERAND, Patch, Reason, Sequence, Site, Vgprs, emit};

pub static RULE: Rule = Rule {
    id: "ds-2addr-split",
    summary: "splits two-address LDS operations into two single ones",
    trigger: Trigger::Ops(&TWO_ADDRESS_OPS),
    modes: &[
        ("drain", |site| split(site, true).into()),
        ("no-drain", |site| split(site, false).into()),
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
struct Half {
    op: Op,
    result: Option<Vgprs>,
    address: Vgprs,
    data: Option<Vgprs>,
    offset: u32,
}

fn split(site: &Site, drains: bool) -> Result<Patch, Reason> {
    let [first, second] = halves(site)?;
    let mut code = site.sequence();
    if first.data.is_some() && first.offset == second.offset {
        // The second datum is written last, and both halves of an exchange get the old value.
        second.emit(&mut code)?;
        copy_result(&mut code, first.result, second.result);
    } else if !first.destroys_input_of(&second) {
        [first, second].iter().try_for_each(|half| half.emit(&mut code))?;
    } else if !second.destroys_input_of(&first) {
        [second, first].iter().try_for_each(|half| half.emit(&mut code))?;
    } else {
        let held = first.result.map(|result| code.borrow_vgprs(result.count)).transpose()?;
        [Half { result: held, ..first }, second]
            .iter()
            .try_for_each(|half| half.emit(&mut code))?;
        copy_result(&mut code, first.result, held);
    }
    // LDS operations finish in order, so later counted waits stay right even without this one.
    // That has not been tried on silicon.
    if drains {
        code.wait(Op::S_WAIT_DSCNT, 0);
    }
    code.finish()
}

fn halves(site: &Site) -> Result<[Half; 2], Reason> {
    let index = TWO_ADDRESS_OPS.iter().position(|&op| op == site.inst.op()).unwrap_or_default();
    let (op, element) = SINGLE_OPS[index / 2];
    let unit = if index % 2 == 1 { 64 * element } else { element };
    let (address, results) =
        (site.vgprs(Field::Vaddr)?, site.arg(Field::Vdst).vgprs().map(Vgprs::halves));
    Ok([(0, Field::Data0, Modifier::Offset0), (1, Field::Data1, Modifier::Offset1)].map(
        |(half, data, offset)| Half {
            op,
            result: results.map(|results| results[half]),
            address,
            data: site.arg(data).vgprs(),
            offset: site.inst.modifier(offset) * unit,
        },
    ))
}

impl Half {
    /// The original reads all its inputs before it writes any result.
    fn destroys_input_of(&self, other: &Half) -> bool {
        let mut inputs = other.data.into_iter().chain([other.address]);
        self.result.is_some_and(|result| inputs.any(|input| result.may_overlap(input)))
    }

    fn emit(&self, code: &mut Sequence) -> Result<(), Reason> {
        let mut address = self.address;
        if self.offset > MAX_OFFSET {
            address = match (self.result, self.data) {
                (Some(result), None) => {
                    // An older LDS load into this register needed no wait before another one.
                    code.wait(Op::S_WAIT_DSCNT, 0);
                    result.at(0)
                }
                _ => code.borrow_vgprs(1)?,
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
        Ok(())
    }
}

fn copy_result(code: &mut Sequence, to: Option<Vgprs>, from: Option<Vgprs>) {
    let Some((to, from)) = to.zip(from) else { return };
    code.wait(Op::S_WAIT_DSCNT, 0);
    (0..to.count).for_each(|index| emit!(code, V_MOV_B32_E32, to.at(index), from.at(index)));
}
