//! Each microkernel beside plain loops.

use halvik_base::{Code, Result};
use halvik_vm::Value::{I32, I64};
use halvik_vm::{Buffer, Context, Value};

fn call(name: &str, arguments: &[&[Value]]) -> Result<Vec<Value>> {
    let mut context = Context::new();
    context.add_native(halvik_vmvx::module()?, ());
    context.call(&context.function(&format!("vmvx.{name}"))?, &arguments.concat())
}

fn numbers(numbers: &[i64]) -> Vec<Value> {
    numbers.iter().copied().map(I64).collect()
}

/// A buffer of these elements, and then its offset and strides.
fn matrix<T: bytemuck::Pod>(elements: &[T], layout: &[i64]) -> Vec<Value> {
    let buffer = Buffer::from(bytemuck::cast_slice::<_, u8>(elements).to_vec());
    [vec![buffer.into()], numbers(layout)].concat()
}

fn elements<T: bytemuck::Pod>(matrix: &[Value]) -> Vec<T> {
    bytemuck::pod_collect_to_vec(&matrix[0].downcast::<Buffer>().unwrap().read())
}

fn counting(length: usize) -> Vec<i32> {
    (0..length as i32).map(|it| it * 37 % 201 - 100).collect()
}

#[test]
fn operands_can_be_transposed_or_broadcast() {
    let (a, b) = (counting(3 * 70 + 2), counting(70));
    let result = matrix(&[9; 3 * 71], &[0, 71, 1]);
    call(
        "sub.2d.i32",
        &[&matrix(&a, &[2, 1, 3]), &matrix(&b, &[0, 0, 1]), &result, &numbers(&[3, 70])],
    )
    .unwrap();
    let at = |row: usize, column: usize| {
        if column < 70 { a[2 + row + 3 * column] - b[column] } else { 9 }
    };
    assert_eq!(
        elements::<i32>(&result),
        Vec::from_iter((0..3 * 71).map(|it| at(it / 71, it % 71)))
    );
}

#[test]
fn each_operation_gives_what_rust_does() {
    let of = |name: &str, operands: &[u32]| {
        let result = matrix(&[0_u32], &[0, 1, 1]);
        let operands = Vec::from_iter(operands.iter().flat_map(|&it| matrix(&[it], &[0, 1, 1])));
        call(name, &[&operands, &result, &numbers(&[1, 1])]).map(|_| elements::<u32>(&result)[0])
    };
    let (a, b) = (-77_i32, 5);
    let integers = [
        ("add", a + b),
        ("sub", a - b),
        ("mul", a * b),
        ("divs", a / b),
        ("and", a & b),
        ("or", a | b),
        ("xor", a ^ b),
        ("shl", a << b),
        ("shrs", a >> b),
        ("divu", (a as u32 / 5) as i32),
        ("shru", (a as u32 >> 5) as i32),
    ];
    for (name, expected) in integers {
        assert_eq!(
            of(&format!("{name}.2d.i32"), &[a as u32, 5]).unwrap(),
            expected as u32,
            "{name}"
        );
    }
    assert_eq!(of("ctlz.2d.i32", &[5]).unwrap(), 29);
    let floats: [(_, &[f32], _); 11] = [
        ("add", &[6.0, 1.5], 7.5),
        ("sub", &[6.0, 1.5], 4.5),
        ("mul", &[6.0, 1.5], 9.0),
        ("div", &[6.0, 1.5], 4.0),
        ("abs", &[-1.5], 1.5),
        ("neg", &[1.5], -1.5),
        ("ceil", &[-1.5], -1.0),
        ("floor", &[-1.5], -2.0),
        ("rsqrt", &[4.0], 0.5),
        ("exp", &[0.0], 1.0),
        ("log", &[1.0], 0.0),
    ];
    for (name, operands, expected) in floats {
        let found = of(&format!("{name}.2d.f32"), bytemuck::cast_slice(operands)).unwrap();
        assert_eq!(f32::from_bits(found), expected, "{name}");
    }
    for operands in [[1, 0], [1 << 31, u32::MAX]] {
        assert_eq!(of("divs.2d.i32", &operands).unwrap_err().code(), Code::InvalidArgument);
    }
}

#[test]
fn a_matrix_outside_its_buffer_is_refused_before_any_write() {
    for (layout, shape) in
        [([1, 2], [2, 2]), ([0, -1], [2, 1]), ([-1, 0], [1, 1]), ([0, 0], [1 << 40, 1])]
    {
        let result = matrix(&[0; 4], &layout);
        let error = call("fill.2d.x32", &[&[I32(7)], &result, &numbers(&shape)]).unwrap_err();
        assert_eq!((error.code(), elements::<i32>(&result)), (Code::OutOfRange, vec![0; 4]));
    }
    call("fill.2d.x32", &[&[I32(7)], &matrix(&[0; 0], &[5, 5]), &numbers(&[i64::MAX, 0])]).unwrap();
}

#[test]
fn a_matrix_is_packed_with_padding_and_unpacked_again() {
    let plain = counting(5 * 7);
    for (inner, outer) in [(false, false), (true, false), (false, true), (true, true)] {
        // Tiles of 2 rows and 4 columns, 3 down and 2 across.
        let [a, b] = if outer { [2, 3] } else { [3, 2] };
        let [c, d] = if inner { [4, 2] } else { [2, 4] };
        let flags = [I32(3 | i32::from(inner) << 8 | i32::from(outer) << 9)];
        let (tiled, sizes) = (matrix(&[0; 48], &[0, b * 8, 8]), numbers(&[a, b, c, d]));
        call(
            "pack",
            &[&matrix(&plain, &[0, 7, 1]), &tiled, &numbers(&[5, 7]), &sizes, &[I64(555)], &flags],
        )
        .unwrap();
        let expected = (0..48).map(|at| {
            let ([i, j], [k, l]) = ([at / 8 / b, at / 8 % b], [at % 8 / d, at % d]);
            let ([down, across], [y, x]) =
                (if outer { [j, i] } else { [i, j] }, if inner { [l, k] } else { [k, l] });
            let (row, column) = (down * 2 + y, across * 4 + x);
            if row < 5 && column < 7 { plain[(row * 7 + column) as usize] } else { 555 }
        });
        assert_eq!(elements::<i32>(&tiled), Vec::from_iter(expected));
        let again = matrix(&[0; 35], &[0, 7, 1]);
        call("unpack", &[&tiled, &again, &sizes, &numbers(&[5, 7]), &flags]).unwrap();
        assert_eq!(elements::<i32>(&again), plain);
    }
}

#[test]
fn tiled_products_match_sums_of_products() {
    let own =
        |role| call("query_tile_sizes.2d", &[&numbers(&[9, 9]), &[I32(0x100 | role)]]).unwrap();
    assert_eq!([1, 2, 3].map(own), [[16, 1], [16, 1], [16, 16]].map(|it| numbers(&it)));
    let (m, n, k) = (2, 3, 5);
    for ([m0, n0, k0], flags) in [[16, 16, 1], [3, 2, 4]]
        .into_iter()
        .flat_map(|it| [1, 2, 0x101, 0x102].map(|flags| (it, flags)))
    {
        let [a, b, first] = [m * k * m0 * k0, n * k * n0 * k0, m * n * m0 * n0].map(counting);
        let expected = first.iter().enumerate().map(|(at, &first)| {
            let (i, j, y, x) = (at / (n * m0 * n0), at / (m0 * n0) % n, at / n0 % m0, at % n0);
            let term = |l: usize| {
                a[((i * k + l / k0) * m0 + y) * k0 + l % k0]
                    * b[((j * k + l / k0) * n0 + x) * k0 + l % k0]
            };
            (0..k * k0).map(term).sum::<i32>() + if flags > 0xFF { first } else { 0 }
        });
        let is_float = flags & 0xFF == 1;
        let make = |values: &[i32], rows: usize, is_factor: bool| {
            let layout = [0, (values.len() / rows) as i64];
            match (is_float, is_factor) {
                (true, _) => matrix(&Vec::from_iter(values.iter().map(|&it| it as f32)), &layout),
                (false, true) => {
                    matrix(&Vec::from_iter(values.iter().map(|&it| it as i8)), &layout)
                }
                (false, false) => matrix(values, &layout),
            }
        };
        let (result, rest) = (make(&first, m, false), [m0, n0, k0, flags].map(|it| I32(it as i32)));
        call(
            "mmt4d",
            &[&make(&a, m, true), &make(&b, n, true), &result, &numbers(&[2, 3, 5]), &rest],
        )
        .unwrap();
        let found = match is_float {
            true => elements::<f32>(&result).into_iter().map(|it| it as i32).collect(),
            false => elements::<i32>(&result),
        };
        assert_eq!(found, Vec::from_iter(expected), "{m0}x{n0}x{k0}, {flags:#x}");
    }
}
