//! Each rewrite for naga gives what SPIR-V defines.

use halvik_shaders::naga::{self, ScalarKind, Statement};
use halvik_shaders::{Options, Source};
use rspirv::dr::Operand;
use rspirv::spirv::{self, Capability, Decoration, GlslStd450Op as Glsl, GroupOperation, Op};

use crate::assemble::Assembler;
use crate::interpret::{Ids, run};
use crate::{assert_says, load_spirv, options};

const INTEGERS: [i32; 11] =
    [0, 1, -1, 3, -3, 7, -100, 0x1234_5679, -0x0fed_cba9, i32::MAX, i32::MIN];
const FLOATS: [f32; 7] = [0.0, 1.5, -2.5, f32::MAX, f32::INFINITY, f32::NEG_INFINITY, f32::NAN];

type Binary<Operand, Result> = fn(Operand, Operand) -> Result;

/// Checks a function of two words for every pair of `inputs` that `expected` defines.
#[track_caller]
fn check(
    inputs: &[u32],
    build: impl FnOnce(&mut Assembler, u32, u32) -> Vec<u32>,
    expected: impl Fn(u32, u32) -> Option<Vec<u32>>,
) {
    let mut a = Assembler::new();
    let (output, given) = (a.buffer(0, None), a.constants(2));
    let results = build(&mut a, given[0], given[1]);
    a.store(output, &results);
    let prepared = load_spirv(&a.finish()).naga(&Options::default()).unwrap();
    for (x, y) in inputs.iter().flat_map(|x| inputs.iter().map(|y| (*x, *y))) {
        let Some(expected) = expected(x, y) else { continue };
        let mut bindings = [vec![0; results.len()]];
        run(&prepared, &[x, y], &mut bindings, Ids::default());
        assert_eq!(bindings[0], expected, "for {x:#x} and {y:#x}");
    }
}

#[track_caller]
fn check_integers(
    build: impl FnOnce(&mut Assembler, u32, u32) -> u32,
    expected: impl Fn(i32, i32) -> Option<i32>,
) {
    let expected = |x, y| expected(x as i32, y as i32).map(|result| vec![result as u32]);
    check(&INTEGERS.map(|x| x as u32), |a, x, y| vec![build(a, x, y)], expected);
}

#[track_caller]
fn check_floats(
    build: impl FnOnce(&mut Assembler, u32, u32) -> u32,
    expected: impl Fn(f32, f32) -> u32,
) {
    let build = |a: &mut Assembler, x, y| {
        let [x, y] = [x, y].map(|bits| a.op(Op::Bitcast, a.float, &[bits]));
        vec![build(a, x, y)]
    };
    let expected = |x, y| Some(vec![expected(f32::from_bits(x), f32::from_bits(y))]);
    check(&FLOATS.map(f32::to_bits), build, expected);
}

fn as_word(a: &mut Assembler, condition: u32) -> u32 {
    let operands = [condition, a.uint(1), a.uint(0)];
    a.op(Op::Select, a.uint, &operands)
}

#[test]
fn signedness_of_arithmetic() {
    check_integers(|a, x, y| a.op(Op::SDiv, a.uint, &[x, y]), i32::checked_div);
    check_integers(|a, x, y| a.op(Op::SRem, a.uint, &[x, y]), i32::checked_rem);
    check_integers(|a, x, _| a.op(Op::SNegate, a.uint, &[x]), |x, _| Some(x.wrapping_neg()));
    check_integers(
        |a, x, y| a.op(Op::ShiftRightArithmetic, a.uint, &[x, y]),
        |x, y| x.checked_shr(y as u32),
    );
    let middle_byte = |a: &mut Assembler, x, _| {
        let eight = a.uint(8);
        a.op(Op::BitFieldSExtract, a.uint, &[x, eight, eight])
    };
    check_integers(middle_byte, |x, _| Some(((x >> 8) as i8).into()));
}

#[test]
fn signedness_of_unsigned_operations_on_signed_types() {
    let divide = |a: &mut Assembler, x, y| {
        let int = a.b.type_int(32, 1);
        let operands = [x, y].map(|value| a.op(Op::Bitcast, int, &[value]));
        let half = a.uint(1);
        let shifted = a.op(Op::ShiftRightLogical, int, &[operands[0], half]);
        let least = a.glsl(Glsl::UMin, int, &[shifted, operands[1]]);
        a.op(Op::Bitcast, a.uint, &[least])
    };
    check_integers(divide, |x, y| Some((x as u32 >> 1).min(y as u32) as i32));
}

#[test]
fn signedness_of_built_in_functions() {
    check_integers(|a, x, y| a.glsl(Glsl::SMin, a.uint, &[x, y]), |x, y| Some(x.min(y)));
    check_integers(|a, x, y| a.glsl(Glsl::SMax, a.uint, &[x, y]), |x, y| Some(x.max(y)));
    check_integers(|a, x, _| a.glsl(Glsl::SAbs, a.uint, &[x]), |x, _| Some(x.wrapping_abs()));
    check_integers(|a, x, _| a.glsl(Glsl::SSign, a.uint, &[x]), |x, _| Some(x.signum()));
    let top =
        |x: i32, _| Some(31 - if x < 0 { x.leading_ones() } else { x.leading_zeros() } as i32);
    check_integers(|a, x, _| a.glsl(Glsl::FindSMsb, a.uint, &[x]), top);
    let clamp = |a: &mut Assembler, x, y| {
        let five = a.uint(5);
        a.glsl(Glsl::SClamp, a.uint, &[x, y, five])
    };
    check_integers(clamp, |x, y| (y <= 5).then(|| x.clamp(y, 5)));
}

#[test]
fn signedness_of_conversions() {
    let round_trip = |a: &mut Assembler, x, _| {
        let float = a.op(Op::ConvertSToF, a.float, &[x]);
        vec![a.op(Op::Bitcast, a.uint, &[float]), a.op(Op::ConvertFToS, a.uint, &[float])]
    };
    let inputs = [0, 5, -5, -1000].map(|x: i32| x as u32);
    check(&inputs, round_trip, |x, _| Some(vec![(x as i32 as f32).to_bits(), x]));
}

#[test]
fn signed_comparisons_need_no_rewrite() {
    let comparisons: [(Op, fn(&_, &_) -> _); 4] = [
        (Op::SLessThan, i32::lt),
        (Op::SLessThanEqual, i32::le),
        (Op::SGreaterThan, i32::gt),
        (Op::SGreaterThanEqual, i32::ge),
    ];
    for (op, expected) in comparisons {
        let build = |a: &mut Assembler, x, y| {
            let holds = a.op(op, a.bool, &[x, y]);
            as_word(a, holds)
        };
        check_integers(build, |x, y| Some(expected(&x, &y).into()));
    }
}

#[test]
fn signedness_of_subgroup_extremes() {
    let mut a = Assembler::new();
    a.b.capability(Capability::GroupNonUniformArithmetic);
    let (output, value, subgroup) = (a.buffer(0, None), a.constants(1)[0], a.uint(3));
    let reduce = GroupOperation::Reduce;
    let least = a.b.group_non_uniform_s_min(a.uint, None, subgroup, reduce, value, None).unwrap();
    let most = a.b.group_non_uniform_u_max(a.uint, None, subgroup, reduce, value, None).unwrap();
    a.store(output, &[least, most]);
    let ir = load_spirv(&a.finish()).naga(&Options::default()).unwrap().code;
    let (handle, function) = ir.module.functions.iter().next().unwrap();
    let kinds = function.body.iter().filter_map(|statement| match statement {
        Statement::SubgroupCollectiveOperation { argument, .. } => {
            ir.info[handle][*argument].ty.inner_with(&ir.module.types).scalar_kind()
        }
        _ => None,
    });
    assert_eq!(kinds.collect::<Vec<_>>(), [ScalarKind::Sint, ScalarKind::Uint]);
}

#[test]
fn signed_modulo() {
    let floored = |x: i32, y: i32| {
        x.checked_rem(y)?;
        let (x, y) = (i64::from(x), i64::from(y));
        Some(((x % y + y) % y) as i32)
    };
    check_integers(|a, x, y| a.op(Op::SMod, a.uint, &[x, y]), floored);
}

#[test]
fn signed_atomics() {
    let atomics: [(Op, Binary<i32, i32>); 3] = [
        (Op::AtomicSMin, i32::min),
        (Op::AtomicSMax, i32::max),
        (Op::AtomicUMax, |x, y| (x as u32).max(y as u32) as i32),
    ];
    for (op, expected) in atomics {
        let build = |a: &mut Assembler, x, y| {
            let cell = a.buffer(0, None);
            a.store(cell, &[x]);
            let (zero, device) = (a.uint(0), a.uint(1));
            let pointer = a.element(cell, zero);
            let old = a.op(op, a.uint, &[pointer, device, zero, y]);
            vec![old, a.op(Op::Load, a.uint, &[pointer])]
        };
        check(&INTEGERS.map(|x| x as u32), build, |x, y| {
            Some(vec![x, expected(x as i32, y as i32) as u32])
        });
    }
}

#[test]
fn extended_arithmetic() {
    let operations: [(Op, Binary<u32, u64>); 4] = [
        (Op::IAddCarry, |x, y| u64::from(x) + u64::from(y)),
        (Op::ISubBorrow, |x, y| u64::from(x.wrapping_sub(y)) | u64::from(x < y) << 32),
        (Op::UMulExtended, |x, y| u64::from(x) * u64::from(y)),
        (Op::SMulExtended, |x, y| (i64::from(x as i32) * i64::from(y as i32)) as u64),
    ];
    for (op, expected) in operations {
        let build = |a: &mut Assembler, x, y| {
            let pair = a.b.type_struct([a.uint, a.uint]);
            let pair = a.op(op, pair, &[x, y]);
            (0..2).map(|word| a.b.composite_extract(a.uint, None, pair, [word]).unwrap()).collect()
        };
        let words = |x, y| Some(vec![expected(x, y) as u32, (expected(x, y) >> 32) as u32]);
        check(&INTEGERS.map(|x| x as u32), build, words);
    }
}

#[test]
fn float_comparisons() {
    use std::cmp::Ordering::{self, Equal, Greater, Less};
    let comparisons: [(Op, &[Option<Ordering>]); 12] = [
        (Op::FOrdEqual, &[Some(Equal)]),
        (Op::FOrdLessThan, &[Some(Less)]),
        (Op::FOrdLessThanEqual, &[Some(Less), Some(Equal)]),
        (Op::FOrdGreaterThan, &[Some(Greater)]),
        (Op::FOrdGreaterThanEqual, &[Some(Greater), Some(Equal)]),
        (Op::FUnordEqual, &[None, Some(Equal)]),
        (Op::FUnordNotEqual, &[None, Some(Less), Some(Greater)]),
        (Op::FUnordLessThan, &[None, Some(Less)]),
        (Op::FUnordLessThanEqual, &[None, Some(Less), Some(Equal)]),
        (Op::FUnordGreaterThan, &[None, Some(Greater)]),
        (Op::FUnordGreaterThanEqual, &[None, Some(Greater), Some(Equal)]),
        (Op::FOrdNotEqual, &[Some(Less), Some(Greater)]),
    ];
    for (op, holds_for) in comparisons {
        let build = |a: &mut Assembler, x, y| {
            let holds = a.op(op, a.bool, &[x, y]);
            as_word(a, holds)
        };
        check_floats(build, |x, y| holds_for.contains(&x.partial_cmp(&y)).into());
    }
}

#[test]
fn nan_min_max() {
    let operations: [(Glsl, Binary<f32, f32>); 3] =
        [(Glsl::NMin, f32::min), (Glsl::NMax, f32::max), (Glsl::NClamp, |x, y| x.max(y).min(1.0))];
    for (op, expected) in operations {
        let build = |a: &mut Assembler, x, y| {
            let operands = [x, y, a.b.constant_bit32(a.float, 1f32.to_bits())];
            let value = a.glsl(op, a.float, &operands[..2 + usize::from(op == Glsl::NClamp)]);
            a.op(Op::Bitcast, a.uint, &[value])
        };
        check_floats(build, |x, y| expected(x, y).to_bits());
    }
}

#[test]
fn float_classes() {
    let classes: [(_, fn(_) -> _); 2] = [(Op::IsNan, f32::is_nan), (Op::IsInf, f32::is_infinite)];
    for (op, expected) in classes {
        let build = |a: &mut Assembler, x, _| {
            let holds = a.op(op, a.bool, &[x]);
            as_word(a, holds)
        };
        check_floats(build, |x, _| expected(x).into());
    }
}

#[test]
fn logic_on_vectors() {
    let build = |a: &mut Assembler, x, y| {
        let [x, y] = [x, y].map(|word| {
            let zero = a.uint(0);
            a.op(Op::INotEqual, a.bool, &[word, zero])
        });
        let pair = a.b.type_vector(a.bool, 2);
        let operands = [[x, y], [y, y]].map(|lanes| a.op(Op::CompositeConstruct, pair, &lanes));
        let lanes = [Op::LogicalAnd, Op::LogicalOr].map(|op| {
            let both = a.op(op, pair, &operands);
            let first = a.b.composite_extract(a.bool, None, both, [0]).unwrap();
            as_word(a, first)
        });
        lanes.to_vec()
    };
    check(&[0, 1], build, |x, y| Some(vec![x & y, x | y]));
}

#[test]
fn run_time_constants() {
    let special = [f32::INFINITY, f32::NEG_INFINITY, f32::NAN, 2.0].map(f32::to_bits);
    let build = |a: &mut Assembler, _, _| {
        let lanes = special.map(|bits| a.b.constant_bit32(a.float, bits));
        let ty = a.b.type_vector(a.float, 4);
        let vector = a.b.constant_composite(ty, lanes);
        let mut floats = vec![lanes[2]];
        floats.extend(
            (0..4).map(|lane| a.b.composite_extract(a.float, None, vector, [lane]).unwrap()),
        );
        floats.into_iter().map(|float| a.op(Op::Bitcast, a.uint, &[float])).collect()
    };
    check(&[0], build, |_, _| Some([&special[2..3], &special[..]].concat()));
}

#[test]
fn run_time_constants_of_16_bits() {
    let mut a = Assembler::new();
    a.b.capability(Capability::Int16);
    a.b.capability(Capability::Float16);
    let (output, short, half) = (a.buffer(0, None), a.b.type_int(16, 0), a.b.type_float(16, None));
    let (seven, infinity) = (a.b.constant_bit32(short, 7), a.b.constant_bit32(half, 0xfc00));
    let infinity = a.op(Op::FConvert, a.float, &[infinity]);
    let words = [a.op(Op::UConvert, a.uint, &[seven]), a.op(Op::Bitcast, a.uint, &[infinity])];
    a.store(output, &words);
    let module = load_spirv(&a.finish()).naga(&Options::default()).unwrap().code.module;
    for bits in [7, f32::NEG_INFINITY.to_bits()] {
        let literal = naga::Expression::Literal(naga::Literal::U32(bits));
        assert!(module.global_expressions.iter().any(|(_, found)| *found == literal));
    }
}

#[test]
fn constant_operands() {
    for (op, undefined) in
        [(Op::ShiftLeftLogical, 32), (Op::ShiftRightArithmetic, 40), (Op::UDiv, 0)]
    {
        let build = |a: &mut Assembler, x, y| {
            let (undefined, never) = (a.uint(undefined), a.b.constant_false(a.bool));
            let discarded = a.op(op, a.uint, &[x, undefined]);
            a.op(Op::Select, a.uint, &[never, discarded, y])
        };
        check_integers(build, |_, y| Some(y));
    }
}

#[test]
fn inline_continuing() {
    // IREE's shape of loop: phis and the test in the header, everything else in the continue block.
    let fibonacci = |a: &mut Assembler, count, _| {
        let [before, header, body, after, next_step, sum] = [(); 6].map(|()| a.b.id());
        let (zero, one) = (a.uint(0), a.uint(1));
        a.b.branch(before).unwrap();
        a.b.begin_block(Some(before)).unwrap();
        a.b.branch(header).unwrap();
        a.b.begin_block(Some(header)).unwrap();
        let step = a.b.phi(a.uint, None, [(zero, before), (next_step, body)]).unwrap();
        let newer = a.b.phi(a.uint, None, [(one, before), (sum, body)]).unwrap();
        let older = a.b.phi(a.uint, None, [(zero, before), (newer, body)]).unwrap();
        let more = a.op(Op::ULessThan, a.bool, &[step, count]);
        a.b.loop_merge(after, body, spirv::LoopControl::NONE, []).unwrap();
        a.b.branch_conditional(more, body, after, []).unwrap();
        a.b.begin_block(Some(body)).unwrap();
        a.b.i_add(a.uint, Some(next_step), step, one).unwrap();
        a.b.i_add(a.uint, Some(sum), older, newer).unwrap();
        a.b.branch(header).unwrap();
        a.b.begin_block(Some(after)).unwrap();
        vec![older]
    };
    check(&[0, 1, 6], fibonacci, |count, _| Some(vec![[0, 1, 1, 2, 3, 5, 8][count as usize]]));
}

#[test]
fn subgroup_barriers() {
    let mut a = Assembler::new();
    a.b.capability(Capability::GroupNonUniform);
    // Acquire and release, of buffer and workgroup memory.
    let semantics = a.uint(0x148);
    for scope in [spirv::Scope::Subgroup, spirv::Scope::Workgroup] {
        let scope = a.uint(scope as u32);
        a.b.control_barrier(scope, scope, semantics).unwrap();
    }
    let module = load_spirv(&a.finish()).naga(&Options::default()).unwrap().code.module;
    let statements = module.functions.iter().flat_map(|(_, function)| function.body.iter());
    let barriers = statements.filter_map(|statement| match statement {
        Statement::ControlBarrier(barrier) => Some(*barrier),
        _ => None,
    });
    let whole = naga::Barrier::STORAGE | naga::Barrier::WORK_GROUP;
    assert_eq!(barriers.collect::<Vec<_>>(), [naga::Barrier::SUB_GROUP, whole]);
}

#[test]
fn push_constants() {
    check(&[3, 4], |_, x, y| vec![y, x], |x, y| Some(vec![y, x]));
}

#[test]
fn specialise() {
    let mut a = Assembler::new();
    let output = a.buffer(0, None);
    let values = [(1u32, 10), (0, 20), (2, 30)].map(|(id, default)| {
        let constant =
            a.global(Op::SpecConstant, Some(a.uint), vec![Operand::LiteralBit32(default)]);
        a.b.decorate(constant, Decoration::SpecId, [id.into()]);
        constant
    });
    a.store(output, &values);
    let bytes = a.finish();
    let mut source = Source::new("spirv", &bytes);
    source.constants = &[5, 6];
    let prepared = halvik_shaders::load(&source).unwrap()[0].naga(&Options::default()).unwrap();
    let mut bindings = [vec![0; 3]];
    run(&prepared, &[], &mut bindings, Ids::default());
    assert_eq!(bindings[0], [6, 5, 30]);
}

#[test]
fn a_workgroup_size_may_be_given_by_constants() {
    let mut a = Assembler::new();
    a.b.set_version(1, 6);
    let width = a.global(Op::SpecConstant, Some(a.uint), vec![Operand::LiteralBit32(8)]);
    a.b.decorate(width, Decoration::SpecId, [0u32.into()]);
    a.size = Some([width, a.uint(2), a.uint(1)]);
    let bytes = a.finish();
    let mut source = Source::new("spirv", &bytes);
    source.constants = &[32];
    let kernel = halvik_shaders::load(&source).unwrap().remove(0);
    assert_eq!(kernel.workgroup_size(), [32, 2, 1]);
    let module = kernel.naga(&Options::default()).unwrap().code.module;
    assert_eq!(module.entry_points[0].workgroup_size, [32, 2, 1]);
}

#[test]
fn isolate_and_prune() {
    let mut a = Assembler::new();
    let (output, one) = (a.buffer(3, None), a.uint(1));
    let sum = a.op(Op::IAdd, a.uint, &[one, one]);
    a.b.decorate(sum, Decoration::NoSignedWrap, []);
    a.store(output, &[sum]);
    a.b.ret().unwrap();
    a.b.end_function().unwrap();
    let void = a.b.type_void();
    let signature = a.b.type_function(void, []);
    let idle = a.b.begin_function(void, None, spirv::FunctionControl::NONE, signature).unwrap();
    a.b.begin_block(None).unwrap();
    a.b.entry_point(spirv::ExecutionModel::GLCompute, idle, "idle", []);
    a.b.execution_mode(idle, spirv::ExecutionMode::LocalSize, [9, 1, 1]);

    let kernels = halvik_shaders::load(&Source::new("spirv", &a.finish())).unwrap();
    let found: Vec<_> =
        kernels.iter().map(|k| (k.name(), k.bindings().len(), k.workgroup_size())).collect();
    assert_eq!(found, [("idle", 0, [9, 1, 1]), ("kernel", 1, [4, 2, 3])]);
    for kernel in kernels {
        let module =
            rspirv::dr::load_words(kernel.spirv(&Options::default()).unwrap().code).unwrap();
        assert_eq!((module.entry_points.len(), module.functions.len()), (1, 1));
        let hint = Decoration::NoSignedWrap.into();
        assert!(module.annotations.iter().all(|inst| !inst.operands.contains(&hint)));
    }
}

#[test]
fn slots() {
    let mut a = Assembler::new();
    let [output, first, second] = [7, 2, 2].map(|binding| a.buffer(binding, None));
    a.buffer(5, None);
    a.b.decorate(first, Decoration::NonWritable, []);
    let values = [(first, 1), (second, 0)].map(|(buffer, index)| {
        let index = a.uint(index);
        let pointer = a.element(buffer, index);
        a.op(Op::Load, a.uint, &[pointer])
    });
    a.store(output, &values);
    let kernel = load_spirv(&a.finish());
    let bindings: Vec<_> = kernel.bindings().iter().map(|b| (b.binding, b.writable)).collect();
    assert_eq!(bindings, [(2, false), (7, true)]);

    for all_writable in [false, true] {
        let options = options(|o| o.all_writable = all_writable);
        let prepared = kernel.naga(&options).unwrap();
        let slots: Vec<_> = prepared.layout.slots.iter().map(|s| (s.binding, s.writable)).collect();
        assert_eq!(slots, [(0, all_writable), (0, all_writable), (1, true)]);
        let mut bindings = [vec![8, 9], vec![0; 2]];
        run(&prepared, &[], &mut bindings, Ids::default());
        assert_eq!(bindings[1], [9, 8]);

        let passthrough = rspirv::dr::load_words(kernel.spirv(&options).unwrap().code).unwrap();
        let read_only = |inst: &&rspirv::dr::Instruction| {
            inst.operands.contains(&Decoration::NonWritable.into())
        };
        assert_eq!(
            passthrough.annotations.iter().filter(read_only).count(),
            if all_writable { 0 } else { 2 }
        );
    }
}

#[test]
fn what_naga_lacks_is_refused_with_the_flag_to_change() {
    let mut a = Assembler::new();
    a.b.capability(Capability::StorageBuffer8BitAccess);
    let kernel = load_spirv(&a.finish());
    assert!(kernel.spirv(&Options::default()).is_ok());
    let error = kernel.naga(&Options::default()).unwrap_err();
    assert_says(&error, &["8-bit storage", "--iree-vulkan-target"]);
}
