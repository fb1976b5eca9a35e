//! Writes a verified module's bytecode as text.

use std::fmt::{self, Display, Formatter};

use super::code::{MOVE_BIT, REF_BIT, REF_INDEX};
use super::decode::{Decoder, Numbers, Operand, RawEdge};
use super::table::Field;
use super::{Callee, Op};
use crate::module::Program;
use crate::signature::Tuple;

/// Writes every function: one operation a line, after its offset. Blocks are named by theirs.
pub(crate) fn disassemble(program: &Program, f: &mut Formatter<'_>) -> fmt::Result {
    writeln!(f, "vm.module @{} version {}", program.name, program.version)?;
    for import in &program.imports {
        let optional = if import.is_optional() { "optional " } else { "" };
        writeln!(f, "vm.import {optional}@{}{}", import.name(), import.signature())?;
    }
    let mut operands = Vec::new();
    for (index, function) in program.functions.iter().enumerate() {
        writeln!(f, "\nvm.func @{}{} {{", program.function_name(index), function.signature)?;
        let mut decoder = Decoder::new(&function.code);
        while !decoder.is_done() {
            let offset = decoder.offset();
            match decoder.next(&mut operands) {
                Ok(Op::Block) => writeln!(f, "^{offset:04X}:")?,
                Ok(op) => {
                    write!(f, " {offset:04X}  ")?;
                    operation(program, op, &operands, f)?;
                }
                // Only a mapped file that has changed since it was verified gets here.
                Err(error) => return writeln!(f, "// {error}"),
            }
        }
        writeln!(f, "}}")?;
    }
    Ok(())
}

fn operation(
    program: &Program,
    op: Op,
    operands: &[(Field, Operand<'_>)],
    f: &mut Formatter<'_>,
) -> fmt::Result {
    let mut inputs = operands;
    if let Some(((field, result), rest)) = operands.split_last()
        && (op.row().has_result || *field == Field::Results)
    {
        inputs = rest;
        if !matches!(result, Operand::List(list) if list.iter().len() == 0) {
            operand(program, *field, result, f)?;
            f.write_str(" = ")?;
        }
    }
    write!(f, "vm.{}", op.row().name)?;
    for (index, (field, input)) in inputs.iter().enumerate() {
        f.write_str(if index == 0 { " " } else { ", " })?;
        operand(program, *field, input, f)?;
    }
    writeln!(f)
}

fn operand(
    program: &Program,
    field: Field,
    operand: &Operand<'_>,
    f: &mut Formatter<'_>,
) -> fmt::Result {
    match (field, operand) {
        (Field::I64 | Field::F64, &Operand::Register(low)) => {
            write!(f, "%i{low}:{}", u32::from(low) + 1)
        }
        (_, &Operand::Register(encoded)) => Register(encoded).fmt(f),
        (Field::ConstF32, &Operand::Number(bits)) => write!(f, "{:?}", f32::from_bits(bits)),
        (Field::Global32 | Field::Global64, Operand::Number(offset)) => {
            write!(f, ".rwdata[{offset}]")
        }
        (Field::RefGlobal, Operand::Number(index)) => write!(f, ".refs[{index}]"),
        (Field::Rodata, &Operand::Number(index)) => {
            write!(f, ".rodata[{index}]")?;
            match program.rodata.get(index as usize) {
                Some(bytes) if is_short_text(bytes) => {
                    write!(f, " {:?}", String::from_utf8_lossy(bytes))
                }
                Some(bytes) => write!(f, " ({} bytes)", bytes.len()),
                None => Ok(()),
            }
        }
        (Field::Type, &Operand::Number(index)) => match program.types.get(index as usize) {
            Some(name) => write!(f, "!{name}"),
            None => write!(f, "!{index}"),
        },
        (_, &Operand::Number(number)) => write!(f, "{}", number as i32),
        (Field::ConstF64, &Operand::Wide(bits)) => write!(f, "{:?}", f64::from_bits(bits)),
        (_, &Operand::Wide(number)) => write!(f, "{}", number as i64),
        (_, Operand::Text(text)) => write!(f, "{:?}", String::from_utf8_lossy(text)),
        (Field::Counts, &Operand::List(counts)) => {
            // A parameter that is no span has the count -1.
            write!(
                f,
                "counts{}",
                Tuple(&counts.iter().map(|count| count as i16).collect::<Vec<_>>())
            )
        }
        (_, &Operand::List(registers)) => list(registers, f),
        (_, &Operand::Function(Callee::Internal(index))) => {
            write!(f, "@{}", program.function_name(index))
        }
        (_, &Operand::Function(Callee::Import(index))) => {
            write!(f, "@{}", program.imports.get(index).map_or("?", |import| import.name()))
        }
        (_, Operand::Edge(edge)) => edge.fmt(f),
        (_, Operand::Edges(edges)) => Tuple(edges).fmt(f),
    }
}

fn is_short_text(bytes: &[u8]) -> bool {
    bytes.len() <= 80 && bytes.iter().all(|byte| (b' '..=b'~').contains(byte))
}

fn list(registers: Numbers<'_>, f: &mut Formatter<'_>) -> fmt::Result {
    Tuple(&registers.iter().map(Register).collect::<Vec<_>>()).fmt(f)
}

/// Writes `%i0`, `%r0`, or `%R0` for a ref that is moved.
struct Register(u16);

impl Display for Register {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            encoded if encoded & REF_BIT == 0 => write!(f, "%i{encoded}"),
            encoded if encoded & MOVE_BIT == 0 => write!(f, "%r{}", encoded & REF_INDEX),
            encoded => write!(f, "%R{}", encoded & REF_INDEX),
        }
    }
}

impl Display for RawEdge<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let copy = |[from, to]: [u16; 2]| format!("{}->{}", Register(from), Register(to));
        let copies: Vec<_> = self.copies.pairs().map(copy).collect();
        write!(f, "^{:04X}", self.block)?;
        if copies.is_empty() { Ok(()) } else { Tuple(&copies).fmt(f) }
    }
}
