//! What differs between processors: their ELF number and relocation types.

use object::elf;

pub(super) struct Machine {
    pub(super) format: &'static str,
    pub(super) system_format: &'static str,
    pub(super) number: elf::Machine,
    /// The relocation that stores the load address plus an addend.
    pub(super) relative: elf::RelocationType,
    /// The relocations that store a symbol's address plus an addend.
    pub(super) symbolic: &'static [elf::RelocationType],
}

pub(super) const X86_64: Machine = Machine {
    format: "embedded-elf-x86_64",
    system_format: "system-elf-x86_64",
    number: elf::EM_X86_64,
    relative: elf::R_X86_64_RELATIVE,
    symbolic: &[elf::R_X86_64_64, elf::R_X86_64_GLOB_DAT, elf::R_X86_64_JUMP_SLOT],
};

pub(super) const ARM_64: Machine = Machine {
    format: "embedded-elf-arm_64",
    system_format: "system-elf-arm_64",
    number: elf::EM_AARCH64,
    relative: elf::R_AARCH64_RELATIVE,
    symbolic: &[elf::R_AARCH64_ABS64, elf::R_AARCH64_GLOB_DAT, elf::R_AARCH64_JUMP_SLOT],
};

pub(super) const HOST: Option<&Machine> = if cfg!(target_endian = "big") || usize::BITS != 64 {
    None
} else if cfg!(target_arch = "x86_64") {
    Some(&X86_64)
} else if cfg!(target_arch = "aarch64") {
    Some(&ARM_64)
} else {
    None
};

/// A machine's name, for errors.
pub(super) fn name(number: elf::Machine, is_64_bit: bool) -> String {
    match number {
        elf::EM_X86_64 if is_64_bit => "x86_64".into(),
        elf::EM_X86_64 | elf::EM_386 => "x86_32".into(),
        elf::EM_AARCH64 if is_64_bit => "arm_64".into(),
        elf::EM_AARCH64 | elf::EM_ARM => "arm_32".into(),
        elf::EM_RISCV if is_64_bit => "riscv_64".into(),
        elf::EM_RISCV => "riscv_32".into(),
        _ => format!("ELF machine {}", number.0),
    }
}
