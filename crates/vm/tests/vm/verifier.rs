//! Bytecode that the verifier refuses.

use halvik_base::Code::{self, InvalidArgument, OutOfRange, Unimplemented};
use halvik_vm::Module;

use crate::tools::{assemble, assert_fails};

const LENGTH: usize = 32;
const BLOCK: u8 = 0x79;
const RETURN: u8 = 0x5A;

/// A module whose one function has two registers of each kind, and where its code is.
fn template() -> (Vec<u8>, usize) {
    let bytes = assemble(
        r#"vm.module @m version 0
vm.type !vm.buffer
vm.import @host.f cconv "0iCrD_v"
vm.rodata[0] = 00
vm.export @f
vm.func @f(%i0:1: i64, %r0: !vm.ref<?>, %r1: !vm.ref<?>) -> () {
^bb0:
  vm.global.store.i32 %i0, .rwdata[0]
  vm.fail %i0, "nineteen characters"
}"#,
    );
    let end = bytes.windows(10).position(|window| window == b"characters").unwrap() + 10;
    assert_eq!(bytes[end - LENGTH], BLOCK);
    (bytes, end - LENGTH)
}

#[test]
fn each_kind_of_bad_bytecode_is_refused_with_its_cause() {
    let (template, start) = template();
    let with_code = |code: &[u8]| {
        let mut bytes = template.clone();
        bytes[start..][..LENGTH].copy_from_slice(code);
        Module::from_bytes(bytes)
    };
    // One block of `op`, then a `vm.fail` whose text fills the rest.
    let with_op = |op: &[u8]| {
        let mut code = [&[BLOCK], op, &[0x5B, 0, 0, (LENGTH - op.len() - 6) as u8, 0]].concat();
        code.resize(LENGTH, b'.');
        with_code(&code)
    };
    with_op(&[0x22, 0, 0, 1, 0, 1, 0]).unwrap();

    let cases: &[(&[u8], Code, &str)] = &[
        (&[0xDF], Unimplemented, "opcode 0xDF is unknown"),
        (&[0xE0, 0xFF], Unimplemented, "opcode 0xE0FF is unknown"),
        (
            &[0x0C, 2, 0],
            OutOfRange,
            "in m.f: offset 0x1: vm.const.i32.zero: register %i2 is outside",
        ),
        (&[0x0E, 1, 0], OutOfRange, "register %i1 is outside"),
        (&[0x10, 2, 0x80], OutOfRange, "register %r2 is outside"),
        (&[0x0C, 0, 0x80], InvalidArgument, "expected a numeric register"),
        (&[0x10, 0, 0], InvalidArgument, "expected a ref register"),
        (&[0x55, 0, 0xC0, 0, 0], InvalidArgument, "cannot move %r0"),
        (&[0x85, 1, 0, 9, 0x80], OutOfRange, "register %r9 is outside"),
        (&[0x85, 0xFF, 0xFF], InvalidArgument, "ends inside an operation"),
        (&[0x00, 1, 0, 0, 0, 0, 0], OutOfRange, "global byte 4 is outside"),
        (&[0x04, 0xFF, 0xFF, 0xFF, 0xFF, 0, 0], OutOfRange, "global byte"),
        (&[0x08, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0x80], OutOfRange, "ref global 0 is outside"),
        (&[0x11, 1, 0, 0, 0, 0, 0x80], OutOfRange, "constant 1 is outside"),
        (&[0x12, 0, 0, 1, 0, 0, 0, 0, 0x80], OutOfRange, "type 65536 is outside"),
        (&[0x56, 1, 0, 0, 0, 0, 0, BLOCK], InvalidArgument, "offset 0x1, where no block starts"),
        (
            &[0x56, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0x80, BLOCK],
            InvalidArgument,
            "expected a numeric register",
        ),
        (&[0x56, 0, 0, 0, 0, 0, 0], InvalidArgument, "vm.fail is outside any block"),
        (&[BLOCK], InvalidArgument, "before the one above has ended"),
        (&[RETURN, 1, 0, 0, 0, BLOCK], InvalidArgument, "1 results don't fit"),
        (&[0x58, 1, 0, 0, 0, 0, 0, 0, 0], OutOfRange, "function 1 is outside"),
        (&[0x58, 1, 0, 0, 0x80, 0, 0, 0, 0], OutOfRange, "import 1 is outside"),
        (&[0x58, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0], InvalidArgument, "1 arguments don't fit"),
        (&[0x58, 0, 0, 0, 0x80, 1, 0, 0, 0, 0, 0], InvalidArgument, "no length is given"),
        (&[0x59, 0, 0, 0, 0x80, 2, 0, 0, 0, 9, 0, 1, 0, 0, 0, 0, 0], InvalidArgument, "don't fit"),
        (&[0x5C, 0, 0, 0, 0, 0, 0], InvalidArgument, "expected an import"),
    ];
    for &(op, code, words) in cases {
        assert_fails(with_op(op), code, words);
    }

    let mut unended = [&[BLOCK][..], &[0x0C, 1, 0].repeat(10)].concat();
    unended.resize(LENGTH, 0);
    assert_fails(with_code(&unended), InvalidArgument, "no branch or return");
}
