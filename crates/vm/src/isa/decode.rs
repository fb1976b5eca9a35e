//! Splits bytecode into operations and their operands, as the table says. It checks only that
//! the bytes are there.

use halvik_base::{Result, error};

use super::table::{Field, Op};

const IMPORT_BIT: u32 = 1 << 31;

/// Little-endian 16-bit numbers, at any alignment.
#[derive(Clone, Copy, Default)]
pub(super) struct Numbers<'a>(&'a [[u8; 2]]);

impl<'a> Numbers<'a> {
    pub fn iter(self) -> impl ExactSizeIterator<Item = u16> + 'a {
        self.0.iter().map(|&bytes| u16::from_le_bytes(bytes))
    }

    pub fn pairs(self) -> impl Iterator<Item = [u16; 2]> + 'a {
        self.0.as_chunks::<2>().0.iter().map(|pair| pair.map(u16::from_le_bytes))
    }
}

#[derive(Clone, Copy)]
pub(super) struct RawEdge<'a> {
    /// The offset of a block in the function.
    pub block: u32,
    pub copies: Numbers<'a>,
}

pub(super) enum Operand<'a> {
    Register(u16),
    /// A 32-bit constant, or an index into one of the module's tables.
    Number(u32),
    Wide(u64),
    Text(&'a [u8]),
    List(Numbers<'a>),
    Function(super::Callee),
    Edge(RawEdge<'a>),
    Edges(Vec<RawEdge<'a>>),
}

pub(super) struct Decoder<'a> {
    code: &'a [u8],
    offset: usize,
}

impl<'a> Decoder<'a> {
    pub fn new(code: &'a [u8]) -> Self {
        Self { code, offset: 0 }
    }

    /// Where the next operation starts.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// Whether only the zeros that pad a function are left. No function ends in an operation
    /// that is all zeros.
    pub fn is_done(&self) -> bool {
        let rest = &self.code[self.offset..];
        rest.len() < 8 && rest.iter().all(|&byte| byte == 0)
    }

    /// Decodes one operation, and replaces `operands` with one for each of its fields.
    pub fn next(&mut self, operands: &mut Vec<(Field, Operand<'a>)>) -> Result<Op> {
        let number = match self.array()? {
            [prefix @ (0xE0 | 0xE1)] => u16::from_be_bytes([prefix, self.array::<1>()?[0]]),
            [number] => number.into(),
        };
        let op = Op::from_number(number).ok_or_else(|| {
            error!(
                Unimplemented,
                "opcode {number:#04X} is unknown, so the file is damaged or from a compiler \
                 after 3.14"
            )
        })?;
        operands.clear();
        for &field in op.row().fields {
            operands.push((field, self.operand(field)?));
        }
        Ok(op)
    }

    fn operand(&mut self, field: Field) -> Result<Operand<'a>> {
        use Field::*;
        Ok(match field {
            I32 | I64 | F32 | F64 | Ref | Move => Operand::Register(self.u16()?),
            ConstI32 | ConstF32 | Global32 | Global64 | RefGlobal | Rodata | Type => {
                Operand::Number(self.u32()?)
            }
            ConstI64 | ConstF64 => Operand::Wide(u64::from_le_bytes(self.array()?)),
            Text => {
                let length = self.u16()?;
                Operand::Text(self.bytes(length.into())?)
            }
            Many32 | Many64 | ManyRefs | ManyAny | Counts | Values | Results => {
                Operand::List(self.list(1)?)
            }
            Callee | Import => Operand::Function(match self.u32()? {
                number if number & IMPORT_BIT == 0 => super::Callee::Internal(number as usize),
                number => super::Callee::Import((number & !IMPORT_BIT) as usize),
            }),
            Edge => Operand::Edge(self.edge()?),
            Resume => Operand::Edge(RawEdge { block: self.u32()?, copies: Numbers::default() }),
            Edges => Operand::Edges((0..self.u16()?).map(|_| self.edge()).collect::<Result<_>>()?),
        })
    }

    fn edge(&mut self) -> Result<RawEdge<'a>> {
        Ok(RawEdge { block: self.u32()?, copies: self.list(2)? })
    }

    /// A count at an even offset, then that many entries of `width` numbers.
    fn list(&mut self, width: usize) -> Result<Numbers<'a>> {
        self.bytes(self.offset % 2)?;
        let count = usize::from(self.u16()?);
        Ok(Numbers(self.bytes(count * width * 2)?.as_chunks().0))
    }

    fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_le_bytes)
    }

    fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_le_bytes)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        Ok(self.bytes(N)?.as_chunks().0[0])
    }

    fn bytes(&mut self, length: usize) -> Result<&'a [u8]> {
        let bytes = self.code[self.offset..].get(..length);
        let bytes = bytes
            .ok_or_else(|| error!(InvalidArgument, "the function ends inside an operation"))?;
        self.offset += length;
        Ok(bytes)
    }
}
