//! What the two C headers have in common. `capi/tests/header.rs` includes this file too.

use std::path::Path;

use cbindgen::{Builder, Config, DocumentationStyle, Language, Style};
use halvik_base::Code;

const CRATE: &str = env!("CARGO_MANIFEST_DIR");

/// `constants` come between the includes and what is generated.
pub fn config(guard: &str, header: &str, constants: String, trailer: &str) -> Config {
    Config {
        language: Language::C,
        style: Style::Both,
        documentation_style: DocumentationStyle::C99,
        header: Some(header.into()),
        trailer: Some(trailer.trim_start().into()),
        after_includes: Some(constants),
        include_guard: Some(guard.into()),
        no_includes: true,
        sys_includes: vec!["stdint.h".into()],
        ..Config::default()
    }
}

/// A line for each status code. A program may include both headers, so they must agree on these.
pub fn codes() -> String {
    let codes = (1..).map(|number| (number, Code::from_number(number)));
    let known = codes.take_while(|&(number, code)| code.number() == number);
    known.map(|(number, code)| format!("#define HALVIK_CODE_{code} {number}\n")).collect()
}

/// The header for a source file of the crate under test.
pub fn generate(config: Config, source: &str) -> String {
    let builder = Builder::new().with_config(config).with_src(Path::new(CRATE).join(source));
    let mut text = Vec::new();
    builder.generate().unwrap().write(&mut text);
    String::from_utf8(text).unwrap()
}

/// Fails unless the crate's `file` holds `generated`. With `HALVIK_BLESS` it writes that first.
pub fn check(file: &str, generated: &str) {
    let path = Path::new(CRATE).join(file);
    if std::env::var_os("HALVIK_BLESS").is_some() {
        std::fs::write(&path, generated).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap().lines().eq(generated.lines()),
        "{} is out of date; run this test with HALVIK_BLESS=1",
        path.display()
    );
}
