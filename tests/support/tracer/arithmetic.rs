//! What the integer instructions compute. `None` is an unknown value, or an unknown instruction.

/// The value of an instruction whose name has lost its `s_` or `v_`. A 32-bit sum keeps its carry
/// in bit 32.
pub fn compute(name: &str, sources: &[Option<u64>], scc: Option<bool>) -> Option<u64> {
    let wide = |index: usize| sources.get(index).copied().flatten();
    let word = |index| wide(index).map(|value| value & 0xffff_ffff);
    let shift = |index| word(index).map(|value| value & 31);
    let signed = |index| word(index).map(|value| i64::from(value as i32));
    Some(match name {
        "mov_b32" | "mov_b64" | "readfirstlane_b32" => wide(0)?,
        "movk_i32" => wide(0)? as i16 as u64,
        "cselect_b32" | "cselect_b64" => wide(if scc? { 0 } else { 1 })?,
        "add_nc_u64" => wide(0)?.wrapping_add(wide(1)?),
        "sub_nc_u64" => wide(0)?.wrapping_sub(wide(1)?),
        "add_nc_u32" | "add_co_u32" | "add_co_i32" => word(0)? + word(1)?,
        "add_co_ci_u32" => word(0)? + word(1)? + u64::from(scc?),
        "sub_nc_u32" | "sub_co_u32" | "sub_co_i32" => word(0)?.wrapping_sub(word(1)?),
        "sub_co_ci_u32" => word(0)?.wrapping_sub(word(1)? + u64::from(scc?)),
        "subrev_nc_u32" => word(1)?.wrapping_sub(word(0)?),
        "add3_u32" => word(0)? + word(1)? + word(2)?,
        "mul_i32" | "mul_lo_u32" => word(0)? * word(1)?,
        "mul_hi_u32" => (word(0)? * word(1)?) >> 32,
        "mad_u32" => word(0)? * word(1)? + word(2)?,
        "abs_i32" => signed(0)?.unsigned_abs(),
        "min_u32" => word(0)?.min(word(1)?),
        "max_u32" => word(0)?.max(word(1)?),
        "max3_u32" => word(0)?.max(word(1)?).max(word(2)?),
        "not_b32" => !wide(0)?,
        "and_b32" | "and_b64" => wide(0)? & wide(1)?,
        "and_not1_b32" => wide(0)? & !wide(1)?,
        "or_b32" | "or_b64" => wide(0)? | wide(1)?,
        "xor_b32" | "xor_b64" => wide(0)? ^ wide(1)?,
        "and_or_b32" => word(0)? & word(1)? | word(2)?,
        "lshl_b32" => word(0)? << shift(1)?,
        "lshl_b64" => wide(0)? << (word(1)? & 63),
        "lshr_b32" => word(0)? >> shift(1)?,
        "ashr_i32" => (signed(0)? >> shift(1)?) as u64,
        "lshlrev_b32" => word(1)? << shift(0)?,
        "lshrrev_b32" => word(1)? >> shift(0)?,
        "ashrrev_i32" => (signed(1)? >> shift(0)?) as u64,
        "lshl_add_u32" => (word(0)? << shift(1)?) + word(2)?,
        "lshl_or_b32" => word(0)? << shift(1)? | word(2)?,
        "sext_i32_i16" => wide(0)? as i16 as u64,
        "pack_ll_b32_b16" => word(0)? & 0xffff | (word(1)? & 0xffff) << 16,
        "pack_lh_b32_b16" => word(0)? & 0xffff | word(1)? & 0xffff_0000,
        "pack_hh_b32_b16" => word(0)? >> 16 | word(1)? & 0xffff_0000,
        "bfm_b32" => ((1 << shift(0)?) - 1) << shift(1)?,
        "bfi_b32" => word(0)? & word(1)? | !word(0)? & word(2)?,
        "bfe_u32" | "bfe_i32" => {
            // The scalar form packs the width beside the offset.
            let width = if sources.len() == 2 { word(1)? >> 16 & 31 } else { shift(2)? };
            let field = word(0)? >> shift(1)? & ((1 << width) - 1);
            let is_negative = name == "bfe_i32" && width > 0 && field >> (width - 1) == 1;
            if is_negative { field | !0 << width } else { field }
        }
        "cvt_f32_u32" => (word(0)? as f32).to_bits().into(),
        _ => return None,
    })
}

/// `name` is like `lt_u32`.
pub fn compare(name: &str, left: u64, right: u64) -> Option<bool> {
    let (relation, kind) = name.split_once('_')?;
    let order = match kind {
        "u32" => (left as u32).cmp(&(right as u32)),
        "i32" => (left as i32).cmp(&(right as i32)),
        "u64" => left.cmp(&right),
        _ => return None,
    };
    Some(match relation {
        "eq" => order.is_eq(),
        "lg" | "ne" => order.is_ne(),
        "lt" => order.is_lt(),
        "le" => order.is_le(),
        "gt" => order.is_gt(),
        "ge" => order.is_ge(),
        _ => return None,
    })
}

/// The f32 bits of an E5M3 byte: five bits of exponent with a bias of 15, and three of mantissa.
pub fn from_e5m3(byte: u8) -> Option<u64> {
    let (exponent, mantissa) = (i32::from(byte >> 3), f32::from(byte & 7));
    let value = match (byte, exponent) {
        (0xff, _) => return None,
        (_, 0) => mantissa * 2f32.powi(-17),
        _ => (8.0 + mantissa) * 2f32.powi(exponent - 18),
    };
    Some(value.to_bits().into())
}
