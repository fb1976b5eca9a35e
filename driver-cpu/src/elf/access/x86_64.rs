//! Decodes x86-64 instructions into [`Step`]s.

use iced_x86::{
    DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind,
    Register,
};

use super::step::{Decoder, Exit, Operation, Place, Registers, Run, Step, Steps};
use crate::elf::image::Image;

pub(super) struct X86_64<'a> {
    image: &'a Image,
    factory: InstructionInfoFactory,
}

impl Decoder for X86_64<'_> {
    const GENERAL: Registers = 0xFFFF;
    const STACK_POINTER: usize = 4;
    const DISPATCH_ARGUMENT: usize = 6;
    const RETURN_ADDRESS_SIZE: i64 = 8;

    fn run(&mut self, address: usize) -> Run {
        let code = self.image.code_from(address);
        let mut decoder =
            iced_x86::Decoder::with_ip(64, code, address as u64, DecoderOptions::NONE);
        let (mut instruction, mut steps) = (Instruction::new(), Steps::default());
        let mut lacks = None;
        loop {
            decoder.decode_out(&mut instruction);
            lacks = lacks.or_else(|| super::x86_features::lacked_by(&instruction));
            let start = instruction.ip() as usize;
            let (target, next) =
                (instruction.near_branch_target() as usize, instruction.next_ip() as usize);
            let exit = match instruction.flow_control() {
                _ if instruction.is_invalid() => Exit::Unknown,
                FlowControl::Next => {
                    let step = arithmetic(&instruction).unwrap_or_else(|| self.step(&instruction));
                    steps.push(start, step);
                    continue;
                }
                FlowControl::UnconditionalBranch => Exit::Jump(target),
                FlowControl::ConditionalBranch => Exit::Branch(target, next),
                FlowControl::Call if instruction.is_call_near() => {
                    Exit::Call { callee: target, next }
                }
                FlowControl::IndirectCall => Exit::IndirectCall,
                FlowControl::Return => Exit::Return,
                FlowControl::Exception => Exit::Trap,
                _ if instruction.mnemonic() == Mnemonic::Int3 => Exit::Trap,
                _ => Exit::Unknown,
            };
            return Run { lacks, ..steps.end(start, exit) };
        }
    }
}

impl<'a> X86_64<'a> {
    pub(super) fn new(image: &'a Image) -> Self {
        Self { image, factory: InstructionInfoFactory::new() }
    }

    fn step(&mut self, instruction: &Instruction) -> Step {
        if instruction.mnemonic() == Mnemonic::Vzeroupper {
            return Step::default();
        }
        let info = self.factory.info(instruction);
        let stack_change = instruction.stack_pointer_increment().into();
        let mut step = Step { operation: operation(instruction), stack_change, ..Step::default() };
        let mut addressing = 0;
        for memory in info.used_memory() {
            let place = Place {
                base: bit(memory.base()),
                index: bit(memory.index()),
                displacement: memory.displacement() as i64,
                size: memory.memory_size().size() as i64,
            };
            addressing |= place.base | place.index;
            if is_read(memory.access()) {
                step.load = Some(place);
            }
            if is_write(memory.access()) {
                (step.store, step.is_masked) = (Some(place), memory.access() != OpAccess::Write);
            }
        }
        let operands = (0..instruction.op_count()).filter(|&at| is_read(info.op_access(at)));
        let operands = operands.fold(0, |all, at| all | bit(instruction.op_register(at)));
        let narrow_result = match instruction.op0_kind() {
            OpKind::Register if instruction.op0_register().is_gpr32() => instruction.op0_register(),
            _ => Register::None,
        };
        for used in info.used_registers() {
            let (register, access) = (used.register(), used.access());
            let is_narrow = register.is_gpr() && !register.is_gpr64();
            if is_narrow || (register == Register::RSP && stack_change != 0) {
                continue;
            }
            let is_only_address =
                access == OpAccess::Read && bit(register) & addressing & !operands != 0;
            // What is written only sometimes may keep its old value.
            if (is_read(access) && !is_only_address) || access == OpAccess::CondWrite {
                step.reads |= bit(register);
            }
            match is_write(access) {
                true if bit(register) == bit(narrow_result) => step.clears |= bit(register),
                true => step.writes |= bit(register),
                false => {}
            }
        }
        step
    }
}

/// Most of a kernel is arithmetic on vectors of floats, and no address comes out of that. It is
/// quicker to tell by its name than to ask what it uses.
fn arithmetic(instruction: &Instruction) -> Option<Step> {
    use Mnemonic::*;
    let is_arithmetic = matches!(
        instruction.mnemonic(),
        Vfmadd132ps
            | Vfmadd213ps
            | Vfmadd231ps
            | Vaddps
            | Vsubps
            | Vmulps
            | Vdivps
            | Vbroadcastss
            | Addps
            | Subps
            | Mulps
            | Divps
    );
    // A mask keeps some of the register's old lanes.
    let is_whole = instruction.op_mask() == Register::None;
    (is_arithmetic && is_whole)
        .then(|| Step { clears: bit(instruction.op0_register()), ..Step::default() })
}

fn operation(instruction: &Instruction) -> Operation {
    let is_wide =
        instruction.op0_kind() == OpKind::Register && instruction.op0_register().is_gpr64();
    let immediate = instruction.try_immediate(1).ok().filter(|_| is_wide).map(|it| it as i64);
    match (instruction.mnemonic(), immediate) {
        (Mnemonic::Mov | Mnemonic::Push | Mnemonic::Pop, _) => Operation::Add(0),
        (Mnemonic::Lea, _) if instruction.memory_index() == Register::None => {
            Operation::Add(instruction.memory_displacement64() as i64)
        }
        (Mnemonic::Add, Some(number)) => Operation::Add(number),
        (Mnemonic::Sub, Some(number)) => Operation::Add(number.wrapping_neg()),
        (Mnemonic::Sub, None) if instruction.op1_kind() == OpKind::Register => Operation::Subtract,
        (Mnemonic::And, Some(_)) if instruction.op0_register() == Register::RSP => {
            Operation::AlignStack
        }
        _ => Operation::Other,
    }
}

fn bit(register: Register) -> Registers {
    match register {
        _ if register.is_gpr() => 1 << register.full_register().number(),
        _ if register.is_vector_register() => 1 << (16 + register.number()),
        _ if register.is_k() => 1 << (48 + register.number()),
        _ => 0,
    }
}

fn is_read(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
}

fn is_write(access: OpAccess) -> bool {
    use OpAccess::*;
    matches!(access, Write | CondWrite | ReadWrite | ReadCondWrite)
}
