//! Generates `include/halvik_driver.h` from `src/abi.rs`, and fails if the checked-in one differs.
//! `HALVIK_BLESS=1 cargo test -p halvik-driver-api --test header` rewrites it.

mod generator;

use halvik_driver_api::raw;

const HEADER: &str = "\
/* The contract between Halvik and its drivers. Generated from src/abi.rs: do not edit.
 *
 * A struct that begins with `size` only ever grows at its end. Its writer sets `size` to the size
 * that it was compiled with, and its reader takes a field past that size as zero. The other
 * structs never change. No call may unwind. */";

const TRAILER: &str = r#"
#ifndef HALVIK_DRIVER_HELPERS
#define HALVIK_DRIVER_HELPERS

#ifdef __cplusplus
extern "C" {
#endif

/* The function that a plugin defines; see HalvikPluginEntry. */
#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
const HalvikPlugin *halvik_plugin_v1(const HalvikHost *host);

#ifdef __cplusplus
}
#endif

/* Initialises a HalvikBytes from a string literal. */
#define HALVIK_TEXT(literal) {(literal), sizeof(literal) - 1}

/* A submission's command, wherever a later host's longer commands put it. */
static inline const HalvikCommand *halvik_command(const HalvikSubmission *submission,
                                                  uint32_t index) {
  const char *first = (const char *)submission->commands;
  return (const HalvikCommand *)(first + (uint64_t)index * submission->commands->size);
}

#endif"#;

#[test]
fn the_header_matches_the_table() {
    let mut defines = String::from("\n/* The status codes of HalvikHost::make_error. */\n");
    defines += &generator::codes();
    let extensions = [
        ("HalvikImportHostMemory", "IMPORT_HOST_MEMORY", raw::IMPORT_HOST_MEMORY),
        ("HalvikExecutableImports", "EXECUTABLE_IMPORTS", raw::EXECUTABLE_IMPORTS),
        ("HalvikDeviceMemory", "DEVICE_MEMORY", raw::DEVICE_MEMORY),
        ("HalvikPinnedMemory", "PINNED_MEMORY", raw::PINNED_MEMORY),
    ];
    for (table, constant, name) in extensions {
        defines += &format!("\n/* The name of the extension whose table is a {table}. */\n");
        defines += &format!("#define HALVIK_{constant} {name:?}\n");
    }

    let defines = defines.trim_end().to_owned();
    let mut config = generator::config("HALVIK_DRIVER_H", HEADER, defines, TRAILER);
    let included = ["HalvikPluginEntry"].into_iter().chain(extensions.map(|it| it.0));
    config.export.include = included.map(String::from).collect();
    generator::check("include/halvik_driver.h", &generator::generate(config, "src/abi.rs"));
}
