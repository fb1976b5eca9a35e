//! Loads and stores. Every address that a kernel touches is made here, behind a bounds check.
//!
//! One check covers a class of lanes, or the whole gang, and lets adjacent lanes move as a vector.
//! When it fails, a small loop takes the lanes one by one.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F32, F32X4, I32, I32X4, I64, I64X2};
use cranelift_codegen::ir::{self as cl, BlockArg, InstBuilder, MemFlagsData, Type};

use super::values::{four, scalar_type};
use super::{Emitter, FIXED, OFFSET_ROW, Parts, VALID, WASTE_ROW};
use crate::code::{Arguments, Binding};
use crate::ir::{Access, Region, Value};
use crate::shape::Shape;

/// The widest spread of a class's offsets that one check covers.
const MAX_SPREAD: u32 = 1 << 29;

/// A register, and a constant that is added to it.
type Address = (cl::Value, i32);

/// Whether each address is `width` bytes after the one before.
fn adjacent(addresses: &[Address], width: u32) -> bool {
    addresses.windows(2).all(|pair| pair[1] == (pair[0].0, pair[0].1 + width as i32))
}

impl Emitter<'_> {
    /// A field of the [`Binding`] that describes a region of the dispatch.
    fn binding_field(&mut self, region: Region, field: usize) -> cl::Value {
        let (table, position) = match region {
            Region::Binding { slot, .. } => {
                let offset = offset_of!(Arguments, bindings) as i32;
                (
                    self.f.ins().load(I64, FIXED, self.arguments, offset),
                    slot as usize * size_of::<Binding>(),
                )
            }
            _ => (self.arguments, offset_of!(Arguments, constants)),
        };
        self.f.ins().load(I64, FIXED, table, (position + field) as i32)
    }

    fn base(&mut self, region: Region) -> cl::Value {
        match region {
            Region::Binding { .. } | Region::Constants => {
                self.binding_field(region, offset_of!(Binding, address))
            }
            Region::Table { start, .. } => {
                let address = self.program.tables[start as usize..].as_ptr().expose_provenance();
                self.f.ins().iconst(I64, address as i64)
            }
            Region::Workgroup { start, .. } => {
                self.f.ins().iadd_imm_u(self.scratch, i64::from(start))
            }
            Region::Gang { start, .. } => self.f.ins().iadd_imm_u(self.frame, i64::from(start)),
        }
    }

    /// The bytes of a region, an `I64` that is less than 2³².
    pub(super) fn length(&mut self, region: Region) -> cl::Value {
        match region.known_length() {
            Some(bytes) => self.f.ins().iconst(I64, i64::from(bytes)),
            None => self.binding_field(region, offset_of!(Binding, length)),
        }
    }

    /// Whether `bytes` at the access's offset are known to be in range, in every lane.
    fn is_proven(&self, access: &Access, bytes: u32) -> bool {
        let end = self.program.most(access.offset).checked_add(bytes);
        end.zip(access.region.known_length()).is_some_and(|(end, length)| end <= length)
    }

    /// The greatest offset at which `bytes` are in range, an `I64` that is negative if there is none.
    fn last_offset(&mut self, region: Region, bytes: u32) -> cl::Value {
        match region.known_length() {
            Some(length) => self.f.ins().iconst(I64, i64::from(length) - i64::from(bytes)),
            None => {
                let length = self.length(region);
                self.f.ins().iadd_imm_s(length, -i64::from(bytes))
            }
        }
    }

    /// The address at an `I32` offset, and whether `bytes` from there are in range.
    fn check(&mut self, region: Region, offset: cl::Value, bytes: u32) -> (cl::Value, cl::Value) {
        let (offset, base) = (self.widen(offset, false), self.base(region));
        let last = self.last_offset(region, bytes);
        (
            self.f.ins().iadd(base, offset),
            self.f.ins().icmp(IntCC::SignedLessThanOrEqual, offset, last),
        )
    }

    /// The address at one lane's `offset`, or `instead` if that is out of range.
    pub(super) fn address_or(
        &mut self,
        access: &Access,
        offset: cl::Value,
        bytes: u32,
        instead: cl::Value,
    ) -> cl::Value {
        let (address, fits) = self.check(access.region, offset, bytes);
        if self.is_proven(access, bytes) {
            address
        } else {
            self.f.ins().select(fits, address, instead)
        }
    }

    fn zeros(&mut self) -> cl::Value {
        self.f.ins().iadd_imm_u(self.arguments, offset_of!(Arguments, zeros) as i64)
    }

    /// Goes on only if `holds`.
    fn require(&mut self, holds: cl::Value, otherwise: cl::Block) {
        let next = self.f.create_block();
        self.f.ins().brif(holds, next, &[], otherwise, &[]);
        self.f.seal_block(next);
        self.f.switch_to_block(next);
    }

    /// The address of each lane. Goes to `slow` if one is out of range.
    fn locate(&mut self, access: &Access, bytes: u32, slow: cl::Block) -> Vec<Address> {
        let (shape, lanes) = (self.analysis.shape(access.offset), self.program.lanes);
        let offset = |lane| shape.offset(lane) as i32;
        if *shape == Shape::Varying
            || (0..lanes).any(|lane| offset(lane).unsigned_abs() > MAX_SPREAD)
        {
            return self.locate_scattered(access, bytes, slow);
        }
        let classes = (0..shape.leaders(lanes).len()).map(|class| {
            let members = (0..lanes).filter(|lane| shape.class(*lane) == class);
            let lowest =
                members.clone().min_by_key(|lane| offset(*lane)).expect("a class has a lane");
            let spread = members.map(|lane| offset(lane) - offset(lowest)).max().unwrap_or(0);
            let start = self.lane(access.offset, lowest);
            let (address, fits) = self.check(access.region, start, spread as u32 + bytes);
            // Lanes that are each in range could still wrap round between them, were it not that
            // the regions of known length are far shorter than 2³¹.
            if !self.is_proven(access, bytes) {
                self.require(fits, slow);
            }
            (address, offset(lowest))
        });
        let classes: Vec<Address> = classes.collect();
        let addresses = (0..lanes).map(|lane| (classes[shape.class(lane)], offset(lane)));
        addresses.map(|((address, lowest), offset)| (address, offset - lowest)).collect()
    }

    fn locate_scattered(&mut self, access: &Access, bytes: u32, slow: cl::Block) -> Vec<Address> {
        let offsets = self.quads(access.offset);
        if !self.is_proven(access, bytes) {
            let most =
                offsets[1..].iter().fold(offsets[0], |most, it| self.f.ins().umax(most, *it));
            let end = self.last_offset(access.region, bytes - 1);
            let zero = self.zero(I64);
            let end = self.f.ins().smax(end, zero);
            let end = self.f.ins().ireduce(I32, end);
            let end = self.f.ins().splat(I32X4, end);
            let is_past = self.f.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, most, end);
            let past = self.f.ins().vhigh_bits(I32, is_past);
            let fits = self.f.ins().icmp_imm_u(IntCC::Equal, past, 0);
            self.require(fits, slow);
        }
        let base = self.base(access.region);
        let addresses = (0..self.program.lanes).map(|lane| {
            let offset = self.f.ins().extractlane(offsets[lane / 4], (lane % 4) as u8);
            let offset = self.f.ins().uextend(I64, offset);
            (self.f.ins().iadd(base, offset), 0)
        });
        addresses.collect()
    }

    /// Offsets that the analysis can't follow, such as clamped ones, are often adjacent anyway.
    /// Where they are, `transfer` does the access and ends its block.
    fn try_adjacent(
        &mut self,
        access: &Access,
        bytes: u32,
        transfer: impl FnOnce(&mut Self, &[Address]),
    ) {
        if !self.is_vector(access.offset) || bytes != 4 || access.width != 4 {
            return;
        }
        let (offsets, otherwise) = (self.quads(access.offset), self.f.create_block());
        let firsts = self.pick(offsets[0], offsets[0], [0; 4]);
        let mut differences = self.zero(I32X4);
        for (quad, index) in offsets.iter().zip(0..) {
            let steps = self.vector_constant(I32X4, [0, 4, 8, 12].map(|step| 16 * index + step));
            let start = self.f.ins().isub(*quad, steps);
            let difference = self.f.ins().bxor(start, firsts);
            differences = self.f.ins().bor(differences, difference);
        }
        let (differs, is_adjacent) = (self.f.ins().vany_true(differences), self.f.create_block());
        self.f.ins().brif(differs, otherwise, &[], is_adjacent, &[]);
        self.f.seal_block(is_adjacent);
        self.f.switch_to_block(is_adjacent);
        let (first, lanes) = (self.f.ins().extractlane(offsets[0], 0), self.program.lanes);
        let (address, fits) = self.check(access.region, first, 4 * lanes as u32);
        self.require(fits, otherwise);
        transfer(self, &(0..lanes as i32).map(|lane| (address, 4 * lane)).collect::<Vec<_>>());
        self.f.seal_block(otherwise);
        self.f.switch_to_block(otherwise);
    }

    fn read(
        &mut self,
        ty: Type,
        flags: MemFlagsData,
        width: u32,
        (address, offset): Address,
    ) -> cl::Value {
        match width {
            1 => self.f.ins().uload8(ty, flags, address, offset),
            2 => self.f.ins().uload16(ty, flags, address, offset),
            _ => self.f.ins().load(ty, flags, address, offset),
        }
    }

    fn write(&mut self, value: cl::Value, width: u32, (address, offset): Address) {
        match width {
            1 => self.f.ins().istore8(VALID, value, address, offset),
            2 => self.f.ins().istore16(VALID, value, address, offset),
            _ => self.f.ins().store(VALID, value, address, offset),
        };
    }

    /// Turns four vectors of four lanes into four lanes of four components, or back.
    fn transpose(&mut self, [a, b, c, d]: [cl::Value; 4]) -> [cl::Value; 4] {
        let halves = [[0, 4, 1, 5], [2, 6, 3, 7]].map(|lanes| {
            let (first, second) = (self.pick(a, b, lanes), self.pick(c, d, lanes));
            [[0, 1, 4, 5], [2, 3, 6, 7]].map(|lanes| self.pick(first, second, lanes))
        });
        [halves[0][0], halves[0][1], halves[1][0], halves[1][1]]
    }

    /// The parts of each of `results`, from addresses that are in range.
    fn gather(&mut self, access: &Access, results: &[Value], addresses: &[Address]) -> Vec<Parts> {
        let (ty, width) = (scalar_type(self.program.ty(results[0])), access.width);
        let mut parts = vec![Parts::new(); results.len()];
        for lanes in addresses.chunks(4) {
            let quads: Parts = if width == 4 && results.len() == 4 {
                let rows = [0, 1, 2, 3].map(|lane| self.read(four(ty), VALID, 16, lanes[lane]));
                self.transpose(rows).into()
            } else if width == 4 && results.len() == 1 && adjacent(lanes, 4) {
                [self.read(four(ty), VALID, 16, lanes[0])][..].into()
            } else if width == 2 && results.len() == 1 && adjacent(lanes, 2) {
                [self.f.ins().uload16x4(VALID, lanes[0].0, lanes[0].1)][..].into()
            } else {
                for (index, parts) in parts.iter_mut().enumerate() {
                    let mut scalars = Parts::new();
                    for (address, offset) in lanes {
                        let same = lanes.iter().position(|it| *it == (*address, *offset));
                        let at = (*address, offset + index as i32 * width as i32);
                        let known = same.and_then(|lane| scalars.get(lane).copied());
                        scalars.push(known.unwrap_or_else(|| self.read(ty, VALID, width, at)));
                    }
                    parts.extend(if width == 8 { scalars } else { self.assemble(&scalars) });
                }
                continue;
            };
            parts.iter_mut().zip(quads).for_each(|(parts, quad)| parts.push(quad));
        }
        parts
    }

    fn jump_with(&mut self, target: cl::Block, parts: &[Parts]) {
        let arguments: Vec<BlockArg> = parts.iter().flatten().map(|part| (*part).into()).collect();
        self.f.ins().jump(target, &arguments);
    }

    /// Starts `block` as a rare path. Returns false if nothing leads to it.
    fn enter_slow(&mut self, block: cl::Block, is_used: bool) -> bool {
        if is_used {
            self.f.set_cold_block(block);
            self.f.seal_block(block);
            self.f.switch_to_block(block);
        }
        is_used
    }

    /// Idle lanes load too: it does no harm, and saves looking at the mask.
    pub(super) fn load(&mut self, access: &Access, results: &[Value]) {
        let (ty, width) = (scalar_type(self.program.ty(results[0])), access.width);
        let bytes = width * results.len() as u32;
        let shape = self.analysis.shape(results[0]);
        if *shape != Shape::Varying {
            let flags = if access.region.is_fixed() { FIXED } else { VALID };
            let addresses = self.by_lane(results[0], |this, lane| {
                let (offset, zeros) = (this.lane(access.offset, lane), this.zeros());
                this.address_or(access, offset, bytes, zeros)
            });
            for (result, index) in results.iter().zip(0..) {
                let parts = addresses.iter().map(|address| {
                    let scalar = self.read(ty, flags, width, (*address, index * width as i32));
                    // Right after the load, the two are one instruction. Later copies share this one.
                    if ty == F32 {
                        self.f.ins().splat(F32X4, scalar);
                    }
                    scalar
                });
                let parts = parts.collect();
                self.define(*result, parts);
            }
            return;
        }
        let [slow, done] = [(); 2].map(|()| self.f.create_block());
        let transfer = |this: &mut Self, addresses: &[Address]| {
            let parts = this.gather(access, results, addresses);
            this.jump_with(done, &parts);
        };
        let (part, count) = self.form(results[0]);
        let mut parameters = || (0..count).map(|_| self.f.append_block_param(done, part)).collect();
        let loaded: Vec<Parts> = results.iter().map(|_| parameters()).collect();
        self.try_adjacent(access, bytes, transfer);
        let addresses = self.locate(access, bytes, slow);
        transfer(self, &addresses);
        if self.enter_slow(slow, !self.is_proven(access, bytes)) {
            self.write_row(OFFSET_ROW, access.offset);
            let (all, zeros) = (self.all_lanes(), self.zeros());
            self.for_each_lane(all, true, |this, lane| {
                let offset = this.read_cell(OFFSET_ROW, I32, lane);
                let address = this.address_or(access, offset, bytes, zeros);
                for row in 0..results.len() as i32 {
                    let scalar = this.read(ty, VALID, width, (address, row * width as i32));
                    let cell = this.cell(row, ty, lane);
                    this.f.ins().store(VALID, scalar, cell, 0);
                }
            });
            let parts: Vec<_> =
                results.iter().zip(0..).map(|(it, row)| self.read_row(row, *it)).collect();
            self.jump_with(done, &parts);
        }
        self.f.seal_block(done);
        self.f.switch_to_block(done);
        results.iter().zip(loaded).for_each(|(result, parts)| self.define(*result, parts));
    }

    /// Stores every lane, to addresses that are in range.
    fn scatter(&mut self, access: &Access, values: &[Value], addresses: &[Address]) {
        let width = access.width;
        let quads: Vec<Parts> =
            values.iter().filter(|_| width <= 4).map(|it| self.quads(*it)).collect();
        for (index, lanes) in addresses.chunks(4).enumerate() {
            match &quads[..] {
                [a, b, c, d] if width == 4 => {
                    let rows = self.transpose([a[index], b[index], c[index], d[index]]);
                    rows.into_iter().zip(lanes).for_each(|(row, at)| self.write(row, 16, *at));
                }
                [a] if width == 4 && adjacent(lanes, 4) => self.write(a[index], 16, lanes[0]),
                [a] if width == 2 && adjacent(lanes, 2) => {
                    let halves = self.f.ins().unarrow(a[index], a[index]);
                    let halves = self.cast(I64X2, halves);
                    let halves = self.f.ins().extractlane(halves, 0);
                    self.write(halves, 8, lanes[0]);
                }
                _ => {
                    for (lane, (address, offset)) in (4 * index..).zip(lanes) {
                        for (value, position) in values.iter().zip(0..) {
                            let scalar = self.lane(*value, lane);
                            self.write(scalar, width, (*address, offset + position * width as i32));
                        }
                    }
                }
            }
        }
    }

    pub(super) fn store(&mut self, access: &Access, values: &[Value]) {
        let (ty, width) = (scalar_type(self.program.ty(values[0])), access.width);
        let bytes = width * values.len() as u32;
        let write_all = |this: &mut Self, offset, scalars: Parts| {
            let waste = this.row(WASTE_ROW);
            let address = this.address_or(access, offset, bytes, waste);
            for (scalar, index) in scalars.into_iter().zip(0..) {
                this.write(scalar, width, (address, index * width as i32));
            }
        };
        // Any running lane may be the one whose value stays.
        if self.analysis.shape(access.offset).is_uniform() {
            let (offset, running) = (self.part(access.offset, 0), self.running());
            let lane = self.f.ins().ctz(running);
            let lane = self.f.ins().uextend(I64, lane);
            let scalars = values.iter().map(|value| {
                if self.is_full || self.analysis.shape(*value).is_uniform() {
                    return self.lane(*value, 0);
                }
                self.write_row(0, *value);
                self.read_cell(0, ty, lane)
            });
            let scalars = scalars.collect();
            return write_all(self, offset, scalars);
        }
        let [slow, done] = [(); 2].map(|()| self.f.create_block());
        let transfer = |this: &mut Self, addresses: &[Address]| {
            this.scatter(access, values, addresses);
            this.f.ins().jump(done, &[]);
        };
        let is_partial = !self.is_full;
        if self.is_vector(access.offset) || access.region.is_shared() || bytes != 4 || width != 4 {
            self.require_all_lanes(slow);
            self.try_adjacent(access, bytes, transfer);
            let addresses = self.locate(access, bytes, slow);
            transfer(self, &addresses);
        } else {
            let addresses = self.locate(access, bytes, slow);
            let merges = is_partial && addresses.chunks(4).all(|lanes| adjacent(lanes, 4));
            let partial = if merges { self.f.create_block() } else { slow };
            self.require_all_lanes(partial);
            transfer(self, &addresses);
            if merges {
                self.f.seal_block(partial);
                self.f.switch_to_block(partial);
                self.store_merged(values[0], &addresses);
                self.f.ins().jump(done, &[]);
                if self.is_proven(access, bytes) {
                    self.f.seal_block(done);
                    return self.f.switch_to_block(done);
                }
            }
        }
        if self.enter_slow(slow, is_partial || !self.is_proven(access, bytes)) {
            self.write_row(OFFSET_ROW, access.offset);
            values.iter().zip(0..).for_each(|(value, row)| self.write_row(row, *value));
            let running = self.running();
            self.for_each_lane(running, true, |this, lane| {
                let offset = this.read_cell(OFFSET_ROW, I32, lane);
                let scalars =
                    (0..values.len() as i32).map(|row| this.read_cell(row, ty, lane)).collect();
                write_all(this, offset, scalars);
            });
            self.f.ins().jump(done, &[]);
        }
        self.f.seal_block(done);
        self.f.switch_to_block(done);
    }

    fn require_all_lanes(&mut self, otherwise: cl::Block) {
        if !self.is_full {
            let (running, all) = (self.running(), self.all_lanes());
            let is_full = self.f.ins().icmp(IntCC::Equal, running, all);
            self.require(is_full, otherwise);
        }
    }

    /// Writes back what the idle lanes find, which only memory of this thread's own allows. The
    /// vectors may overlap, so each is read after the one before is written.
    fn store_merged(&mut self, value: Value, addresses: &[Address]) {
        for (index, new) in self.quads(value).into_iter().enumerate() {
            let old = self.read(self.type_of(new), VALID, 16, addresses[4 * index]);
            let merged = self.merge(index, new, old);
            self.write(merged, 16, addresses[4 * index]);
        }
    }
}
