//! Checks a function's every register, branch and index, and builds the [`Body`] that is run.

use std::ops::Range;

use halvik_base::{Result, bail, ensure, error};

use super::code::{REF_BIT, REF_INDEX};
use super::decode::{Decoder, Numbers, Operand, RawEdge};
use super::table::Field;
use super::{Body, CallSite, Callee, Edge, FrameSize, Instruction, Op, Slot, SlotKind};
use crate::module::{Definition, Program};
use crate::{Parameter, Signature, ValueType};

/// Verifies one function of `program`.
pub(crate) fn verify(program: &Program, function: &Definition) -> Result<Body> {
    // IREE allows a function to use registers up to the next power of two, so modules may.
    let allowed = FrameSize {
        words: function.declared.words.next_power_of_two(),
        refs: function.declared.refs.next_power_of_two(),
    };
    let mut verifier =
        Verifier { program, function, allowed, body: Body::default(), blocks: Vec::new() };
    verifier.parameters()?;

    let mut decoder = Decoder::new(&function.code);
    let mut operands = Vec::new();
    let mut in_block = false;
    while !decoder.is_done() {
        let offset = decoder.offset();
        let step = decoder.next(&mut operands).and_then(|op| {
            if op == Op::Block {
                ensure!(
                    !in_block,
                    InvalidArgument,
                    "a block starts before the one above has ended"
                );
                verifier.blocks.push((offset, verifier.body.instructions.len()));
            } else {
                let name = op.row().name;
                ensure!(in_block, InvalidArgument, "vm.{name} is outside any block");
                let instruction = verifier.instruction(op, &operands);
                let instruction =
                    instruction.map_err(|error| error.context(format_args!("vm.{name}")))?;
                verifier.body.instructions.push(instruction);
                verifier.body.offsets.push(offset as u32);
            }
            in_block = !op.ends_block();
            Ok(())
        });
        step.map_err(|error| error.context(format_args!("offset {offset:#X}")))?;
    }
    ensure!(!verifier.blocks.is_empty(), InvalidArgument, "the function is empty");
    ensure!(!in_block, InvalidArgument, "the last block has no branch or return at its end");
    verifier.resolve_edges()?;
    super::edges::mend(&mut verifier.body)?;
    Ok(verifier.body)
}

struct Verifier<'a> {
    program: &'a Program,
    function: &'a Definition,
    allowed: FrameSize,
    body: Body,
    /// Each block's offset in the bytecode, and its first instruction.
    blocks: Vec<(usize, usize)>,
}

impl Verifier<'_> {
    fn parameters(&mut self) -> Result<()> {
        for parameter in self.function.signature.parameters() {
            let Parameter::Value(value_type) = *parameter else {
                bail!(InvalidArgument, "only a native function can be variadic");
            };
            let slot = self.body.frame.place(value_type)?;
            self.body.parameters.push(slot);
        }
        let FrameSize { words, refs } = self.body.frame;
        ensure!(
            words <= self.allowed.words && refs <= self.allowed.refs,
            InvalidArgument,
            "the function has too few registers for its arguments"
        );
        Ok(())
    }

    fn instruction(&mut self, op: Op, operands: &[(Field, Operand<'_>)]) -> Result<Instruction> {
        let mut parts = [0; 7];
        let mut used = 0;
        let mut put = |value: u64, width: usize| {
            for part in 0..width {
                parts[used] = (value >> (16 * part)) as u16;
                used += 1;
            }
        };
        if let Some((Field::Results, _)) = operands.last() {
            put(self.call(operands)? as u64, 2);
            return Ok(Instruction { op, parts });
        }
        for &(field, ref operand) in operands {
            let (value, width) = match *operand {
                Operand::Register(encoded) => {
                    let slot = self.register(field, encoded)?;
                    ensure!(
                        field != Field::Ref || !slot.moves,
                        InvalidArgument,
                        "it cannot move %r{}",
                        slot.index
                    );
                    (encoded.into(), 1)
                }
                Operand::Number(number) => {
                    self.check_index(field, number)?;
                    (number.into(), if field == Field::Type { 1 } else { 2 })
                }
                Operand::Wide(number) => (number, 4),
                Operand::Text(text) => (append(&mut self.body.texts, text.into()) as u64, 2),
                Operand::List(registers) => {
                    let run = if field == Field::Values {
                        self.results(&self.function.signature, registers)?
                    } else {
                        self.slots(registers.iter().map(|encoded| (field, encoded)))?
                    };
                    (append(&mut self.body.runs, run) as u64, 2)
                }
                Operand::Function(callee) => {
                    let (Callee::Import(index) | Callee::Internal(index)) = callee;
                    signature_of(self.program, field, callee)?;
                    (index as u64, 2)
                }
                Operand::Edge(edge) => (self.edge(edge)? as u64, 2),
                Operand::Edges(ref edges) => {
                    let first = self.body.edges.len();
                    edges.iter().try_for_each(|&edge| self.edge(edge).map(drop))?;
                    (append(&mut self.body.runs, first..first + edges.len()) as u64, 2)
                }
            };
            put(value, width);
        }
        Ok(Instruction { op, parts })
    }

    /// Checks that a register exists and is in the bank that `field` needs.
    fn register(&mut self, field: Field, encoded: u16) -> Result<Slot> {
        let is_ref = encoded & REF_BIT != 0;
        let kind = match field {
            Field::I32 | Field::Many32 => SlotKind::I32,
            Field::I64 | Field::Many64 => SlotKind::I64,
            Field::F32 => SlotKind::F32,
            Field::F64 => SlotKind::F64,
            Field::ManyAny if !is_ref => SlotKind::I32,
            _ => SlotKind::Ref,
        };
        let slot = if kind == SlotKind::Ref {
            ensure!(is_ref, InvalidArgument, "expected a ref register, found %i{encoded}");
            Slot::reference(encoded)
        } else {
            ensure!(
                !is_ref,
                InvalidArgument,
                "expected a numeric register, found %r{}",
                encoded & REF_INDEX
            );
            Slot { kind, moves: false, index: encoded }
        };
        self.body.frame.include(slot);
        let (frame, declared) = (self.body.frame, self.function.declared);
        let (bank, count) = if is_ref { ('r', declared.refs) } else { ('i', declared.words) };
        ensure!(
            frame.words <= self.allowed.words && frame.refs <= self.allowed.refs,
            OutOfRange,
            "register %{bank}{} is outside the function's {count}",
            slot.index
        );
        Ok(slot)
    }

    fn slots(&mut self, registers: impl Iterator<Item = (Field, u16)>) -> Result<Range<usize>> {
        let start = self.body.slots.len();
        for (field, encoded) in registers {
            let slot = self.register(field, encoded)?;
            self.body.slots.push(slot);
        }
        Ok(start..self.body.slots.len())
    }

    fn check_index(&self, field: Field, index: u32) -> Result<()> {
        let program = self.program;
        let (what, width, count) = match field {
            Field::Global32 => ("global byte", 4, program.global_bytes),
            Field::Global64 => ("global byte", 8, program.global_bytes),
            Field::RefGlobal => ("ref global", 1, program.global_refs),
            Field::Rodata => ("constant", 1, program.rodata.len()),
            Field::Type => ("type", 1, program.types.len().min(1 << 16)),
            _ => return Ok(()),
        };
        let last = u64::from(index) + width - 1;
        ensure!(last < count as u64, OutOfRange, "{what} {last} is outside the module's {count}");
        Ok(())
    }

    /// Adds an edge whose target is, until `resolve_edges`, an offset in the bytecode.
    fn edge(&mut self, edge: RawEdge<'_>) -> Result<usize> {
        let words = self.body.frame.words;
        let copies = self.slots(edge.copies.pairs().flat_map(|[source, destination]| {
            let field = if source & REF_BIT == 0 { Field::I32 } else { Field::Move };
            [(field, source), (field, destination)]
        }))?;
        // `edges::mend` counts these.
        self.body.frame.words = words;
        Ok(append(&mut self.body.edges, Edge { target: edge.block as usize, copies }))
    }

    fn resolve_edges(&mut self) -> Result<()> {
        for Edge { target, .. } in &mut self.body.edges {
            let block =
                self.blocks.binary_search_by_key(target, |&(offset, _)| offset).map_err(|_| {
                    error!(
                        InvalidArgument,
                        "a branch goes to offset {target:#X}, where no block starts"
                    )
                })?;
            *target = self.blocks[block].1;
        }
        Ok(())
    }

    fn call(&mut self, operands: &[(Field, Operand<'_>)]) -> Result<usize> {
        let mut site = CallSite {
            callee: Callee::Internal(0),
            arguments: 0..0,
            results: 0..0,
            moved: 0..0,
            resume: None,
        };
        let mut signature = &self.function.signature;
        let mut counts = None;
        // Every kind of call names its callee first, and has its counts before its arguments.
        for &(field, ref operand) in operands {
            match (field, operand) {
                (_, &Operand::Function(callee)) => {
                    site.callee = callee;
                    signature = signature_of(self.program, field, callee)?;
                }
                (Field::Counts, &Operand::List(list)) => counts = Some(list),
                (Field::Values, &Operand::List(list)) => {
                    site.arguments = self.arguments(signature, counts, list)?
                }
                (_, &Operand::List(list)) => site.results = self.results(signature, list)?,
                (_, &Operand::Edge(edge)) => site.resume = Some(self.edge(edge)?),
                _ => {}
            }
        }
        let slots = &mut self.body.slots;
        let start = slots.len();
        for index in site.arguments.clone() {
            if slots[index].moves {
                slots.push(slots[index]);
            }
        }
        site.moved = start..slots.len();
        Ok(append(&mut self.body.calls, site))
    }

    fn arguments(
        &mut self,
        signature: &Signature,
        counts: Option<Numbers<'_>>,
        list: Numbers<'_>,
    ) -> Result<Range<usize>> {
        let mismatch = || {
            error!(
                InvalidArgument,
                "{} arguments don't fit the type {signature}",
                list.iter().len()
            )
        };
        let start = self.body.slots.len();
        let mut registers = list.iter();
        let mut counts = counts.unwrap_or_default().iter();
        for parameter in signature.parameters() {
            let (group, count) = match (parameter, counts.next()) {
                (Parameter::Value(value_type), _) => (std::slice::from_ref(value_type), 1),
                (Parameter::Span(group), Some(count)) => {
                    self.body.slots.push(Slot {
                        kind: SlotKind::Count,
                        moves: false,
                        index: count,
                    });
                    (&group[..], count)
                }
                (Parameter::Span(_), None) => {
                    bail!(InvalidArgument, "no length is given for a span of {signature}")
                }
            };
            for &value_type in (0..count).flat_map(|_| group) {
                let slot =
                    self.register(field_for(value_type), registers.next().ok_or_else(mismatch)?)?;
                self.body.slots.push(slot);
            }
        }
        if registers.len() == 0 { Ok(start..self.body.slots.len()) } else { Err(mismatch()) }
    }

    fn results(&mut self, signature: &Signature, list: Numbers<'_>) -> Result<Range<usize>> {
        let (types, count) = (signature.results(), list.iter().len());
        ensure!(
            count == types.len(),
            InvalidArgument,
            "{count} results don't fit the type {signature}"
        );
        self.slots(types.iter().map(|&value_type| field_for(value_type)).zip(list.iter()))
    }
}

fn signature_of(program: &Program, field: Field, callee: Callee) -> Result<&Signature> {
    let (what, index, count, signature) = match callee {
        Callee::Import(index) => (
            "import",
            index,
            program.imports.len(),
            program.imports.get(index).map(|import| import.signature()),
        ),
        Callee::Internal(index) => {
            ensure!(
                field != Field::Import,
                InvalidArgument,
                "expected an import, found function {index}"
            );
            let functions = &program.functions;
            (
                "function",
                index,
                functions.len(),
                functions.get(index).map(|function| &function.signature),
            )
        }
    };
    signature.ok_or_else(|| error!(OutOfRange, "{what} {index} is outside the module's {count}"))
}

fn field_for(value_type: ValueType) -> Field {
    match value_type {
        ValueType::I32 => Field::I32,
        ValueType::I64 => Field::I64,
        ValueType::F32 => Field::F32,
        ValueType::F64 => Field::F64,
        ValueType::Ref => Field::Move,
    }
}

/// Pushes `item` and returns its index.
fn append<T>(items: &mut Vec<T>, item: T) -> usize {
    items.push(item);
    items.len() - 1
}
