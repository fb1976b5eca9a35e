//! Linking modules into a context, and calling them from the host.

use std::sync::mpsc::{Sender, channel};

use halvik_base::Code;
use halvik_vm::Value::{I32, I64};
use halvik_vm::{Context, Function, Module, NativeModule, Value};

use crate::tools::{assert_fails, call, compile, context_of, module};

const COUNTER: &str = "vm.module @counter version 3
vm.export @__init
vm.func @__init() -> () {
^bb0:
  %i0:1 = vm.const.i64 100
  vm.global.store.i64 %i0:1, .rwdata[0]
  vm.return
}
vm.export @add
vm.func @add(%i0:1: i64) -> (i64) {
^bb0:
  %i2:3 = vm.global.load.i64 .rwdata[0]
  %i0:1 = vm.add.i64 %i0:1, %i2:3
  vm.global.store.i64 %i0:1, .rwdata[0]
  vm.return %i0
}";

fn importing(import: &str, signature: &str) -> Module {
    module(&format!(
        "vm.module @user version 0\nvm.import {import} cconv \"{signature}\"\nvm.export @f\n\
         vm.func @f(%i0:1: i64) -> (i64) {{\n^bb0:\n%i0 = vm.call {}(%i0)\nvm.return %i0\n}}",
        import.trim_start_matches("optional ")
    ))
}

#[test]
fn types_can_cross_threads() {
    fn shared<T: Send + Sync>() {}
    shared::<(Module, NativeModule<Sender<()>>, Function, Value)>();
    let mut context = context_of(&module(COUNTER));
    let results = std::thread::spawn(move || call(&mut context, "add", &[I64(1)])).join().unwrap();
    assert_eq!(results.unwrap(), [I64(101)]);
}

#[test]
fn a_module_added_later_shares_the_globals_of_its_own_context() {
    let counter = module(COUNTER);
    assert_eq!(counter.version(), 3);
    let (mut first, mut second) = (context_of(&counter), context_of(&counter));
    let add = first.function("counter.add").unwrap();
    assert_eq!(first.call(&add, &[I64(1)]).unwrap(), [I64(101)]);
    first.add_module(&importing("@counter.add", "0I_I")).unwrap();
    assert_eq!(call(&mut first, "user.f", &[I64(1 << 40)]).unwrap(), [I64(101 + (1 << 40))]);
    assert_eq!(first.call(&add, &[I64(-1 << 40)]).unwrap(), [I64(101)]);
    assert_eq!(call(&mut second, "add", &[I64(0)]).unwrap(), [I64(100)]);
    assert_fails(second.call(&add, &[I64(0)]), Code::InvalidArgument, "another context");
}

#[test]
fn names_and_arguments_are_checked() {
    let mut context = context_of(&module(COUNTER));
    assert_fails(context.function("sub"), Code::NotFound, "\"sub\"; the functions are: add");
    assert_fails(
        call(&mut context, "add", &[]),
        Code::InvalidArgument,
        "takes 1 argument, but got 0",
    );
    assert_fails(call(&mut context, "add", &[I64(1), I64(2)]), Code::InvalidArgument, "but got 2");
    assert_fails(
        call(&mut context, "add", &[I32(1)]),
        Code::InvalidArgument,
        "expected i64, found i32",
    );
}

#[test]
fn imports_are_resolved_by_name_and_signature() {
    let answer = |number: i64| {
        move |(): &mut (), call: &mut halvik_vm::Call<'_>| {
            call.push(number);
            Ok(())
        }
    };
    let host = NativeModule::builder("host", 0).function("f", "0i_I", answer(32)).function(
        "f",
        "0I_I",
        answer(64),
    );
    let mut context = Context::new();
    context.add_native(&host.build().unwrap(), ());
    for (signature, expected) in [("0i_I", 32), ("0I_I", 64)] {
        context.add_module(&importing("@host.f", signature)).unwrap();
        assert_eq!(call(&mut context, "f", &[I64(0)]).unwrap(), [I64(expected)]);
    }
    let mismatch = context.add_module(&importing("@host.f", "0F_I"));
    assert_fails(
        mismatch,
        Code::Incompatible,
        "host.f with the signature `0F_I`, but here it has `0i_I`, `0I_I`",
    );
    assert_fails(
        context.add_module(&importing("@host.g", "0I_I")),
        Code::NotFound,
        "host.g with the signature `0I_I`",
    );
    context.add_module(&importing("optional @host.g", "0I_I")).unwrap();
    assert_fails(call(&mut context, "f", &[I64(0)]), Code::NotFound, "optional import host.g");
}

#[test]
fn dependencies_need_their_minimum_version() {
    let source = "vm.module @user {
  vm.import private @host.f() attributes {minimum_version = 5 : i32}
  vm.export @f
  vm.func @f() {
    vm.call @host.f() : () -> ()
    vm.return
  }
}";
    let user = Module::from_bytes(compile(source, &["--compile-mode=vm"])).unwrap();
    let host = |version| {
        NativeModule::builder("host", version)
            .function("f", "0v_v", |(), _| Ok(()))
            .build()
            .unwrap()
    };
    let mut context = Context::new();
    assert_fails(context.add_module(&user), Code::NotFound, "needs a module named `host`");
    context.add_native(&host(4), ());
    assert_fails(
        context.add_module(&user),
        Code::Incompatible,
        "version 5 or later of `host`, but version 4",
    );
    context.add_native(&host(5), ());
    context.add_module(&user).unwrap();
}

#[test]
fn hooks_run_in_order_and_a_failed_module_is_left_out() {
    let log =
        NativeModule::<Sender<i32>>::builder("log", 0).function("note", "0i_v", |sender, call| {
            sender.send(call.i32()).unwrap();
            Ok(())
        });
    let hooked = |number: i32, end: &str| {
        let hook = |name: &str, number: i32, end: &str| {
            format!(
                "vm.export @{name}\nvm.func @{name}() -> () {{\n^bb0:\n%i0 = vm.const.i32 {number}\n\
                 vm.call @log.note(%i0)\n{end}\n}}\n"
            )
        };
        let hooks = hook("__init", number, end) + &hook("__deinit", -number, "vm.return");
        module(&format!(
            "vm.module @m{number} version 0\nvm.import @log.note cconv \"0i_v\"\n{hooks}"
        ))
    };
    let (sender, receiver) = channel();
    let mut context = Context::new();
    context.add_native(&log.build().unwrap(), sender);
    context.add_module(&hooked(1, "vm.return")).unwrap();
    assert_fails(
        context.add_module(&hooked(9, "vm.fail %i0, \"no\"")),
        Code::FailedPrecondition,
        "no (in m9.__init)",
    );
    assert!(context.function("m9.__init").is_err());
    context.add_module(&hooked(2, "vm.return")).unwrap();
    drop(context);
    assert_eq!(receiver.iter().collect::<Vec<_>>(), [1, 9, 2, -2, -1]);
}
