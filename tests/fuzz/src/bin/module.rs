//! Modules: loaded, verified, printed, surveyed, and run against imports that do nothing.
#![no_main]

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use halvik::vm::{Context, NativeModule, Parameter, Value, ValueType};
use halvik::{Code, Module, Requirements, Result};
use halvik_fuzz::{Capped, check_error, mutate_in_place};

/// Room for the most globals and registers that the VM's limits allow.
#[global_allocator]
static ALLOCATOR: Capped<{ 128 << 20 }> = Capped;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    exercise(data).inspect_err(check_error).ok();
});
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    mutate_in_place(data, size, most, seed)
});

fn exercise(data: &[u8]) -> Result<()> {
    let module = Module::from_bytes(data.to_vec())?;
    assert!(module.disassemble().to_string().starts_with("vm.module"));
    assert!(!Requirements::of(&module).to_string().contains(char::is_control));
    halvik::check_imports(&module).inspect_err(check_error).ok();
    // The survey is more patient, so it is kept from a module that is known to be slow.
    if run(&module).is_err_and(|error| error.code() == Code::DeadlineExceeded) {
        return Ok(());
    }
    halvik::parameters::needed_by(&module)?;
    for export in halvik::entry_points(&module).take(2) {
        assert!(!halvik::declaration(&module, export).contains(char::is_control));
    }
    Ok(())
}

fn sample(kind: ValueType, number: i32) -> Value {
    match kind {
        ValueType::I32 => number.into(),
        ValueType::I64 => i64::from(number).into(),
        ValueType::F32 => (number as f32).into(),
        ValueType::F64 => f64::from(number).into(),
        ValueType::Ref => Value::NULL,
    }
}

fn run(module: &Module) -> Result<()> {
    let mut providers = BTreeMap::<_, Vec<_>>::new();
    for import in module.imports() {
        let (provider, name) = import.name().split_once('.').unwrap_or_default();
        providers.entry(provider).or_default().push((name, import.signature()));
    }
    let mut context = Context::new();
    for (provider, imports) in providers {
        let mut native = NativeModule::builder(provider, u32::MAX);
        for (name, signature) in imports {
            let results = signature.results().to_vec();
            native = native.function(name, signature.as_str(), move |(), call| {
                while call.value().is_some() {}
                results.iter().for_each(|&kind| call.push(sample(kind, 0)));
                Ok(())
            });
        }
        context.add_native(&native.build()?, ());
    }
    context.set_deadline(Some(Instant::now() + Duration::from_millis(5)));
    context.add_module(module)?;
    for (export, number) in module.exports().iter().flat_map(|it| [(it, 1), (it, -1), (it, 8)]) {
        let argument = |parameter: &Parameter| match *parameter {
            Parameter::Value(kind) => sample(kind, number),
            Parameter::Span(_) => unreachable!("bytecode functions are not variadic"),
        };
        let arguments: Vec<_> = export.signature().parameters().iter().map(argument).collect();
        let function = context.function(export.name())?;
        match context.call(&function, &arguments) {
            Ok(results) => drop(format!("{results:?}")),
            Err(error) if error.code() == Code::DeadlineExceeded => return Err(error),
            Err(error) => {
                check_error(&error);
                assert!(!error.message().contains("the interpreter has no case"), "{error}");
            }
        }
    }
    Ok(())
}
