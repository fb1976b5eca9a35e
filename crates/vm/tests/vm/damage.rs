//! Cut-off and bit-flipped modules give a result or an error, whether loaded, printed or run.

use std::time::{Duration, Instant};

use halvik_vm::{Context, Module, NativeModule, Parameter, Value, ValueType};

use crate::files::ZIPPED;

/// A seeded generator (SplitMix64).
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94D0_49BB_1331_11EB);
        ((mixed ^ mixed >> 31) % limit as u64) as usize
    }
}

fn sample(value_type: ValueType, number: i32) -> Value {
    match value_type {
        ValueType::I32 => number.into(),
        ValueType::I64 => i64::from(number).into(),
        ValueType::F32 => (number as f32).into(),
        ValueType::F64 => f64::from(number).into(),
        ValueType::Ref => Value::NULL,
    }
}

/// Does everything that can be done with a module. Says whether it loaded and linked.
fn exercise(bytes: Vec<u8>, random: &mut Random) -> bool {
    let Ok(module) = Module::from_bytes(bytes) else { return false };
    assert!(module.disassemble().to_string().starts_with("vm.module"));
    let hal = module.imports().iter().fold(NativeModule::builder("hal", 7), |hal, import| {
        let results = import.signature().results().to_vec();
        hal.function(
            import.name().trim_start_matches("hal."),
            import.signature().as_str(),
            move |(), call| {
                while call.value().is_some() {}
                results.iter().for_each(|&value_type| call.push(sample(value_type, 0)));
                Ok(())
            },
        )
    });
    let mut context = Context::new();
    let Ok(hal) = hal.build() else { return false };
    context.add_native(&hal, ());
    if context.add_module(&module).is_err() {
        return false;
    }
    for export in module.exports() {
        let argument = |parameter: &Parameter| match *parameter {
            Parameter::Value(value_type) => sample(value_type, random.below(3) as i32),
            Parameter::Span(_) => unreachable!("bytecode functions are not variadic"),
        };
        let arguments: Vec<_> = export.signature().parameters().iter().map(argument).collect();
        context.set_deadline(Some(Instant::now() + Duration::from_millis(2)));
        if let Err(error) = crate::tools::call(&mut context, export.name(), &arguments) {
            assert!(!error.message().contains("the interpreter has no case"), "{error}");
        }
    }
    true
}

/// Flips up to three bits in each of `rounds` copies, among the first `span` bytes.
fn flip_bits(original: &[u8], span: usize, rounds: usize, seed: u64) {
    let mut random = Random(seed);
    assert!(exercise(original.to_vec(), &mut random));
    let mut survivors = 0;
    for _ in 0..rounds {
        let mut bytes = original.to_vec();
        for _ in 0..=random.below(3) {
            bytes[random.below(span)] ^= 1 << random.below(8);
        }
        survivors += usize::from(exercise(bytes, &mut random));
    }
    // Otherwise the interpreter, or the verifier, has gone untested.
    assert!((rounds / 20..rounds * 19 / 20).contains(&survivors), "{survivors} of {rounds} ran");
}

#[test]
fn a_module_cut_off_before_its_last_constant_ends_is_refused() {
    let module = Module::from_bytes(&**ZIPPED).unwrap();
    let end = module.rodata().next().unwrap().as_ptr_range().end.addr() - ZIPPED.as_ptr().addr();
    for length in 0..ZIPPED.len() {
        assert_eq!(Module::from_bytes(&ZIPPED[..length]).is_ok(), length >= end, "{length} bytes");
    }
}

#[test]
fn flipped_bits_in_a_compiled_module_do_no_harm() {
    let module = Module::from_bytes(&**ZIPPED).unwrap();
    let tables = module.rodata().next().unwrap().as_ptr().addr() - ZIPPED.as_ptr().addr();
    flip_bits(&ZIPPED, tables, 10_000, 1);
}

#[test]
fn flipped_bits_in_every_kind_of_operation_do_no_harm() {
    let bytes = crate::opcodes::written_module();
    flip_bits(&bytes, bytes.len(), 1_000, 2);
}
