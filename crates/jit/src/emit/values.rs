//! How values sit in registers, and the moves between scalars, vectors and masks.

use cranelift_codegen::ir::types::{F32, F64, I8X16, I32, I32X4, I64};
use cranelift_codegen::ir::{
    self as cl, Endianness, InstBuilder, InstructionData, MemFlagsData, Opcode, Type,
};

use super::{Emitter, Parts, ROW, VALID};
use crate::ir::{Def, Input, Ty, Value};
use crate::shape::Shape;

pub fn scalar_type(ty: Ty) -> Type {
    match ty {
        Ty::I32 => I32,
        Ty::I64 => I64,
        Ty::F32 => F32,
        Ty::F64 => F64,
    }
}

pub fn four(ty: Type) -> Type {
    ty.by(4).expect("four 32-bit lanes make a vector")
}

impl Emitter<'_> {
    pub(super) fn int(&mut self, number: u32) -> cl::Value {
        self.f.ins().iconst(I32, i64::from(number))
    }

    fn scalar_constant(&mut self, ty: Type, bits: u64) -> cl::Value {
        match ty {
            F32 => self.f.ins().f32const(f32::from_bits(bits as u32)),
            F64 => self.f.ins().f64const(f64::from_bits(bits)),
            _ => self.f.ins().iconst(ty, bits as i64),
        }
    }

    pub(super) fn vector_constant(&mut self, ty: Type, words: [u32; 4]) -> cl::Value {
        let bytes = words.map(u32::to_le_bytes);
        let constant = self.f.func.dfg.constants.insert(bytes.as_flattened().into());
        self.f.ins().vconst(ty, constant)
    }

    pub(super) fn zero(&mut self, ty: Type) -> cl::Value {
        if ty.is_vector() { self.vector_constant(ty, [0; 4]) } else { self.scalar_constant(ty, 0) }
    }

    pub(super) fn type_of(&self, value: cl::Value) -> Type {
        self.f.func.dfg.value_type(value)
    }

    pub(super) fn cast(&mut self, ty: Type, value: cl::Value) -> cl::Value {
        if self.type_of(value) == ty {
            return value;
        }
        self.f.ins().bitcast(ty, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    pub(super) fn quad_count(&self) -> usize {
        self.program.lanes / 4
    }

    /// Whether a value is held in vectors. One of 64 bits never is.
    pub(super) fn is_vector(&self, value: Value) -> bool {
        *self.analysis.shape(value) == Shape::Varying && self.program.ty(value).bytes() == 4
    }

    /// The type and the number of a value's parts.
    pub(super) fn form(&self, value: Value) -> (Type, usize) {
        let ty = scalar_type(self.program.ty(value));
        if self.is_vector(value) {
            (four(ty), self.quad_count())
        } else {
            (ty, self.analysis.shape(value).leaders(self.program.lanes).len())
        }
    }

    pub(super) fn define(&mut self, value: Value, parts: Parts) {
        if self.analysis.kept[value.index()] {
            let size = self.type_of(parts[0]).bytes();
            let home = self.reserve(size * parts.len() as u32);
            for (part, position) in parts.iter().zip(0..) {
                self.f.ins().store(VALID, *part, self.frame, home + position * size as i32);
            }
            self.homes[value.index()] = Some((self.phase, home));
        }
        self.parts[value.index()] = parts;
    }

    pub(super) fn part(&mut self, value: Value, index: usize) -> cl::Value {
        match (self.program.def(value), self.homes[value.index()]) {
            (Def::Const(bits), _) => {
                self.scalar_constant(scalar_type(self.program.ty(value)), *bits)
            }
            (Def::Input(Input::Lane), _) => self.int(0),
            (Def::Input(Input::Gang), _) => self.gang,
            (Def::Input(Input::WorkgroupId(axis)), _) => self.workgroup[usize::from(*axis)],
            (Def::Input(Input::WorkgroupCount(axis)), _) => self.workgroup_count(*axis),
            (Def::Input(Input::Length(region)), _) => {
                let length = self.length(*region);
                self.f.ins().ireduce(I32, length)
            }
            (_, Some((phase, home))) if phase != self.phase => {
                let ty = self.type_of(self.parts[value.index()][index]);
                self.f.ins().load(ty, VALID, self.frame, home + index as i32 * ty.bytes() as i32)
            }
            _ => self.parts[value.index()][index],
        }
    }

    /// A value in one lane.
    pub(super) fn lane(&mut self, value: Value, lane: usize) -> cl::Value {
        if self.is_vector(value) {
            let quad = self.part(value, lane / 4);
            return self.f.ins().extractlane(quad, (lane % 4) as u8);
        }
        let shape = self.analysis.shape(value);
        let leader = self.part(value, shape.class(lane));
        match shape.offset(lane) {
            0 => leader,
            offset => self.f.ins().iadd_imm_u(leader, i64::from(offset)),
        }
    }

    /// A 32-bit value as vectors.
    pub(super) fn quads(&mut self, value: Value) -> Parts {
        let count = self.quad_count();
        if self.is_vector(value) {
            return (0..count).map(|index| self.part(value, index)).collect();
        }
        if let Some(bits) = self.program.constant(value) {
            let ty = four(scalar_type(self.program.ty(value)));
            return Parts::from_elem(self.vector_constant(ty, [bits as u32; 4]), count);
        }
        let shape = self.analysis.shape(value);
        let leaders: Parts = (0..self.form(value).1).map(|class| self.part(value, class)).collect();
        let scalars: Vec<_> =
            (0..self.program.lanes).map(|lane| leaders[shape.class(lane)]).collect();
        let mut quads = self.assemble(&scalars);
        for (index, quad) in quads.iter_mut().enumerate() {
            let offsets = [0, 1, 2, 3].map(|lane| shape.offset(4 * index + lane));
            if offsets != [0; 4] {
                let offsets = self.vector_constant(I32X4, offsets);
                *quad = self.f.ins().iadd(*quad, offsets);
            }
        }
        quads
    }

    /// Makes vectors of a scalar for each lane.
    pub(super) fn assemble(&mut self, scalars: &[cl::Value]) -> Parts {
        let ty = four(self.type_of(scalars[0]));
        let mut quads = Parts::new();
        for (index, lanes) in scalars.chunks(4).enumerate() {
            if let Some(same) = scalars.chunks(4).take(index).position(|earlier| earlier == lanes) {
                quads.push(quads[same]);
                continue;
            }
            let repeats = lanes[1..].contains(&lanes[0]);
            let ins = self.f.ins();
            let mut quad =
                if repeats { ins.splat(ty, lanes[0]) } else { ins.scalar_to_vector(ty, lanes[0]) };
            for (scalar, lane) in lanes.iter().zip(0..).filter(|(scalar, _)| **scalar != lanes[0]) {
                quad = self.f.ins().insertlane(quad, *scalar, lane);
            }
            quads.push(quad);
        }
        quads
    }

    /// The parts of `like`, given what makes its scalar in a lane.
    pub(super) fn by_lane(
        &mut self,
        like: Value,
        mut scalar: impl FnMut(&mut Self, usize) -> cl::Value,
    ) -> Parts {
        let leaders = self.analysis.shape(like).leaders(self.program.lanes);
        let scalars: Parts = leaders.into_iter().map(|lane| scalar(self, lane)).collect();
        if self.is_vector(like) { self.assemble(&scalars) } else { scalars }
    }

    /// A value in the form of `like`, whose shape says no more than its own.
    pub(super) fn formed(&mut self, value: Value, like: Value) -> Parts {
        if self.is_vector(like) {
            self.quads(value)
        } else {
            self.by_lane(like, |this, lane| this.lane(value, lane))
        }
    }

    /// The operand of `value`, if `opcode` makes it.
    pub(super) fn made_by(&self, opcode: Opcode, value: cl::Value) -> Option<cl::Value> {
        let dfg = &self.f.func.dfg;
        match dfg.insts[dfg.value_def(value).inst()?] {
            InstructionData::Unary { opcode: found, arg } if found == opcode => Some(arg),
            _ => None,
        }
    }

    pub(super) fn integer_constant(&self, value: cl::Value) -> Option<i64> {
        let dfg = &self.f.func.dfg;
        match dfg.insts[dfg.value_def(value).inst()?] {
            InstructionData::UnaryImm { opcode: Opcode::Iconst, imm } => Some(imm.bits()),
            _ => None,
        }
    }

    /// An `I32` as an `I64`.
    pub(super) fn widen(&mut self, value: cl::Value, is_signed: bool) -> cl::Value {
        match self.integer_constant(value) {
            Some(bits) if is_signed => self.f.ins().iconst(I64, i64::from(bits as i32)),
            Some(bits) => self.f.ins().iconst(I64, i64::from(bits as u32)),
            None if is_signed => self.f.ins().sextend(I64, value),
            None => self.f.ins().uextend(I64, value),
        }
    }

    /// What to branch on for a boolean scalar, and whether to swap the outcomes.
    pub(super) fn flag(&self, boolean: cl::Value) -> (cl::Value, bool) {
        let opposite = self.made_by(Opcode::Bnot, boolean);
        let boolean = opposite.unwrap_or(boolean);
        (self.made_by(Opcode::Bmask, boolean).unwrap_or(boolean), opposite.is_some())
    }

    pub(super) fn blend(
        &mut self,
        condition: cl::Value,
        yes: cl::Value,
        no: cl::Value,
    ) -> cl::Value {
        let ty = self.type_of(yes);
        let (yes, no) = (self.cast(I32X4, yes), self.cast(I32X4, no));
        let blended = if cfg!(target_arch = "x86_64") {
            self.f.ins().blendv(condition, yes, no)
        } else {
            self.f.ins().bitselect(condition, yes, no)
        };
        self.cast(ty, blended)
    }

    /// Picks 32-bit lanes: 0 to 3 are those of `a`, and 4 to 7 those of `b`.
    pub(super) fn pick(&mut self, a: cl::Value, b: cl::Value, lanes: [u8; 4]) -> cl::Value {
        let ty = self.type_of(a);
        let bytes = lanes.map(|lane| [0, 1, 2, 3].map(|byte| 4 * lane + byte));
        let bytes = self.f.func.dfg.immediates.push(bytes.as_flattened().into());
        let (a, b) = (self.cast(I8X16, a), self.cast(I8X16, b));
        let picked = self.f.ins().shuffle(a, b, bytes);
        self.cast(ty, picked)
    }

    /// The address of a row of the stack buffer.
    pub(super) fn row(&mut self, row: i32) -> cl::Value {
        self.f.ins().stack_addr(I64, self.buffer, row * ROW)
    }

    /// The address of a lane, an `I64`, in a row that holds values of type `ty`.
    pub(super) fn cell(&mut self, row: i32, ty: Type, lane: cl::Value) -> cl::Value {
        let (row, offset) =
            (self.row(row), self.f.ins().ishl_imm_u(lane, i64::from(ty.bytes().ilog2())));
        self.f.ins().iadd(row, offset)
    }

    pub(super) fn read_cell(&mut self, row: i32, ty: Type, lane: cl::Value) -> cl::Value {
        let cell = self.cell(row, ty, lane);
        self.f.ins().load(ty, VALID, cell, 0)
    }

    /// Writes every lane of a value to a row.
    pub(super) fn write_row(&mut self, row: i32, value: Value) {
        let lanes = self.program.lanes;
        let parts = if self.program.ty(value).bytes() == 4 && lanes >= 4 {
            self.quads(value)
        } else {
            (0..lanes).map(|lane| self.lane(value, lane)).collect()
        };
        let row = self.row(row);
        for (part, index) in parts.into_iter().zip(0..) {
            let size = self.type_of(part).bytes() as i32;
            self.f.ins().store(VALID, part, row, index * size);
        }
    }

    /// Reads a row as the parts of `like`, in which every lane is its own class.
    pub(super) fn read_row(&mut self, row: i32, like: Value) -> Parts {
        let ((ty, count), row) = (self.form(like), self.row(row));
        (0..count as i32)
            .map(|at| self.f.ins().load(ty, VALID, row, at * ty.bytes() as i32))
            .collect()
    }

    /// Runs `body` with the number, an `I64`, of each lane in `mask`, which isn't zero.
    pub(super) fn for_each_lane(
        &mut self,
        mask: cl::Value,
        is_cold: bool,
        body: impl FnOnce(&mut Self, cl::Value),
    ) {
        let [again, done] = [(); 2].map(|()| self.f.create_block());
        if is_cold {
            [again, done].into_iter().for_each(|block| self.f.set_cold_block(block));
        }
        self.f.ins().jump(again, &[mask.into()]);
        let left = self.f.append_block_param(again, I32);
        self.f.switch_to_block(again);
        let lane = self.f.ins().ctz(left);
        let lane = self.f.ins().uextend(I64, lane);
        body(self, lane);
        let less = self.f.ins().iadd_imm_s(left, -1);
        let left = self.f.ins().band(left, less);
        self.f.ins().brif(left, again, &[left.into()], done, &[]);
        self.f.switch_to_block(done);
    }
}
