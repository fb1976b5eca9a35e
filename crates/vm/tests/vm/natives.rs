//! Native modules: their arguments, results and state, and when objects are released.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use halvik_base::{Code, Result, bail};
use halvik_vm::Value::{F32, F64, I32, I64};
use halvik_vm::{Call, Context, List, NativeModule, Object, Ref, Signature, Value};

use crate::tools::{assert_fails, call, module};

/// Wraps a shared handle, whose count shows whether it has been released.
struct Handle(Arc<()>);

impl Object for Handle {
    const TYPE_NAME: &'static str = "test.handle";

    fn is_same(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// A context whose `m.f` passes its ref to `host.f`, which has this body.
fn calling(body: impl Fn(&mut (), &mut Call<'_>) -> Result<()> + Send + Sync + 'static) -> Context {
    let mut context = Context::new();
    context.add_native(
        &NativeModule::builder("host", 0).function("f", "0r_i", body).build().unwrap(),
        (),
    );
    let source = "vm.module @m version 0\nvm.import @host.f cconv \"0r_i\"\nvm.export @f\n\
                  vm.func @f(%r0: !vm.ref<?>) -> (i32) {\n^bb0:\n%i0 = vm.call @host.f(%r0)\nvm.return %i0\n}";
    context.add_module(&module(source)).unwrap();
    context
}

#[test]
fn spans_arrive_in_order_from_a_program_and_from_the_host() {
    let host = NativeModule::<Vec<Value>>::builder("host", 0).function(
        "f",
        "0fCiDCIrDF_Ii",
        |seen, call| {
            seen.push(call.f32().into());
            for _ in 0..call.count() {
                seen.push(call.i32().into());
            }
            seen.extend(std::iter::from_fn(|| call.value()));
            call.push(-1_i64 << 40);
            call.push(true);
            Ok(())
        },
    );
    let mut context = Context::new();
    context.add_native(&host.build().unwrap(), Vec::new());
    context
        .add_module(&module(
            r#"vm.module @m version 0
vm.import @host.f cconv "0fCiDCIrDF_Ii"
vm.export @f
vm.func @f(%i0:1: i64, %i2:3: f64, %i4: f32, %i5: i32, %r0: !vm.ref<?>) -> (i64, i32) {
^bb0:
  %r1 = vm.const.ref.zero
  %i0, %i2 = vm.call.variadic @host.f segments[65535, 1, 2, 65535](%i4, %i5, %i0, %r1, %i0, %R0, %i2)
  vm.return %i0, %i2
}"#,
        ))
        .unwrap();
    let (list, wide) = (Value::from(List::new()), I64(3 << 33));
    let results =
        call(&mut context, "f", &[wide.clone(), F64(0.1), F32(1.5), I32(-7), list.clone()]);
    assert_eq!(results.unwrap(), [I64(-1 << 40), I32(1)]);
    let seen = std::mem::take(context.state_mut::<Vec<Value>>().unwrap());
    assert_eq!(seen, [F32(1.5), I32(-7), I32(2), wide.clone(), Value::NULL, wide, list, F64(0.1)]);

    call(&mut context, "host.f", &[F32(2.0), I32(2), I32(5), I32(6), I32(0), F64(3.0)]).unwrap();
    assert_eq!(
        context.state_mut::<Vec<Value>>().unwrap()[..],
        [F32(2.0), I32(5), I32(6), I32(0), F64(3.0)]
    );
    assert_fails(
        call(&mut context, "host.f", &[F32(2.0), I32(2), I32(5)]),
        Code::InvalidArgument,
        "a count",
    );
    assert_fails(
        call(&mut context, "host.f", &[F32(2.0), I32(-1)]),
        Code::InvalidArgument,
        "65535",
    );
}

#[test]
fn objects_are_checked_by_type_and_compared_by_identity() {
    let mut context = calling(|(), call| {
        let is_some = call.optional::<Handle>()?.is_some();
        call.push(is_some);
        Ok(())
    });
    let shared = Arc::new(());
    assert_eq!(call(&mut context, "f", &[Handle(shared.clone()).into()]).unwrap(), [I32(1)]);
    assert_eq!(call(&mut context, "f", &[Value::NULL]).unwrap(), [I32(0)]);
    let error = call(&mut context, "f", &[List::new().into()]).unwrap_err();
    assert_eq!(error.message(), "expected a test.handle, found a vm.list (in host.f from m.f)");
    assert_fails(Ref::NULL.get::<Handle>().map(drop), Code::InvalidArgument, "found null");

    assert_eq!(Ref::new(Handle(shared.clone())), Ref::new(Handle(shared.clone())));
    assert_ne!(Ref::new(Handle(shared)), Ref::new(Handle(Arc::default())));
    assert_ne!(Ref::new(List::new()), Ref::new(List::new()));
}

#[test]
fn a_function_that_breaks_its_signature_fails_the_call() {
    let mut context = calling(|(), call| {
        let number = call.i32();
        call.push(number);
        Ok(())
    });
    assert_fails(call(&mut context, "f", &[Value::NULL]), Code::Internal, "read other arguments");
    let mut context = calling(|(), call| {
        call.push(1_i64);
        Ok(())
    });
    assert_fails(call(&mut context, "f", &[Value::NULL]), Code::Internal, "returned (i64)");
    assert_fails(
        call(&mut calling(|(), _| Ok(())), "f", &[Value::NULL]),
        Code::Internal,
        "returned ()",
    );
}

#[test]
fn an_error_or_a_panic_leaves_the_context_usable_and_leaks_nothing() {
    let mut context = calling(|(), call| {
        call.push(1);
        match call.reference().type_name() {
            Some("test.handle") => bail!(Unavailable, "not now"),
            Some(_) => panic!("on purpose"),
            None => Ok(()),
        }
    });
    let shared = Arc::new(());
    assert_fails(
        call(&mut context, "f", &[Handle(shared.clone()).into()]),
        Code::Unavailable,
        "not now",
    );
    assert_eq!(Arc::strong_count(&shared), 1);

    let list = Value::from(List::from(vec![Handle(shared.clone()).into()]));
    assert!(catch_unwind(AssertUnwindSafe(|| call(&mut context, "f", &[list]))).is_err());
    assert_eq!(call(&mut context, "f", &[Value::NULL]).unwrap(), [I32(1)]);
    assert_eq!(Arc::strong_count(&shared), 1);
}

#[test]
fn objects_are_released_at_their_last_use() {
    let host = NativeModule::<Arc<()>>::builder("host", 0)
        .function("make", "0v_r", |shared, call| {
            call.push(Handle(shared.clone()));
            Ok(())
        })
        .function("use", "0r_v", |_, call| call.get::<Handle>().map(drop))
        .function("live", "0v_i", |shared, call| {
            call.push(Arc::strong_count(shared) as i32 - 2);
            Ok(())
        });
    let (shared, mut context) = (Arc::new(()), Context::new());
    context.add_native(&host.build().unwrap(), shared.clone());
    let source = r#"vm.module @m version 0
vm.import @host.make cconv "0v_r"
vm.import @host.use cconv "0r_v"
vm.import @host.live cconv "0v_i"
vm.func @forget(%r0: !vm.ref<?>) -> () {
^bb0:
  vm.return
}
vm.export @f
vm.func @f() -> (i32, i32, i32, i32) {
^bb0:
  %r0 = vm.call @host.make()
  %r1 = vm.call @host.make()
  %r2 = vm.call @host.make()
  %r3 = vm.call @host.make()
  vm.call @host.use(%r0)
  %i0 = vm.call @host.live()
  vm.call @host.use(%R0)
  %i1 = vm.call @host.live()
  vm.discard.refs %r1
  %i2 = vm.call @host.live()
  vm.call @forget(%R2)
  %i3 = vm.call @host.live()
  vm.return %i0, %i1, %i2, %i3
}"#;
    context.add_module(&module(source)).unwrap();
    assert_eq!(call(&mut context, "f", &[]).unwrap(), [I32(4), I32(3), I32(2), I32(1)]);
    assert_eq!(Arc::strong_count(&shared), 2);
}

#[test]
fn malformed_and_repeated_functions_are_refused() {
    let builder = || NativeModule::builder("host", 0).function("f", "0v_v", |(), _| Ok(()));
    assert_fails(
        builder().function("f", "0_", |(), _| Ok(())).build(),
        Code::AlreadyExists,
        "host.f was added twice",
    );
    for text in ["i_i", "0x_v", "0Ci_v", "0iD_v", "0CD_v", "0CCiDD_v", "0v_CiD", "0i_i_i"] {
        assert_fails(
            builder().function("g", text, |(), _| Ok(())).build(),
            Code::InvalidArgument,
            "host.g: expected",
        );
    }
    assert_eq!(
        Signature::parse("0rCiIDF_f").unwrap().to_string(),
        "(ref, (i32, i64)..., f64) -> (f32)"
    );
}
