//! Arrays as text. The bits are from the IEEE 754 and OCP 8-bit floating point specifications.

use halvik::{Array, Tolerance};

fn parse(text: &str) -> Array {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

#[test]
fn each_type_has_its_bits_and_prints_as_it_was_written() {
    let cases: [(&str, &[u8]); 17] = [
        ("3xi1=1 0 1", &[1, 0, 1]),
        ("2xi8=-128 127", &[0x80, 0x7f]),
        ("ui16=65535", &[0xff, 0xff]),
        ("si32=-2", &[0xfe, 0xff, 0xff, 0xff]),
        ("ui64=18446744073709551615", &[0xff; 8]),
        ("3xi4=1 -2 7", &[0xe1, 0x07]),
        ("2xf16=1.5 -inf", &[0x00, 0x3e, 0x00, 0xfc]),
        ("bf16=-2", &[0x00, 0xc0]),
        ("f32=0.1", &[0xcd, 0xcc, 0xcc, 0x3d]),
        ("f64=1e300", &[0x9c, 0x75, 0x00, 0x88, 0x3c, 0xe4, 0x37, 0x7e]),
        ("cf64=1-2j", &[0, 0, 0x80, 0x3f, 0, 0, 0, 0xc0]),
        ("4xf8E4M3FN=448 -0 0.001953125 NaN", &[0x7e, 0x80, 0x01, 0x7f]),
        ("2xf8E5M2=57344 inf", &[0x7b, 0x7c]),
        ("2xf8E3M4=0x10 0xC4", &[0x10, 0xc4]),
        ("2xf4E2M1FN=0x3 0xC", &[0xc3]),
        ("cf32=0x40003C00", &[0x00, 0x3c, 0x00, 0x40]),
        ("2x*16=ABCD 0100", &[0xab, 0xcd, 0x01, 0x00]),
    ];
    for (text, bytes) in cases {
        assert_eq!(parse(text).bytes(), bytes, "{text}");
        assert_eq!(parse(text).to_string(), text);
    }
}

#[test]
fn brackets_follow_the_shape() {
    let cube = parse("2x2x2xi8=1 2 3 4 5 6 7 8");
    assert_eq!(cube.to_string(), "2x2x2xi8=[[1 2][3 4]][[5 6][7 8]]");
    assert_eq!(cube.abridged(3).to_string(), "2x2x2xi8=[[1 2][3...");
    assert_eq!(parse("2x1xi8=7").to_string(), "2x1xi8=[7][7]");
    assert_eq!(parse("0x5xf32").to_string(), "0x5xf32=");
}

#[test]
fn an_integer_must_fit() {
    assert_eq!(parse("i8=255"), parse("i8=-1"));
    for text in ["i8=256", "si8=128", "ui8=-1", "i1=2", "i32=0.5", "i64=1e19", "i8=--1"] {
        assert!(text.parse::<Array>().is_err(), "{text}");
    }
}

#[test]
fn a_number_is_not_taken_for_bits() {
    for text in ["f8E3M4=10", "f8E4M3=1.5", "f4E2M1FN=0x10", "cf32=1"] {
        assert!(text.parse::<Array>().unwrap_err().message().contains("as bits"), "{text}");
    }
}

#[test]
fn only_nan_matches_nan_and_only_infinity_matches_infinity() {
    let matches = |found: &str, expected: &str| {
        let found = parse(found);
        found.check_matches(&parse(expected), Tolerance::of(found.element_type())).is_ok()
    };
    assert!(matches("3xf32=nan inf 1", "3xf32=nan inf 1.00005"));
    assert!(!matches("f32=nan", "f32=1") && !matches("f32=1", "f32=nan"));
    assert!(!matches("f32=3e38", "f32=inf") && !matches("f32=-inf", "f32=inf"));
}

#[test]
fn a_damaged_npy_file_is_an_error_or_an_array() {
    let mut whole = Vec::new();
    parse("2x3xf32=1").write_npy(&mut whole).unwrap();
    for length in 0..whole.len() {
        assert!(Array::read_npy(&whole[..length]).is_err(), "cut at {length}");
    }
    for bit in 0..whole.len() * 8 {
        let mut damaged = whole.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        if let Ok(array) = Array::read_npy(&damaged[..]) {
            assert!(array.bytes().len() <= 24, "bit {bit}");
        }
    }
}

#[test]
fn an_npy_files_order_is_a_python_boolean() {
    let read = |order: &str| {
        let header = format!("{{'descr': '|i1', 'shape': (2, 2), 'fortran_order': {order}}}\n");
        let length = (header.len() as u16).to_le_bytes();
        let file = [&b"\x93NUMPY\x01\x00"[..], &length, header.as_bytes(), &[1, 2, 3, 4]].concat();
        Array::read_npy(&file[..]).ok().map(|array| array.to_string())
    };
    assert_eq!(read("False").unwrap(), "2x2xi8=[1 2][3 4]");
    assert_eq!(read("True , ").unwrap(), "2x2xi8=[1 3][2 4]");
    assert_eq!([read("true"), read("1")], [None, None]);
}
