//! Generates `include/halvik.h` from `src/`, and fails if the checked-in one differs.
//! `HALVIK_BLESS=1 cargo test -p halvik-capi --test header` rewrites it.

#[path = "../../driver-api/tests/header/generator.rs"]
mod generator;

use cbindgen::SortKey;
use halvik::ElementType;
use halvik::hal::DeviceKind;

const HEADER: &str = "\
/* Halvik's C API. Generated from the sources of halvik-capi: do not edit.
 *
 * Errors. A function that can fail returns HALVIK_OK or a code, and halvik_last_error() has the
 * cause. Nothing unwinds out of the library, and no callback may unwind or jump into it.
 *
 * Handles. Each of the opaque types is a handle. The caller owns those that it gets, and gives each
 * to halvik_release() once. A function only borrows the handles that it is given, and an object
 * keeps alive what it needs. A handle that is null, released or of another kind is an error. After a
 * failure *out is null.
 *
 * Other pointers are null, which is an error unless a function says otherwise or the array is
 * empty, or valid for the length given. They are borrowed for the call, unless a function says
 * otherwise. Text ends with a zero, and is UTF-8; a path on Unix is any bytes.
 *
 * A struct that begins with `size` only ever grows at its end. Zero it, and set `size` to its
 * sizeof. The other structs never change.
 *
 * Any thread may use any handle, also at once. */";

const TRAILER: &str = "
#ifndef HALVIK_HELPERS
#define HALVIK_HELPERS

/* A tensor as an argument. The value borrows it. */
static inline halvik_value_t halvik_tensor_value(halvik_tensor_t *tensor) {
  halvik_value_t value = {HALVIK_VALUE_TENSOR, {0}};
  value.of.tensor = tensor;
  return value;
}

#endif";

/// The values that lower crates define.
fn constants() -> String {
    let mut text = String::from("\n/* DLPack's; include dlpack.h to look inside. */\n");
    text += "struct DLManagedTensorVersioned;\n\n/* The codes of failures. */\n";
    text += &generator::codes();

    text += "\n/* The kinds of device. */\n";
    let kinds = (0..).map(|number| (number, DeviceKind::from_number(number)));
    for (number, kind) in kinds.take_while(|&(number, kind)| kind as u32 == number) {
        let name = kind.to_string().to_uppercase().replace(' ', "_");
        text += &format!("#define HALVIK_DEVICE_{name} {number}\n");
    }

    text += "\n/* The types of element, named as in MLIR. A BOOL takes a byte. */";
    let names = "bool i8 i16 i32 i64 si8 si16 si32 si64 ui8 ui16 ui32 ui64 f16 bf16 f32 f64 cf64 \
                 cf128 f8E5M2 f8E4M3FN f8E5M2FNUZ f8E4M3FNUZ f8E8M0FNU";
    for name in names.split(' ') {
        let code = name.parse::<ElementType>().unwrap().code();
        text += &format!("\n#define HALVIK_ELEMENT_{} {code:#010x}u", name.to_uppercase());
    }
    text
}

#[test]
fn the_header_matches_the_sources() {
    let mut config = generator::config("HALVIK_H", HEADER, constants(), TRAILER);
    config.cpp_compat = true;
    config.usize_is_size_t = true;
    config.sort_by = SortKey::None;
    config.sys_includes.insert(0, "stddef.h".into());
    let dlpack = "DLManagedTensorVersioned";
    config.export.rename.insert(dlpack.into(), format!("struct {dlpack}"));
    let generated = generator::generate(config, "src/lib.rs");
    let generated = generated.replace(&format!("{}ull", u64::MAX), "UINT64_MAX");
    generator::check("include/halvik.h", &generated);
}
