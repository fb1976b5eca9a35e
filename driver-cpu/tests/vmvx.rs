//! VMVX kernels that no compiler would write: each must stay inside what it is lent.

mod support;

use std::process::Command;

use halvik_hal::{BindingAccess, Code, Device, Executable, ExecutableSource, Result};
use support::{DRIVERS, buffer, open, run, words};

/// An executable whose kernel `k` has this body, with its two bindings' list in `%list`.
fn assemble(body: &str, attributes: &str) -> Vec<u8> {
    let source = format!(
        r#"vm.module @m {{
  vm.global.ref private mutable @kept : !vm.buffer
  vm.import private @vmvx.fill.2d.x32(%value: i32, %to: !vm.buffer, %offset: i64, %stride: i64, %rows: i64, %columns: i64)
  vm.export @k
  vm.func @k(%local: !vm.buffer, %constants: !vm.buffer, %list: !vm.list<!vm.buffer>, %x: i32, %y: i32, %z: i32,
             %sx: i32, %sy: i32, %sz: i32, %nx: i32, %ny: i32, %nz: i32)
      attributes {{iree.reflection = {{constant_count = "1", {attributes}}}}} {{
    %zero = vm.const.i32 0
    %one = vm.const.i32 1
    %at0 = vm.const.i64 0
    %at1 = vm.const.i64 1
    %n = vm.buffer.load.i32 %constants[%at0] : !vm.buffer -> i32
    %wide = vm.ext.i32.i64.s %n : i32 -> i64
    %first = vm.list.get.ref %list, %zero : (!vm.list<!vm.buffer>, i32) -> !vm.buffer
    %second = vm.list.get.ref %list, %one : (!vm.list<!vm.buffer>, i32) -> !vm.buffer
    {body}
    vm.return
  }}
}}"#
    );
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("k.mlir"), source).unwrap();
    let tools = std::env::var_os("HALVIK_TOOLS").expect("run `cargo xtask test`");
    let mut compile = Command::new(std::path::Path::new(&tools).join("iree-compile"));
    let output =
        compile.arg(folder.path().join("k.mlir")).arg("--compile-mode=vm").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

fn load(device: &Device, data: &[u8]) -> Result<Executable> {
    device.load_executable(&ExecutableSource::new("vmvx-bytecode-fb", data))
}

const TWO: &str = r#"binding_count = "2""#;

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T>, code: Code, words: &str) {
    let error = result.unwrap_err();
    assert!(error.code() == code && error.message().contains(words), "{error:?}");
}

#[test]
fn a_store_outside_a_binding_or_to_the_constants_is_an_error() {
    let past = assemble("vm.buffer.store.i32 %n, %second[%wide] : i32 -> !vm.buffer", TWO);
    let constant = assemble("vm.buffer.store.i32 %n, %constants[%at0] : i32 -> !vm.buffer", TWO);
    for device in DRIVERS.map(open) {
        let whole = buffer(&device, &[0; 4]);
        let (other, part) = (buffer(&device, &[0]), whole.subspan(4, 8).unwrap());
        let store = |data, at| {
            run(&device, &load(&device, data)?.kernel("k")?, [1; 3], at, [&other, &part])
        };
        store(&past, 1).unwrap();
        for at in [2, u32::MAX] {
            assert_fails(
                store(&past, at),
                Code::OutOfRange,
                "kernel `k` failed in workgroup [0, 0, 0]",
            );
        }
        assert_fails(store(&constant, 0), Code::PermissionDenied, "cannot write");
        assert_eq!(words(&whole), [0, 0, 1, 0]);
    }
}

#[test]
fn a_binding_that_a_kernel_keeps_does_not_reach_that_memory_later() {
    let body = "
        %old = vm.global.load.ref @kept : !vm.buffer
        vm.global.store.ref %second, @kept : !vm.buffer
        vm.cond_br %n, ^store, ^end
      ^store:
        vm.buffer.store.i32 %n, %old[%at0] : i32 -> !vm.buffer
        vm.br ^end
      ^end:";
    let device = open("local-sync");
    let kernel = load(&device, &assemble(body, TWO)).unwrap().kernel("k").unwrap();
    let [other, earlier, later] = [0; 3].map(|it| buffer(&device, &[it]));
    run(&device, &kernel, [1; 3], 0, [&other, &earlier]).unwrap();
    run(&device, &kernel, [1; 3], 9, [&other, &later]).unwrap();
    assert_eq!((words(&earlier), words(&later)), (vec![0], vec![9]));
}

#[test]
fn the_bindings_that_a_kernel_writes_are_found() {
    use BindingAccess::{Read, Write};
    let store = "vm.buffer.store.i32 %n, %to[%at0] : i32 -> !vm.buffer";
    let chosen = format!("%to = vm.select.ref %n, %first, %second : !vm.buffer\n{store}");
    let indexed = format!(
        "%to = vm.list.get.ref %list, %n : (!vm.list<!vm.buffer>, i32) -> !vm.buffer\n{store}"
    );
    let swapped = format!(
        "vm.br ^loop(%first, %second, %n : !vm.buffer, !vm.buffer, i32)
      ^loop(%to: !vm.buffer, %next: !vm.buffer, %left: i32):
        {store}
        %fewer = vm.sub.i32 %left, %one : i32
        vm.cond_br %fewer, ^loop(%next, %to, %fewer : !vm.buffer, !vm.buffer, i32), ^end
      ^end:"
    );
    let fill = "vm.call @vmvx.fill.2d.x32(%n, %first, %at0, %at1, %at1, %at1) : (i32, !vm.buffer, i64, i64, i64, i64) -> ()";
    let device = open("local-sync");
    for (body, expected) in [
        (
            "vm.buffer.copy %first, %at0, %second, %at0, %at1 : !vm.buffer -> !vm.buffer",
            [Read, Write],
        ),
        (fill, [Write, Read]),
        (&chosen, [Write, Write]),
        (&indexed, [Write, Write]),
        (&swapped, [Write, Write]),
    ] {
        let executable = load(&device, &assemble(body, TWO)).unwrap();
        let found = Vec::from_iter(executable.kernels()[0].bindings.iter().map(|it| it.access));
        assert_eq!(found, expected, "{body}");
    }
}

#[test]
fn a_damaged_or_oversized_executable_is_refused() {
    let device = open("local-sync");
    let data = assemble("", TWO);
    assert!((0..data.len() / 2).all(|length| load(&device, &data[..length]).is_err()));
    let many = assemble("", r#"binding_count = "256""#);
    assert_fails(
        load(&device, &many),
        Code::InvalidArgument,
        "binding_count is `256`; the limit is 255",
    );
}
