//! A [`Program`] to Cranelift IR: one function that runs a row of workgroups, gang by gang.
//!
//! With barriers, the gangs of a workgroup take turns. Each runs up to its next barrier, notes
//! where to go on, and gives way; what it needs afterwards is in its frame in the scratch memory.

mod atomic;
mod flow;
mod mask;
mod memory;
mod operation;
mod values;

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I32X4, I64};
use cranelift_codegen::ir::{
    self as cl, AbiParam, Function, InstBuilder, JumpTableData, MemFlagsData, StackSlotData,
    StackSlotKind,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use naga::FastHashMap;
use smallvec::SmallVec;

use self::flow::Meeting;
use crate::analysis::Analysis;
use crate::code::Arguments;
use crate::ir::{MAX_LANES, Program, Stmt};
use crate::tidy::tidy;

/// A value in registers: a scalar for each class of its shape, or a vector for each four lanes.
type Parts = SmallVec<[cl::Value; 4]>;

/// For memory that is known to be there, at any alignment.
const VALID: MemFlagsData = MemFlagsData::new().with_notrap();
/// For memory that also doesn't change, so that a load can leave its loop.
const FIXED: MemFlagsData = VALID.with_readonly().with_can_move();

/// The stack buffer through which single lanes are reached has rows of one value each.
const ROW: i32 = 8 * MAX_LANES as i32;
const OFFSET_ROW: i32 = 4;
/// Where stores that are out of range go.
const WASTE_ROW: i32 = 5;

/// What a gang does on its next turn. Higher numbers name barriers.
const FINISHED: i64 = 1;

struct Emitter<'a> {
    f: FunctionBuilder<'a>,
    program: &'a Program,
    analysis: &'a Analysis,
    uses: &'a [u32],
    has_fma: bool,

    arguments: cl::Value,
    scratch: cl::Value,
    /// The memory of the gang whose turn it is.
    frame: cl::Value,
    gang: cl::Value,
    workgroup: [cl::Value; 3],
    buffer: cl::StackSlot,

    parts: Vec<Parts>,
    /// For a value that outlives a barrier: the phase that made it, and its offset in the frame.
    homes: Vec<Option<(u32, i32)>>,
    /// For a boolean whose mask is known: the phase that made it, and the mask.
    masks: Vec<Option<(u32, cl::Value)>>,
    frame_bytes: u32,
    phase: u32,

    /// One bit for each lane that is running. It is never zero.
    mask: Variable,
    /// Whether all lanes are known to be running.
    is_full: bool,
    meetings: Vec<Option<Meeting>>,
    /// Where lanes are waiting, the nearest last.
    waiting: Vec<cl::Block>,
    /// What the waiting lanes have left behind, which a barrier must keep.
    left_behind: Vec<Variable>,
    /// Variables that are no longer needed, by type.
    spare: FastHashMap<cl::Type, Vec<Variable>>,
    loop_depth: usize,
    /// Ends a gang's turn. It takes what the gang does next.
    give_way: cl::Block,
    /// The code after each barrier.
    resumptions: Vec<cl::Block>,
}

/// Returns the function, whose type is [`crate::code::Entry`], and the bytes of scratch memory that
/// it needs. It refers to the program's tables by their address.
pub fn emit(
    program: &Program,
    analysis: &Analysis,
    uses: &[u32],
    isa: &dyn TargetIsa,
) -> (Function, usize) {
    let mut function = Function::new();
    function.signature.call_conv = isa.default_call_conv();
    function.signature.params.extend([I64, I64, I32, I32, I32, I32].map(AbiParam::new));
    let mut context = FunctionBuilderContext::new();
    let mut f = FunctionBuilder::new(&mut function, &mut context);
    let [entry, workgroup, turn, give_way] = [(); 4].map(|()| f.create_block());
    f.append_block_params_for_function_params(entry);
    f.switch_to_block(entry);
    let &[arguments, scratch, first_x, end_x, y, z] = f.block_params(entry) else { unreachable!() };
    f.ins().jump(workgroup, &[first_x.into()]);
    let buffer = StackSlotData::new(StackSlotKind::ExplicitSlot, (ROW * (WASTE_ROW + 1)) as u32, 4);
    let mut emitter = Emitter {
        program,
        analysis,
        uses,
        has_fma: isa.has_native_fma(),
        arguments,
        scratch,
        gang: f.append_block_param(turn, I32),
        frame: f.append_block_param(turn, I64),
        workgroup: [f.append_block_param(workgroup, I32), y, z],
        buffer: f.create_sized_stack_slot(buffer),
        parts: vec![Parts::new(); program.values.len()],
        homes: vec![None; program.values.len()],
        masks: vec![None; program.values.len()],
        frame_bytes: program.gang_bytes,
        phase: 0,
        mask: f.declare_var(I32),
        is_full: true,
        meetings: program.joins.iter().map(|_| None).collect(),
        waiting: Vec::new(),
        left_behind: Vec::new(),
        spare: FastHashMap::default(),
        loop_depth: 0,
        give_way,
        resumptions: Vec::new(),
        f,
    };
    let scratch_bytes = emitter.workgroups(workgroup, turn, end_x);
    emitter.f.seal_all_blocks();
    emitter.f.finalize(isa.frontend_config());
    // What left the loop of turns would hold a register through every phase, for the sake of one.
    tidy(&mut function, Stmt::any_barrier(&program.body).then_some(turn));
    (function, scratch_bytes)
}

impl Emitter<'_> {
    /// The scratch memory holds the workgroup's variables, each gang's next step, and the frames.
    fn workgroups(&mut self, workgroup: cl::Block, turn: cl::Block, end_x: cl::Value) -> usize {
        let gangs = self.program.gangs();
        let takes_turns = Stmt::any_barrier(&self.program.body);
        let steps = self.program.workgroup_bytes;
        let frames = steps + if takes_turns { (4 * gangs).next_multiple_of(64) } else { 0 };
        let [choose, start, next_gang, next_workgroup, done] =
            [(); 5].map(|()| self.f.create_block());
        let unfinished = self.f.append_block_param(turn, I32);

        self.f.switch_to_block(workgroup);
        self.clear_scratch(frames);
        let first_frame = self.f.ins().iadd_imm_s(self.scratch, i64::from(frames));
        let (zero, count) = (self.int(0), self.int(gangs));
        self.f.ins().jump(turn, &[zero.into(), first_frame.into(), count.into()]);

        self.f.switch_to_block(turn);
        let step = self.f.ins().uextend(I64, self.gang);
        let step = self.f.ins().ishl_imm_u(step, 2);
        let step = self.f.ins().iadd(self.scratch, step);
        self.f.ins().jump(choose, &[]);

        self.f.switch_to_block(start);
        self.start_gang();
        self.body(&self.program.body);

        self.f.switch_to_block(choose);
        if takes_turns {
            let next = self.f.ins().load(I32, VALID, step, steps as i32);
            let pool = &mut self.f.func.dfg.value_lists;
            let skip = cl::BlockCall::new(next_gang, [unfinished.into()], pool);
            let mut targets = vec![cl::BlockCall::new(start, [], pool), skip.deep_clone(pool)];
            targets
                .extend(self.resumptions.iter().map(|block| cl::BlockCall::new(*block, [], pool)));
            let table = self.f.create_jump_table(JumpTableData::new(skip, &targets));
            self.f.ins().br_table(next, table);
        } else {
            self.f.ins().jump(start, &[]);
        }

        let next = self.f.append_block_param(self.give_way, I32);
        self.f.switch_to_block(self.give_way);
        if takes_turns {
            self.f.ins().store(VALID, next, step, steps as i32);
        }
        let has_finished = self.f.ins().icmp_imm_u(IntCC::Equal, next, FINISHED);
        let has_finished = self.f.ins().uextend(I32, has_finished);
        let left = self.f.ins().isub(unfinished, has_finished);
        self.f.ins().brif(left, next_gang, &[left.into()], next_workgroup, &[]);

        let left = self.f.append_block_param(next_gang, I32);
        self.f.switch_to_block(next_gang);
        let frame_bytes = self.frame_bytes.next_multiple_of(64) as usize;
        let (mut gang, mut frame) = (self.f.ins().iadd_imm_u(self.gang, 1), first_frame);
        if takes_turns {
            let more = self.f.ins().icmp_imm_u(IntCC::UnsignedLessThan, gang, i64::from(gangs));
            let next_frame = self.f.ins().iadd_imm_u(self.frame, frame_bytes as i64);
            gang = self.f.ins().select(more, gang, zero);
            frame = self.f.ins().select(more, next_frame, first_frame);
        }
        self.f.ins().jump(turn, &[gang.into(), frame.into(), left.into()]);

        self.f.switch_to_block(next_workgroup);
        let x = self.f.ins().iadd_imm_u(self.workgroup[0], 1);
        let more = self.f.ins().icmp(IntCC::UnsignedLessThan, x, end_x);
        self.f.ins().brif(more, workgroup, &[x.into()], done, &[]);
        self.f.switch_to_block(done);
        self.f.ins().return_(&[]);
        frames as usize + frame_bytes * if takes_turns { gangs as usize } else { 1 }
    }

    /// Sets the first `bytes`, a multiple of 64, to zero.
    fn clear_scratch(&mut self, bytes: u32) {
        if bytes == 0 {
            return;
        }
        let [again, done] = [(); 2].map(|()| self.f.create_block());
        let end = self.f.ins().iadd_imm_u(self.scratch, i64::from(bytes));
        self.f.ins().jump(again, &[self.scratch.into()]);
        let address = self.f.append_block_param(again, I64);
        self.f.switch_to_block(again);
        let zero = self.zero(I32X4);
        for offset in [0, 16, 32, 48] {
            self.f.ins().store(VALID, zero, address, offset);
        }
        let next = self.f.ins().iadd_imm_u(address, 64);
        let more = self.f.ins().icmp(IntCC::NotEqual, next, end);
        self.f.ins().brif(more, again, &[next.into()], done, &[]);
        self.f.switch_to_block(done);
    }

    /// The last gang of a workgroup may have idle lanes.
    fn start_gang(&mut self) {
        let rest = self.program.invocations % self.program.lanes as u32;
        let mut mask = self.all_lanes();
        if rest != 0 {
            let last = i64::from(self.program.gangs() - 1);
            let is_last = self.f.ins().icmp_imm_u(IntCC::Equal, self.gang, last);
            let some = self.int((1 << rest) - 1);
            mask = self.f.ins().select(is_last, some, mask);
            self.is_full = false;
        }
        self.f.def_var(self.mask, mask);
    }

    /// Takes room in each gang's frame.
    fn reserve(&mut self, bytes: u32) -> i32 {
        let start = self.frame_bytes.next_multiple_of(bytes.next_power_of_two().min(16));
        self.frame_bytes = start + bytes;
        start as i32
    }

    fn workgroup_count(&mut self, axis: u8) -> cl::Value {
        let offset = offset_of!(Arguments, workgroup_count) + 4 * usize::from(axis);
        self.f.ins().load(I32, FIXED, self.arguments, offset as i32)
    }
}
