//! naga's IR, validated, and the guard around calls into naga.

use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use halvik_status::{Error, Result, error};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};

/// A validated module with one compute entry point.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Ir {
    /// The module.
    pub module: naga::Module,
    /// What the validator found out about it.
    pub info: ModuleInfo,
}

impl Ir {
    pub(crate) fn validate(module: naga::Module) -> Result<Self> {
        let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
        let info = info.map_err(|e| error!(InvalidArgument, "naga refuses it: {}", causes(&e)))?;
        Ok(Self { module, info })
    }
}

/// Reads SPIR-V that has been rewritten for naga.
pub(crate) fn from_spirv(words: &[u32]) -> Result<Ir> {
    let options = naga::front::spv::Options {
        adjust_coordinate_space: false,
        strict_capabilities: false,
        ..Default::default()
    };
    guarded(|| {
        let module = naga::front::spv::Frontend::new(words.iter().copied(), &options).parse();
        Ir::validate(
            module.map_err(|e| error!(Unimplemented, "naga can't read it: {}", causes(&e)))?,
        )
    })
}

/// Runs `work`, which calls a library that may panic on input that it doesn't expect.
pub(crate) fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|payload| Err(Error::from_panic("the shader translator", &*payload)))
}

/// An error and its sources, on one line.
pub(crate) fn causes(mut error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    while let Some(source) = error.source() {
        let _ = write!(text, ": {source}");
        error = source;
    }
    text.replace(char::is_control, " ")
}
