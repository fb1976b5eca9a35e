//! Generates `include/halvik_driver.h` from `src/abi.rs`, and fails if the checked-in one differs.
//! `HALVIK_BLESS=1 cargo test -p halvik-driver-api --test header` rewrites it.

use std::path::Path;

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};
use halvik_driver_api::{Code, raw};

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

fn generate(root: &Path) -> String {
    let mut defines = String::from("\n/* The status codes of HalvikHost::make_error. */\n");
    let codes = (1..).map(|number| (number, Code::from_number(number)));
    for (number, code) in codes.take_while(|&(number, code)| code.number() == number) {
        defines += &format!("#define HALVIK_CODE_{code} {number}\n");
    }
    defines += "\n/* The name of the extension whose table is a HalvikImportHostMemory. */\n";
    defines += &format!("#define HALVIK_IMPORT_HOST_MEMORY {:?}", raw::IMPORT_HOST_MEMORY);

    let mut config = Config {
        language: Language::C,
        style: Style::Both,
        documentation_style: DocumentationStyle::C99,
        header: Some(HEADER.into()),
        trailer: Some(TRAILER.trim_start().into()),
        after_includes: Some(defines),
        include_guard: Some("HALVIK_DRIVER_H".into()),
        no_includes: true,
        sys_includes: vec!["stdint.h".into()],
        ..Config::default()
    };
    config.export.include = vec!["HalvikPluginEntry".into(), "HalvikImportHostMemory".into()];
    let builder = Builder::new().with_config(config).with_src(root.join("src/abi.rs"));
    let mut text = Vec::new();
    builder.generate().unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

#[test]
fn the_header_matches_the_table() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let (path, generated) = (root.join("include/halvik_driver.h"), generate(root));
    if std::env::var_os("HALVIK_BLESS").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap().lines().eq(generated.lines()),
        "{} is out of date; see the top of this test",
        path.display()
    );
}
