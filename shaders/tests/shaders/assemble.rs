//! Writes small SPIR-V kernels the way IREE does: every integer unsigned, every buffer a struct of
//! one array.

use rspirv::binary::Assemble;
use rspirv::dr::{Builder, InsertPoint, Instruction, Operand};
use rspirv::spirv::{self, Decoration, GlslStd450Op, Op, StorageClass};

pub struct Assembler {
    pub b: Builder,
    pub uint: u32,
    pub float: u32,
    pub bool: u32,
    /// Constants that give the workgroup size.
    pub size: Option<[u32; 3]>,
    glsl: u32,
    main: u32,
    inputs: Vec<u32>,
}

impl Assembler {
    pub fn new() -> Self {
        let mut b = Builder::new();
        b.set_version(1, 0);
        b.capability(spirv::Capability::Shader);
        b.extension("SPV_KHR_storage_buffer_storage_class");
        let glsl = b.ext_inst_import("GLSL.std.450");
        b.memory_model(spirv::AddressingModel::Logical, spirv::MemoryModel::GLSL450);
        let (uint, float, bool) = (b.type_int(32, 0), b.type_float(32, None), b.type_bool());
        let void = b.type_void();
        let signature = b.type_function(void, []);
        let main = b.begin_function(void, None, spirv::FunctionControl::NONE, signature).unwrap();
        b.begin_block(None).unwrap();
        Self { b, uint, float, bool, size: None, glsl, main, inputs: Vec::new() }
    }

    pub fn global(&mut self, op: Op, ty: Option<u32>, operands: Vec<Operand>) -> u32 {
        let id = self.b.id();
        self.b.module_mut().types_global_values.push(Instruction::new(op, ty, Some(id), operands));
        id
    }

    fn variable(&mut self, class: StorageClass, ty: u32) -> u32 {
        let pointer = self.b.type_pointer(None, class, ty);
        self.global(Op::Variable, Some(pointer), vec![class.into()])
    }

    fn block(&mut self, class: StorageClass, length: Option<u32>) -> u32 {
        let mut operands = vec![Operand::IdRef(self.uint)];
        operands.extend(length.map(|length| Operand::IdRef(self.uint(length))));
        let op = if length.is_some() { Op::TypeArray } else { Op::TypeRuntimeArray };
        let array = self.global(op, None, operands);
        self.b.decorate(array, Decoration::ArrayStride, [4u32.into()]);
        let block = self.global(Op::TypeStruct, None, vec![Operand::IdRef(array)]);
        self.b.decorate(block, Decoration::Block, []);
        self.b.member_decorate(block, 0, Decoration::Offset, [0u32.into()]);
        self.variable(class, block)
    }

    /// A buffer of words, runtime-sized unless it has a `length`.
    pub fn buffer(&mut self, binding: u32, length: Option<u32>) -> u32 {
        let variable = self.block(StorageClass::StorageBuffer, length);
        self.b.decorate(variable, Decoration::DescriptorSet, [0u32.into()]);
        self.b.decorate(variable, Decoration::Binding, [binding.into()]);
        variable
    }

    /// Declares `count` push constants, and loads them.
    pub fn constants(&mut self, count: u32) -> Vec<u32> {
        let variable = self.block(StorageClass::PushConstant, Some(count));
        let ty = self.b.type_pointer(None, StorageClass::PushConstant, self.uint);
        let load = |index| {
            let path = [variable, self.uint(0), self.uint(index)];
            let pointer = self.op(Op::AccessChain, ty, &path);
            self.op(Op::Load, self.uint, &[pointer])
        };
        (0..count).map(load).collect()
    }

    /// Loads x as part of the whole vector, and y and z through pointers.
    pub fn built_in(&mut self, which: spirv::BuiltIn) -> [u32; 3] {
        let triple = self.b.type_vector(self.uint, 3);
        let variable = self.variable(StorageClass::Input, triple);
        self.b.decorate(variable, Decoration::BuiltIn, [which.into()]);
        self.inputs.push(variable);
        let whole = self.op(Op::Load, triple, &[variable]);
        let ty = self.b.type_pointer(None, StorageClass::Input, self.uint);
        let [y, z] = [1, 2].map(|axis| {
            let axis = self.uint(axis);
            let pointer = self.op(Op::AccessChain, ty, &[variable, axis]);
            self.op(Op::Load, self.uint, &[pointer])
        });
        [self.b.composite_extract(self.uint, None, whole, [0]).unwrap(), y, z]
    }

    pub fn uint(&mut self, value: u32) -> u32 {
        self.b.constant_bit32(self.uint, value)
    }

    pub fn op(&mut self, op: Op, ty: u32, operands: &[u32]) -> u32 {
        let (id, operands) = (self.b.id(), operands.iter().copied().map(Operand::IdRef).collect());
        let inst = Instruction::new(op, Some(ty), Some(id), operands);
        self.b.insert_into_block(InsertPoint::End, inst).unwrap();
        id
    }

    pub fn glsl(&mut self, op: GlslStd450Op, ty: u32, operands: &[u32]) -> u32 {
        let operands = operands.iter().copied().map(Operand::IdRef);
        self.b.ext_inst(ty, None, self.glsl, op as u32, operands).unwrap()
    }

    /// A pointer to the element of `buffer` whose index is the value `index`.
    pub fn element(&mut self, buffer: u32, index: u32) -> u32 {
        let ty = self.b.type_pointer(None, StorageClass::StorageBuffer, self.uint);
        let zero = self.uint(0);
        self.op(Op::AccessChain, ty, &[buffer, zero, index])
    }

    /// Stores words from the start of `buffer`.
    pub fn store(&mut self, buffer: u32, values: &[u32]) {
        for (index, value) in (0..).zip(values) {
            let index = self.uint(index);
            let pointer = self.element(buffer, index);
            self.b.store(pointer, *value, None, []).unwrap();
        }
    }

    /// The module, whose entry point is `kernel`, with workgroups of `size` or else 4 × 2 × 3.
    pub fn finish(mut self) -> Vec<u8> {
        self.b.ret().unwrap();
        self.b.end_function().unwrap();
        self.b.entry_point(spirv::ExecutionModel::GLCompute, self.main, "kernel", self.inputs);
        match self.size {
            Some(ids) => {
                self.b.execution_mode_id(self.main, spirv::ExecutionMode::LocalSizeId, ids)
            }
            None => self.b.execution_mode(self.main, spirv::ExecutionMode::LocalSize, [4, 2, 3]),
        }
        self.b.module().assemble().iter().flat_map(|word| word.to_le_bytes()).collect()
    }
}
