//! The most that a module may ask for. Past one of these, the answer is an error.

/// Bytes in the name of a module, a function, a type or a source file.
pub const NAME_BYTES: usize = 4096;

/// Functions that one module imports, and modules that it depends on.
pub const IMPORTS: usize = 16_384;

/// Calls in progress in one context.
pub const CALL_DEPTH: usize = 16_384;

/// Registers of all the calls in progress in one context.
pub const STACK_REGISTERS: usize = 1 << 22;

/// Bytes in one mutable `vm.buffer`. Constants have no limit.
pub const BUFFER_BYTES: usize = 1 << 31;

/// Elements in one `vm.list`.
pub const LIST_LENGTH: usize = 1 << 24;

/// Bytes of numeric globals in one module.
pub const GLOBAL_BYTES: usize = 1 << 26;

/// Ref globals in one module.
pub const GLOBAL_REFS: usize = 1 << 20;
