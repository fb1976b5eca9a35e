//! Programs that go wrong as they run, and inputs on which IREE crashes or errs.

use std::thread;
use std::time::{Duration, Instant};

use halvik_base::{Code, Result};
use halvik_vm::Value::{F32, F64, I32, I64};
use halvik_vm::{Buffer, Canceller, Context, List, Module, NativeModule, Value};

use crate::tools::{assert_fails, call, compile, context_of, module};

/// A context whose function `f` has this body, and returns the i64 in %i0.
fn program(body: &str) -> Context {
    context_of(&module(&format!(
        "vm.module @m version 0\nvm.type i32\nvm.type !vm.opaque\nvm.rodata[0] = 0102030405060708\n\
         vm.export @f\nvm.func @f(%i0:1: i64, %i2:3: i64) -> (i64) {{\n^bb0:\n{body}\nvm.return %i0\n}}"
    )))
}

fn run(body: &str, a: i64, b: i64) -> Result<i64> {
    match call(&mut program(body), "f", &[I64(a), I64(b)])?[..] {
        [I64(result)] => Ok(result),
        ref other => panic!("{other:?}"),
    }
}

#[test]
fn division_without_an_answer_is_an_error() {
    for (width, a, b, min) in
        [("i32", "%i0", "%i2", i32::MIN.into()), ("i64", "%i0:1", "%i2:3", i64::MIN)]
    {
        let op = |name: &str, sign: &str| format!("{a} = vm.{name}.{width}.{sign} {a}, {b}");
        for (name, sign) in [("div", "s"), ("div", "u"), ("rem", "s"), ("rem", "u")] {
            assert_fails(
                run(&op(name, sign), 7, 0),
                Code::InvalidArgument,
                "division of 7 by zero (in m.f)",
            );
        }
        assert_fails(run(&op("div", "s"), min, -1), Code::OutOfRange, "by -1 overflows");
        assert_eq!(run(&op("rem", "s"), min, -1).unwrap() as i32, 0);
    }
}

#[test]
fn wide_values_keep_all_their_bits() {
    let bits = |value: f64| value.to_bits() as i64;
    let switch = "%i4 = vm.const.i32.zero\n%i0:1 = vm.switch.i64 %i4[%i2] else %i0:1";
    assert_eq!(run(switch, 0, 5 << 40).unwrap(), 5 << 40);
    assert_eq!(
        run("%i0 = vm.cast.f64.si32 %i0:1", bits(123_456_789.0), 0).unwrap() as i32,
        123_456_789
    );
    assert_eq!(
        run("%i0:1 = vm.cast.f64.ui64 %i0:1", bits(1e19), 0).unwrap() as u64,
        10_u64.pow(19)
    );
    let power = "%i0:1 = vm.fpowi.f64 %i0:1, %i2:3";
    assert_eq!(run(power, bits(2.0), (1 << 32) + 2).unwrap(), bits(f64::INFINITY));
    assert_eq!(run(power, bits(-1.0), i64::MAX).unwrap(), bits(-1.0));
    assert_eq!(run(power, bits(2.0), i64::MIN).unwrap(), bits(0.0));
    assert_eq!(run("%i0:1 = vm.round.f64.even %i0:1", bits(-0.5), 0).unwrap(), bits(-0.0));
}

#[test]
fn casts_to_64_bits_saturate() {
    for (value, expected) in [(1e300, i64::MAX), (f64::NEG_INFINITY, i64::MIN), (f64::NAN, 0)] {
        assert_eq!(
            run("%i0:1 = vm.cast.f64.si64 %i0:1", f64::to_bits(value) as i64, 0).unwrap(),
            expected
        );
    }
}

#[test]
fn offsets_that_overflow_are_out_of_range() {
    let buffer = "%i4:5 = vm.const.i64 8\n%r0 = vm.buffer.alloc %i4:5, %i4\n";
    for (op, a, b) in [
        ("%i0 = vm.buffer.load.i32 %r0, %i0:1", -1, 0),
        ("%i0 = vm.buffer.load.i32 %r0, %i0:1", 1 << 62, 0),
        ("vm.buffer.fill.i64 %r0, %i0:1, %i2:3, %i0:1", 1, i64::MAX),
        ("vm.buffer.copy %r0, %i0:1, %r0, %i0:1, %i2:3", -1, 2),
        ("%r1 = vm.buffer.clone %r0, %i0:1, %i2:3, %i4", 1, -1),
        ("%i0:1 = vm.buffer.hash %r0, %i0:1, %i2:3", -4, 8),
        ("%i0 = vm.global.load.indirect.i32 %i0", -4, 0),
    ] {
        assert_fails(run(&format!("{buffer}{op}"), a, b), Code::OutOfRange, "outside");
    }
}

#[test]
fn a_copy_may_overlap_itself() {
    let body = "%r0 = vm.const.ref.rodata 0\n%i4:5 = vm.const.i64 8\n%r0 = vm.buffer.clone %r0, %i0:1, %i4:5, %i4\n\
                %i4:5 = vm.const.i64 6\nvm.buffer.copy %r0, %i0:1, %r0, %i2:3, %i4:5\n\
                %i0:1 = vm.buffer.load.i64 %r0, %i0:1";
    assert_eq!(run(body, 0, 2).unwrap().to_le_bytes(), [1, 2, 1, 2, 3, 4, 5, 6]);
}

#[test]
fn huge_allocations_are_errors() {
    let list = "%r0 = vm.list.alloc %i2 : !vm.list<i32>\n";
    for (body, size) in [
        ("%r0 = vm.buffer.alloc %i0:1, %i2".to_owned(), -100),
        ("%r0 = vm.buffer.alloc %i0:1, %i2".to_owned(), 1 << 40),
        ("%r0 = vm.list.alloc %i0 : !vm.list<i32>".to_owned(), -1),
        (format!("{list}vm.list.reserve %r0, %i0"), i32::MAX.into()),
        (format!("{list}vm.list.resize %r0, %i0"), i32::MAX.into()),
    ] {
        assert_fails(run(&body, size, 0), Code::ResourceExhausted, "at most");
    }
}

#[test]
fn endless_recursion_is_an_error_and_the_context_survives() {
    let mut context = program(
        "vm.cond_br %i0, ^bb1(), ^bb2()\n^bb1:\n%i0 = vm.call @f(%i0, %i2)\nvm.br ^bb2()\n^bb2:",
    );
    assert_fails(call(&mut context, "f", &[I64(1), I64(0)]), Code::ResourceExhausted, "recurse");
    assert_eq!(call(&mut context, "f", &[I64(0), I64(0)]).unwrap(), [I64(0)]);
}

#[test]
fn deeply_nested_lists_are_freed_without_recursion() {
    let nest = "%i4 = vm.const.i32 1\nvm.br ^bb1()\n^bb1:\n%r1 = vm.list.alloc %i4 : !vm.list<!vm.opaque>\n\
                vm.list.resize %r1, %i4\nvm.list.set.ref %r1, %i2, %R0\n%i0 = vm.sub.i32 %i0, %i4\n\
                vm.cond_br %i0, ^bb1(%R1->%r0), ^bb2()\n^bb2:";
    assert_eq!(run(nest, 100_000, 0).unwrap(), 0);
}

#[test]
fn an_endless_loop_can_be_stopped() {
    let mut context = program("vm.br ^bb1()\n^bb1:\nvm.cond_br %i0, ^bb1(), ^bb2()\n^bb2:");
    let (endless, brief) = ([I64(1), I64(0)], [I64(0), I64(0)]);
    let (canceller, moment) = (context.canceller(), Duration::from_millis(20));
    thread::scope(|scope| {
        scope.spawn(|| {
            thread::sleep(moment);
            canceller.cancel();
        });
        assert_fails(call(&mut context, "f", &endless), Code::Cancelled, "cancelled");
    });
    call(&mut context, "f", &brief).unwrap();

    canceller.cancel();
    canceller.reset();
    context.set_deadline(Some(Instant::now() + moment));
    assert_fails(call(&mut context, "f", &endless), Code::DeadlineExceeded, "deadline");
    context.set_deadline(None);
    call(&mut context, "f", &brief).unwrap();
}

#[test]
fn work_on_whole_buffers_and_lists_can_be_stopped_without_a_loop() {
    let stop = NativeModule::<Canceller>::builder("host", 0).function("stop", "0v_v", |it, _| {
        it.cancel();
        Ok(())
    });
    let stop = stop.build().unwrap();
    for operation in [
        "vm.buffer.fill.i8 %r0, %i0:1, %i0:1, %i0",
        "%i0:1 = vm.buffer.hash %r0, %i0:1, %i0:1",
        "vm.list.resize %r1, %i0",
    ] {
        let mut context = Context::new();
        context.add_native(&stop, context.canceller());
        let source = format!(
            "vm.module @m version 0\nvm.type i32\nvm.import @host.stop cconv \"0v_v\"\n\
             vm.export @f\nvm.func @f(%i0:1: i64) -> () {{\n^bb0:\n\
             %r0 = vm.buffer.alloc %i0:1, %i0\n%r1 = vm.list.alloc %i0 : !vm.list<i32>\n\
             vm.call @host.stop()\n{operation}\nvm.return\n}}"
        );
        context.add_module(&module(&source)).unwrap();
        assert_fails(call(&mut context, "f", &[I64(0)]), Code::Cancelled, "cancelled");
    }
}

#[test]
fn a_deadline_also_ends_an_endless_deinit() {
    let source = "vm.module @m version 0\nvm.export @__deinit\nvm.func @__deinit() -> () {\n\
                  ^bb0:\nvm.br ^bb0()\n^bb1:\nvm.return\n}";
    let mut context = context_of(&module(source));
    context.set_deadline(Some(Instant::now()));
    let (sender, receiver) = std::sync::mpsc::channel();
    thread::spawn(move || {
        drop(context);
        sender.send(())
    });
    assert_eq!(receiver.recv_timeout(Duration::from_secs(60)), Ok(()));
}

#[test]
fn a_failure_with_no_status_does_not_run_off_the_end() {
    let source = "vm.module @m version 0\nvm.export @f\nvm.func @f(%i0: i32) -> () {\n^bb0:\nvm.fail %i0, \"\"\n}";
    let mut context = context_of(&module(source));
    assert_fails(call(&mut context, "f", &[I32(0)]), Code::FailedPrecondition, "past its end");
    assert_fails(call(&mut context, "f", &[I32(5)]), Code::NotFound, "failed with NOT_FOUND");
    assert_fails(call(&mut context, "f", &[I32(-1)]), Code::Unknown, "failed");
}

#[test]
fn compiled_code_passes_wide_values_and_says_where_it_failed() {
    let source = r#"vm.module @m {
  vm.func private @mix(%a: i32, %b: i64, %c: f32, %d: f64) -> (f32, f64, i32, i64)
      attributes {inlining_policy = #util.inline.never} {
    vm.return %c, %d, %a, %b : f32, f64, i32, i64
  }
  vm.export @f
  vm.func @f(%a: i32, %b: i64, %c: f32, %d: f64) -> (f32, f64, i32, i64) {
    %r:4 = vm.call @mix(%a, %b, %c, %d) : (i32, i64, f32, f64) -> (f32, f64, i32, i64)
    vm.cond_br %a, ^good, ^bad
  ^good:
    vm.return %r#0, %r#1, %r#2, %r#3 : f32, f64, i32, i64
  ^bad:
    %status = vm.const.i32 9
    vm.fail %status, "zero \1B is no good"
  }
}"#;
    let module = Module::from_bytes(compile(source, &["--compile-mode=vm"])).unwrap();
    assert!(module.disassemble().to_string().contains("vm.call"));
    let mut context = context_of(&module);
    let results = call(&mut context, "f", &[I32(3), I64(-5 << 40), F32(0.5), F64(0.1)]).unwrap();
    assert_eq!(results, [F32(0.5), F64(0.1), I32(3), I64(-5 << 40)]);
    let error = call(&mut context, "f", &[I32(0), I64(0), F32(0.0), F64(0.0)]).unwrap_err();
    assert_eq!(error.code(), Code::FailedPrecondition);
    assert_eq!(error.message(), r"zero \u{1b} is no good (in m.f at test.mlir:14:5)");
}

#[test]
fn the_host_uses_lists_and_buffers_safely() {
    let list = List::new();
    list.push(7_i64).unwrap();
    list.push(Buffer::from(vec![1, 2, 3])).unwrap();
    list.resize(3).unwrap();
    assert_eq!((list.get(0).unwrap(), list.get(2).unwrap()), (I64(7), Value::NULL));
    assert_fails(list.set(3, 0), Code::OutOfRange, "index 3 is outside a vm.list of 3");

    let element = list.get(1).unwrap();
    let buffer = element.downcast::<Buffer>().unwrap();
    buffer.write().unwrap()[1] = 9;
    assert_eq!((&*buffer.read(), &*buffer.read()), (&[1, 9, 3][..], &[1, 9, 3][..]));
    assert!(buffer.constant().is_none() && element.downcast::<List>().is_none());
}
