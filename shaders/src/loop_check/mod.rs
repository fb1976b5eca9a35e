//! Makes a kernel report that the adapter ended its loops early.
//!
//! Older software adapters of Mesa's give all the loops of an invocation 65,535 iterations between
//! them, after which every loop ends at its first. So one more loop, after the kernel, tells
//! whether any was cut short. It starts from a word in a buffer, so that no compiler can remove it:
//!
//! ```wgsl
//! kernel();
//! var count = report[1];
//! let last = count + STEPS - 1;
//! loop { count += 1; if count > last { break; } }
//! if count != STEPS { report[0] = 1; }
//! ```

mod ir;
mod spirv;

use halvik_base::Result;

use crate::ir::Ir;
use crate::kernel::{Code, Kernel, Prepared};

/// The length of the buffer that takes the report. It must start as zeros, and they are still zeros
/// after a dispatch in which every loop ran to its end.
pub const LOOP_REPORT_BYTES: u64 = 8;

/// More than a compiler peels off a loop.
const STEPS: u32 = 4;

impl Kernel {
    /// Whether its code has a loop.
    pub fn has_loops(&self) -> bool {
        match &self.code {
            Code::Spirv(words) => spirv::has_loop(words),
            Code::Wgsl(ir) => ir.functions().any(|(function, _)| ir::has_loop(&function.body)),
        }
    }
}

impl Prepared<Ir> {
    /// Makes the kernel report a loop that is cut short, in a buffer that is bound after its slots.
    pub fn check_loops(&mut self) -> Result<()> {
        self.code = ir::add(&self.code, self.layout.slots.len() as u32)?;
        Ok(())
    }
}

impl Prepared<Vec<u32>> {
    /// Does for SPIR-V what the method of the same name does for naga's IR.
    pub fn check_loops(&mut self) -> Result<()> {
        self.code = spirv::add(&self.code, self.layout.slots.len() as u32)?;
        Ok(())
    }
}
