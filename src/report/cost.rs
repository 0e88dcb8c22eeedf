//! What a rewrite costs the code at run time.

use super::KernelGrowth;
use std::sync::Arc;

/// What one kernel, or one function that kernels call, pays for its fixes.
#[derive(Clone, Debug)]
pub struct Cost {
    pub(crate) function: Arc<str>,
    pub(crate) loop_instructions: u32,
    pub(crate) loop_waits: u32,
    pub(crate) jumps: u32,
    pub(crate) registers: Option<KernelGrowth>,
}

impl Cost {
    /// The name of the kernel or function.
    pub fn function(&self) -> &str {
        &self.function
    }

    /// The instructions that were added inside its loops, waits included.
    pub fn loop_instructions(&self) -> u32 {
        self.loop_instructions
    }

    /// How many of those are waits.
    pub fn loop_waits(&self) -> u32 {
        self.loop_waits
    }

    /// The jumps that were added, anywhere in it. A trampoline has two.
    pub fn jumps(&self) -> u32 {
        self.jumps
    }

    /// For a kernel, its registers and occupancy before and after.
    pub fn registers(&self) -> Option<&KernelGrowth> {
        self.registers.as_ref()
    }
}
