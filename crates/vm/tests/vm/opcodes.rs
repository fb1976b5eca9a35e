//! Every opcode, with its edge values, against IREE's runtime.
//!
//! Registers have no types, so each test function takes three 64-bit patterns in %i0, %i2 and %i4,
//! and leaves one in %i6. Inputs on which IREE crashes or errs are in `faults.rs` instead.

#[allow(dead_code)]
#[path = "../../src/isa/table.rs"]
mod table;

use std::collections::HashSet;
use std::fmt::Write;
use std::fs;

use halvik_vm::{Context, Module, NativeModule, Value};
use table::{Field, ROWS, Row};

use crate::tools::{assemble, output, tool};

struct Test {
    name: String,
    body: String,
    inputs: Vec<[i64; 3]>,
    /// The result's type, if it is a float that may differ in its NaN's bits.
    float: Option<Field>,
}

fn edge_values(field: Field) -> Vec<i64> {
    let floats = [
        0.0,
        -0.0,
        1.0,
        -1.0,
        0.1,
        0.49999997,
        0.5,
        -0.5,
        1.5,
        2.5,
        -2.5,
        3.0,
        -7.25,
        100.0,
        16_777_216.0,
        3e9,
        1e19,
        -1e30,
        1e-42,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ];
    let small = [
        0,
        1,
        -1,
        2,
        -7,
        31,
        32,
        63,
        64,
        0x80,
        0xFF,
        0x8000,
        0x1234_5678,
        i32::MAX.into(),
        i32::MIN.into(),
    ];
    match field {
        Field::I32 => small.to_vec(),
        Field::I64 => {
            [&small[..], &[0xFFFF_FFFF, 1 << 32, (1 << 53) + 1, i64::MAX, i64::MIN]].concat()
        }
        Field::F32 => {
            floats.iter().map(|&x| x as f32).chain([f32::MAX]).map(|x| x.to_bits().into()).collect()
        }
        _ => floats.into_iter().chain([f64::MAX, 5e-324]).map(|x| x.to_bits() as i64).collect(),
    }
}

fn grid(axes: &[Vec<i64>]) -> Vec<[i64; 3]> {
    axes.iter().enumerate().fold(vec![[0; 3]], |points, (index, axis)| {
        let with = |mut point: [i64; 3], value| {
            point[index] = value;
            point
        };
        points.iter().flat_map(|&point| axis.iter().map(move |&value| with(point, value))).collect()
    })
}

fn register(field: Field, low: usize) -> String {
    match field {
        Field::I64 | Field::F64 => format!("%i{low}:{}", low + 1),
        _ => format!("%i{low}"),
    }
}

fn float(field: Field, bits: i64) -> f64 {
    if field == Field::F32 {
        f32::from_bits(bits as u32).into()
    } else {
        f64::from_bits(bits as u64)
    }
}

/// Whether IREE's C code has a defined answer, which is the right one.
fn peer_can_answer(row: &Row, [a, b, _]: [i64; 3]) -> bool {
    let parts: Vec<_> = row.name.split('.').collect();
    match parts[..] {
        ["div" | "rem", "i32", _] => b != 0 && (a, b) != (i32::MIN.into(), -1),
        ["div" | "rem", "i64", _] => b != 0 && (a, b) != (i64::MIN, -1),
        // IREE loses the sign of this zero.
        ["round", _, "even"] => float(row.fields[0], a) != -0.5,
        ["fpowi", _] => i32::try_from(b).is_ok(),
        ["cast", from @ ("f32" | "f64"), to] => {
            let value = float(row.fields[0], a);
            let through_f32 = from == "f64" && to.ends_with("32");
            let limit = if (from, to) == ("f32", "ui64") { 2_f64.powi(64) } else { 2_f64.powi(63) };
            value.abs() < limit
                && (!through_f32 || f64::from(value as f32).round() == value.round())
        }
        _ => true,
    }
}

/// A test for each operation from numbers to a number.
fn arithmetic_tests() -> impl Iterator<Item = Test> {
    let is_number =
        |field: &Field| matches!(field, Field::I32 | Field::I64 | Field::F32 | Field::F64);
    let rows = ROWS.iter().filter(move |row| row.has_result && row.fields.iter().all(is_number));
    rows.filter(|row| !row.name.starts_with("global")).map(|row| {
        let (&result, inputs) = row.fields.split_last().unwrap();
        let operands: Vec<_> =
            inputs.iter().enumerate().map(|(index, &field)| register(field, 2 * index)).collect();
        let operands = match &operands[..] {
            [condition, a, b] if row.name.starts_with("select") => {
                format!("{condition} ? {a} : {b}")
            }
            // The assembler wants only the low half of this one's 64-bit exponent named.
            [base, _] if row.name == "fpowi.f32" => format!("{base}, %i2"),
            _ => operands.join(", "),
        };
        let step = if inputs.len() == 3 { 2 } else { 1 };
        let axes: Vec<_> = inputs
            .iter()
            .map(|&field| edge_values(field).into_iter().step_by(step).collect())
            .collect();
        Test {
            name: row.name.replace('.', "_"),
            body: format!(
                "%i6:7 = vm.const.i64 -1\n{} = vm.{} {operands}\nvm.return %i6\n",
                register(result, 6),
                row.name
            ),
            inputs: grid(&axes).into_iter().filter(|&point| peer_can_answer(row, point)).collect(),
            float: matches!(result, Field::F32 | Field::F64).then_some(result),
        }
    })
}

/// The tests in `opcodes.txt`, whose first lines give its form.
fn written_tests() -> Vec<Test> {
    let mut tests = Vec::new();
    for text in include_str!("programs/opcodes.txt").split("\n== ").skip(1) {
        let (heading, body) = text.split_once('\n').unwrap();
        let mut columns = heading.split('|').map(str::trim);
        let (name, axes) = (columns.next().unwrap(), columns.collect::<Vec<_>>());
        let types =
            [("i32", Field::I32), ("i64", Field::I64), ("f32", Field::F32), ("f64", Field::F64)];
        for (type_name, field) in &types[..if name.contains("$T") { 4 } else { 1 }] {
            let fill = |text: &str| {
                let text = text.replace("$T", type_name);
                (0..16).rev().fold(text, |text, low| {
                    text.replace(&format!("${low}"), &register(*field, low))
                })
            };
            let axis = |&text: &&str| match text {
                "*" => edge_values(*field),
                _ => text.split_whitespace().map(|number| number.parse().unwrap()).collect(),
            };
            let inputs = grid(&axes.iter().map(axis).collect::<Vec<_>>());
            tests.push(Test { name: fill(name), body: fill(body), inputs, float: None });
        }
    }
    tests
}

fn source(tests: &[Test]) -> String {
    let mut source = include_str!("programs/opcodes.txt").split("\n== ").next().unwrap().to_owned();
    for Test { name, body, .. } in tests {
        let parameters = "%i0:1: i64, %i2:3: i64, %i4:5: i64";
        write!(source, "\nvm.export @{name}\nvm.func @{name}({parameters}) -> (i64) {{\n").unwrap();
        write!(source, "^bb0:\n%i6:7 = vm.const.i64.zero\n{body}\n}}\n").unwrap();
    }
    source
}

/// Assembles the tests. IREE's assembler cannot write `vm.switch.ref`, so each goes in as a
/// `vm.print` of the same size, which is then overwritten.
fn build(tests: &[Test]) -> Vec<u8> {
    let source = source(tests);
    let types: Vec<_> = source.lines().filter_map(|line| line.strip_prefix("vm.type ")).collect();
    let mut patches = Vec::new();
    let stand_in = |line: &str| {
        let words: Vec<_> =
            line.split([' ', ',', '[', ']']).filter(|word| !word.is_empty()).collect();
        let [result, "=", "vm.switch.ref", index, ref cases @ .., "else", default, ":", name] =
            words[..]
        else {
            return line.to_owned();
        };
        let number = |register: &str| register[2..].parse::<u8>().unwrap();
        let type_index = types.iter().position(|&other| other == name).unwrap() as u8;
        let marker = format!("#{:04}#", patches.len());
        let line = format!("vm.print \"{marker}\", {}, {result}", cases.join(", "));
        patches
            .push((marker, [0x21, number(index), 0, type_index, 0, 0, 0, number(default), 0x80]));
        line
    };
    let mut bytes = assemble(&source.lines().map(stand_in).collect::<Vec<_>>().join("\n"));
    for (marker, head) in patches {
        let end = bytes.windows(6).position(|window| window == marker.as_bytes()).unwrap() + 6;
        bytes[end - head.len()..end].copy_from_slice(&head);
        // The list's last register becomes the result.
        bytes[end.next_multiple_of(2)] -= 1;
    }
    bytes
}

/// A module with each operation that is more than arithmetic.
pub fn written_module() -> Vec<u8> {
    build(&written_tests())
}

fn all_tests() -> Vec<Test> {
    arithmetic_tests().chain(written_tests()).collect()
}

/// Whether two results are the same float: both NaN, or for the functions that C libraries
/// approximate, within two units in the last place.
fn same_float(test: &Test, ours: &str, theirs: &str) -> bool {
    let (Some(field), Ok(a), Ok(b)) = (test.float, ours.parse::<i64>(), theirs.parse::<i64>())
    else {
        return false;
    };
    let approximate = ["atan", "cos", "sin", "exp", "log", "pow", "tanh", "erf"];
    let approximate = approximate.iter().any(|name| test.name.starts_with(name));
    // IREE fuses `fma` where the processor does by default.
    let fused = test.name.starts_with("fma") && !cfg!(target_arch = "x86_64");
    float(field, a).is_nan() && float(field, b).is_nan()
        || (approximate || fused) && a.abs_diff(b) <= 2
}

#[test]
fn every_result_agrees_with_iree() {
    let tests = all_tests();
    let bytes = build(&tests);
    let calls: Vec<_> =
        tests.iter().flat_map(|test| test.inputs.iter().map(move |input| (test, input))).collect();

    let folder = tempfile::tempdir().unwrap();
    let lines: Vec<_> =
        calls.iter().map(|(test, [a, b, c])| format!("{} {a} {b} {c}", test.name)).collect();
    fs::write(folder.path().join("test.vmfb"), &bytes).unwrap();
    fs::write(folder.path().join("calls"), lines.join("\n")).unwrap();
    let script = include_str!("peer.py");
    let answers = output(tool("python").current_dir(folder.path()).args([
        "-c",
        script,
        "test.vmfb",
        "calls",
    ]));
    let answers = String::from_utf8(answers).unwrap();
    assert_eq!(answers.lines().count(), calls.len());

    // What IREE's `hal` does when it is given no fences but null ones.
    let hal = NativeModule::builder("hal", 7)
        .function("fence.join", "0ICrD_r", |(), call| {
            call.push(Value::NULL);
            Ok(())
        })
        .function("fence.await", "0iICrD_i", |(), call| {
            call.push(0);
            Ok(())
        });
    let mut context = Context::new();
    context.add_native(&hal.build().unwrap(), ());
    context.add_module(&Module::from_bytes(bytes).unwrap()).unwrap();

    // IREE's synchronous calls never come back from a `vm.yield`, so this one is worked out here.
    let yielded = crate::tools::call(&mut context, "yield_then_add", &[Value::I32(20)]);
    assert_eq!(yielded.unwrap(), [Value::I32(40)]);

    let mut differences = Vec::new();
    for ((test, input), theirs) in calls.iter().zip(answers.lines()) {
        let ours =
            match crate::tools::call(&mut context, &test.name, &input.map(Value::I64)).as_deref() {
                Ok([Value::I64(result)]) => result.to_string(),
                Ok(other) => panic!("{} returned {other:?}", test.name),
                Err(error) => error.code().to_string(),
            };
        if ours != theirs && !same_float(test, &ours, theirs) {
            differences.push(format!("{} {input:X?}: {ours}, but IREE has {theirs}", test.name));
        }
    }
    assert!(
        differences.is_empty(),
        "{} of {} differ:\n{}",
        differences.len(),
        calls.len(),
        differences.join("\n")
    );
}

#[test]
fn every_opcode_has_a_case() {
    let tests = all_tests();
    assert!(tests.iter().all(|test| !test.inputs.is_empty()));
    let text = Module::from_bytes(build(&tests)).unwrap().disassemble().to_string();
    let used: HashSet<_> =
        text.split_whitespace().filter_map(|word| word.strip_prefix("vm.")).collect();
    // A block's marker is written as its label.
    let missing: Vec<_> = ROWS
        .iter()
        .map(|row| row.name)
        .filter(|&name| name != "block" && !used.contains(name))
        .collect();
    assert!(missing.is_empty(), "no test uses {missing:?}");
}
