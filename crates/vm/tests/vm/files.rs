//! Loading: compiled modules in each container, and files that are something else.

use std::fs;
use std::sync::LazyLock;

use halvik_base::Code;
use halvik_vm::{Buffer, Module, SharedBytes, Value};

use crate::tools::{assemble, assert_fails, call, compile, context_of};

const WEIGHTS: usize = 20_000;

/// A module with a constant large enough to be stored after the FlatBuffer.
fn source() -> String {
    let weights: String = weights().iter().map(|byte| format!("{byte:02X}")).collect();
    format!(
        r#"vm.module @sample {{
  vm.import private optional @host.f(%a: i64) -> i32
  vm.rodata private @weights dense<"0x{weights}"> : tensor<{WEIGHTS}xi8>
  vm.export @f
  vm.func @f(%a: i64) -> !vm.buffer attributes {{iree.reflection = {{note = "a value"}}}} {{
    %present = vm.import.resolved @host.f : i32
    vm.cond_br %present, ^call, ^done
  ^call:
    %ignored = vm.call @host.f(%a) : (i64) -> i32
    vm.br ^done
  ^done:
    %weights = vm.const.ref.rodata @weights : !vm.buffer
    vm.return %weights : !vm.buffer
  }}
}}"#
    )
}

fn weights() -> Vec<u8> {
    (0..WEIGHTS).map(|index| (index % 251) as u8).collect()
}

fn compiled(zip: bool) -> Vec<u8> {
    compile(&source(), &["--compile-mode=vm", &format!("--iree-vm-emit-polyglot-zip={zip}")])
}

pub static ZIPPED: LazyLock<Vec<u8>> = LazyLock::new(|| compiled(true));

#[test]
fn constants_are_used_in_place_and_outlive_their_module() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a model.vmfb");
    fs::write(&path, &*ZIPPED).unwrap();
    let misaligned = |bytes: &[u8]| {
        SharedBytes::new([&[0], bytes].concat()).slice(1, bytes.len() as u64).unwrap()
    };
    let bare = compiled(false);
    assert!(ZIPPED.starts_with(b"PK") && !bare.starts_with(b"PK"));

    for module in [
        Module::open(&path),
        Module::from_bytes(misaligned(&ZIPPED)),
        Module::from_bytes(misaligned(&bare)),
    ] {
        let module = module.unwrap();
        let results = call(&mut context_of(&module), "f", &[Value::I64(0)]).unwrap();
        let buffer = results[0].downcast::<Buffer>().unwrap();
        assert_eq!(buffer.write().err().unwrap().code(), Code::PermissionDenied);
        let bytes = buffer.constant().unwrap().clone();
        assert!(module.bytes().as_ptr_range().contains(&bytes.as_ptr()));
        drop((module, results));
        assert_eq!(*bytes, weights());
    }
}

#[test]
fn a_module_describes_itself() {
    let module = Module::from_bytes(&**ZIPPED).unwrap();
    assert_eq!(
        (module.name(), module.version(), module.bytecode_version()),
        ("sample", 0, (17, 0))
    );
    let ([dependency], [import]) = (module.dependencies(), module.imports()) else { panic!() };
    assert_eq!((dependency.name(), dependency.is_optional()), ("host", true));
    assert_eq!(
        (import.name(), import.signature().as_str(), import.is_optional()),
        ("host.f", "0I_i", true)
    );
    let export = module.export("f").unwrap();
    assert_eq!(
        (export.signature().as_str(), export.attributes().get("note")),
        ("0I_r", Some("a value"))
    );
    assert!(module.rodata().eq([&weights()[..]]));
    let text = module.disassemble().to_string();
    assert!(
        text.contains("vm.func @f(i64) -> (ref) {") && text.contains("vm.call @host.f, (%i0)"),
        "{text}"
    );
}

#[test]
fn other_files_are_named_for_what_they_are() {
    let cases: &[(&[u8], &str)] = &[
        (b"", "is empty"),
        (
            b"// A model.\nfunc.func @main() { return }",
            "MLIR text, which is source; compile it first:\n  halvik compile ",
        ),
        (b"ML\xefR\x0dMLIR22.0.0git\0", "MLIR bytecode, which is source"),
        (b"\x08\x08\x12\x07pytorch\x1a\x052.1.0", "an ONNX model, which is source"),
        (b"\x93NUMPY\x01\0v\0{'descr': '<f4'", "NumPy array"),
        (b"IRPA\0\0\0\0X\0\0\0\0\0\0\0", "IRPA parameter archive"),
        (b"GGUF\x03\0\0\0\0\0\0\0\0\0\0\0", "GGUF"),
        (b"\x02\0\0\0\0\0\0\0{}", "safetensors"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"Dear reader, this is a letter.", "found text"),
        (&[0xAB, 0][..].repeat(20), "unknown kind of file"),
        (&ZIPPED[..20], "cut off"),
        (&ZIPPED[..300], "cut off: it has 300 bytes"),
        (&ZIPPED[..WEIGHTS], "cut off"),
    ];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    assert_fails(Module::open(&path), Code::NotFound, "file: there is no such file");
    assert_fails(Module::open(folder.path()), Code::InvalidArgument, "found a directory");
    for &(bytes, words) in cases {
        fs::write(&path, bytes).unwrap();
        assert_fails(Module::open(&path), Code::InvalidArgument, words);
    }
}

#[test]
fn another_bytecode_version_is_refused() {
    let bytes = crate::tools::assemble(
        "vm.module @m version 0\nvm.export @f\nvm.func @f() -> () {\n^bb0:\nvm.return\n}",
    );
    let at = bytes.windows(4).position(|window| window == [0, 0, 17, 0]).unwrap();
    for (major, minor, words) in
        [(15, 0, "15.0, from an earlier"), (17, 1, "17.1, from a later"), (18, 0, "18.0")]
    {
        let mut bytes = bytes.clone();
        bytes[at..at + 4].copy_from_slice(&[minor, 0, major, 0]);
        assert_fails(Module::from_bytes(bytes), Code::Incompatible, words);
    }
}

#[test]
fn too_long_a_name_and_too_many_imports_are_refused() {
    let load = |name: &str, imports: usize| {
        let import = |number| format!("vm.import @host.f{number} cconv \"0v_v\"\n");
        let imports: String = (0..imports).map(import).collect();
        let function = "vm.export @f\nvm.func @f() -> () {\n^bb0:\nvm.return\n}";
        Module::from_bytes(assemble(&format!("vm.module @{name} version 0\n{imports}{function}")))
    };
    assert_eq!(load(&"m".repeat(4096), 1).unwrap().name().len(), 4096);
    assert_fails(load(&"m".repeat(4097), 1), Code::ResourceExhausted, "4097 bytes in a name");
    assert_fails(load("m", 16_385), Code::ResourceExhausted, "16385 imports; the limit is 16384");
}
