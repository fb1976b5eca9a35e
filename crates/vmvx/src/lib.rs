//! The module `vmvx`: the microkernels that bytecode kernels import, when they are compiled with
//! `--iree-vmvx-enable-microkernels`.
//!
//! **This crate is internal to Halvik.**
//!
//! Each takes strided matrices in `vm.buffer`s, of which the last is the only one that it writes. A
//! matrix is checked against its buffer before any of it is touched.

#![deny(unsafe_code)]

mod elementwise;
mod matrix;
mod mmt4d;
mod pack;

use std::sync::LazyLock;

use halvik_base::Result;
use halvik_vm::{NativeModule, NativeModuleBuilder};

/// The name that programs import it by.
pub const NAME: &str = "vmvx";

/// The format of an executable whose kernels are bytecode.
pub const FORMAT: &str = "vmvx-bytecode-fb";

type Builder = NativeModuleBuilder<()>;

/// The module, which has no state.
pub fn module() -> Result<&'static NativeModule<()>> {
    static MODULE: LazyLock<Result<NativeModule<()>>> = LazyLock::new(|| {
        let parts = [elementwise::add, mmt4d::add, pack::add];
        parts.iter().fold(NativeModule::builder(NAME, 0), |module, add| add(module)).build()
    });
    MODULE.as_ref().map_err(Clone::clone)
}
