//! Tidies Cranelift IR: equal values are shared, invariant ones leave their loops, unused ones go.
//!
//! This stands in for Cranelift's optimiser, which takes longer and moves each operation down to
//! its first use. That undoes the interleaving of vectors, and sinks work into loops.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Type, Value, ValueDef};
use cranelift_codegen::loop_analysis::LoopAnalysis;
use naga::FastHashMap;

struct Tidier<'a> {
    f: &'a mut Function,
    dominators: DominatorTree,
    loops: LoopAnalysis,
    sealed: Option<Block>,
    /// The latest value that each instruction gave, with constant operands named by `constants`.
    known: FastHashMap<(InstructionData, Type), Value>,
    /// For a constant, the first one that is equal to it.
    constants: SecondaryMap<Value, Option<Value>>,
}

/// Nothing leaves the loop whose head is `sealed`.
pub fn tidy(f: &mut Function, sealed: Option<Block>) {
    let graph = ControlFlowGraph::with_function(f);
    let dominators = DominatorTree::with_function(f, &graph);
    let mut loops = LoopAnalysis::new();
    loops.compute(f, &graph, &dominators);
    let blocks: Vec<Block> = dominators.cfg_rpo().copied().collect();
    let (known, constants) = (FastHashMap::default(), SecondaryMap::new());
    let mut tidier = Tidier { f, dominators, loops, sealed, known, constants };
    for block in &blocks {
        let mut next = tidier.f.layout.first_inst(*block);
        while let Some(inst) = next {
            next = tidier.f.layout.next_inst(inst);
            tidier.visit(*block, inst);
        }
    }
    f.dfg.resolve_all_aliases();
    remove_unused(f, &blocks);
}

/// Whether an instruction does nothing but give one value.
fn only_gives(f: &Function, inst: Inst) -> bool {
    let opcode = f.dfg.insts[inst].opcode();
    let acts = opcode.can_store() || opcode.can_trap() || opcode.other_side_effects();
    !acts && f.dfg.inst_results(inst).len() == 1
}

/// Whether that value depends on nothing but its operands.
fn is_pure(f: &Function, inst: Inst) -> bool {
    let data = &f.dfg.insts[inst];
    let is_fixed = || data.memflags_data(&f.dfg).is_some_and(|flags| flags.can_move());
    only_gives(f, inst) && (!data.opcode().can_load() || is_fixed())
}

impl Tidier<'_> {
    fn block_of(&self, value: Value) -> Block {
        match self.f.dfg.value_def(value) {
            ValueDef::Param(block, _) => block,
            def => self.f.layout.inst_block(def.unwrap_inst()).expect("it is in the layout"),
        }
    }

    fn visit(&mut self, block: Block, inst: Inst) {
        if !is_pure(self.f, inst) {
            return;
        }
        let dfg = &mut self.f.dfg;
        let (result, mut data) = (dfg.first_result(inst), dfg.insts[inst]);
        for position in 0..dfg.inst_args(inst).len() {
            let operand = dfg.resolve_aliases(dfg.inst_args(inst)[position]);
            dfg.inst_args_mut(inst)[position] = operand;
            data.arguments_mut(&mut dfg.value_lists)[position] =
                self.constants[operand].unwrap_or(operand);
        }
        let (is_constant, key) = (dfg.inst_args(inst).is_empty(), (data, dfg.value_type(result)));
        let earlier = self.known.get(&key).copied();
        // Making a constant again is cheaper than keeping it in a register.
        if is_constant {
            self.constants[result] = Some(earlier.unwrap_or(result));
            self.known.entry(key).or_insert(result);
            return;
        }
        let target = self.outermost(block, inst);
        if let Some(earlier) = earlier
            && self.dominators.block_dominates(self.block_of(earlier), target)
        {
            self.f.layout.remove_inst(inst);
            self.f.dfg.clear_results(inst);
            self.f.dfg.change_to_alias(result, earlier);
            return;
        }
        self.known.insert(key, result);
        if target != block {
            self.hoist(inst, target);
        }
    }

    /// The block before the outermost loop in which an instruction's operands don't change.
    fn outermost(&self, mut block: Block, inst: Inst) -> Block {
        let operands = self.f.dfg.inst_args(inst);
        let changing = || operands.iter().filter(|operand| self.constants[**operand].is_none());
        while !self.f.layout.is_cold(block)
            && let Some(around) = self.loops.innermost_loop(block)
            && Some(self.loops.loop_header(around)) != self.sealed
            && changing().all(|operand| !self.loops.is_in_loop(self.block_of(*operand), around))
            && let Some(before) = self.dominators.idom(self.loops.loop_header(around))
        {
            block = before;
        }
        block
    }

    /// Moves an instruction to the end of `target`, with copies of its constants.
    fn hoist(&mut self, inst: Inst, target: Block) {
        let end = self.f.layout.last_inst(target).expect("a block has a terminator");
        for position in 0..self.f.dfg.inst_args(inst).len() {
            let operand = self.f.dfg.inst_args(inst)[position];
            if let Some(first) = self.constants[operand] {
                let original = self.f.dfg.value_def(operand).unwrap_inst();
                let copy = self.f.dfg.clone_inst(original);
                self.f.layout.insert_inst(copy, end);
                let copy = self.f.dfg.first_result(copy);
                self.constants[copy] = Some(first);
                self.f.dfg.inst_args_mut(inst)[position] = copy;
            }
        }
        self.f.layout.remove_inst(inst);
        self.f.layout.insert_inst(inst, end);
    }
}

/// `blocks` are in reverse postorder, so going backwards meets each value's uses before it.
fn remove_unused(f: &mut Function, blocks: &[Block]) {
    let mut is_used = SecondaryMap::<Value, bool>::new();
    for block in blocks.iter().rev() {
        let mut previous = f.layout.last_inst(*block);
        while let Some(inst) = previous {
            previous = f.layout.prev_inst(inst);
            if only_gives(f, inst) && !is_used[f.dfg.first_result(inst)] {
                f.layout.remove_inst(inst);
            } else {
                f.dfg.inst_values(inst).for_each(|value| is_used[value] = true);
            }
        }
    }
}
