//! One wave of gfx1250, for the instructions that rules match and emit. Each is written from its
//! definition; anything else stops the model.

mod alu;
mod dpp;
mod e5m3;
mod errata;
pub mod floats;
mod matrix;
mod memory;
mod opaque;
mod scalar;
mod scaled;
mod vector;
mod wave;

pub use alu::{operands as scalar_operands, result as scalar_result};
pub use e5m3::boundary_values;
pub use errata::Chip;
pub use matrix::MatrixShape;
pub use memory::{LDS_SIZE, LdsAccess, MULTICAST_MASK, without_multicast};
pub use wave::{LANES, Lanes, Wave, in_lane, mix};

use crate::address::Address;
use crate::inst::{Class, Family, Inst};

/// Why an instruction gave no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoResult {
    /// The chip cannot run it.
    Fault(&'static str),
    Unmodelled,
}

type Result<T = ()> = std::result::Result<T, NoResult>;

impl Wave {
    pub fn execute(&mut self, at: Address, inst: &Inst) -> Result {
        if let Some(fault) = self.chip.certain_fault(inst) {
            return Err(NoResult::Fault(fault));
        }
        let result = match inst.info().class {
            _ if self.opaque == Some(inst.op()) => self.opaque_alu(inst),
            Class::Salu => self.scalar(at, inst),
            Class::Valu if scaled::is_scaled_conversion(inst) => self.scaled_conversion(inst),
            Class::Vmem if inst.info().family == Family::Vscratch => self.scratch_operation(inst),
            Class::Valu => self.vector(inst),
            Class::Wmma => self.matrix(inst),
            Class::Lds => self.lds_operation(inst),
            Class::Vmem => self.global_load(inst),
            Class::Tensor => self.tensor_load(inst),
            _ => Err(NoResult::Unmodelled),
        };
        self.follows_mode_write = super::banks::written_mode_bits(inst).is_some();
        result
    }
}
