//! Universal libraries of macOS, laid out as in `<mach-o/fat.h>` and `<mach-o/loader.h>`.
#![cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]

use std::fs;
use std::path::Path;

use halvik_loader::Registry;

const X86_64: u32 = 0x0100_0007;
const ARM64: u32 = 0x0100_000c;

#[test]
fn the_part_for_this_processor_is_read() {
    let [own, other] = if cfg!(target_arch = "x86_64") { [X86_64, ARM64] } else { [ARM64, X86_64] };
    let refusal = |second: u32, length: u32| {
        // The first part is the table itself, and the second a library that exports nothing.
        let table = [0xcafe_babe, 2, other, 0, 0, 32, 0, second, 0, 48, length, 0];
        let library = [0xfeed_facf, second, 0, 6, 0, 0, 0, 0];
        let words = [&table.map(u32::to_be_bytes)[..], &library.map(u32::to_le_bytes)].concat();
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("universal.dylib");
        fs::write(&path, words.concat()).unwrap();
        let Err(error) = Registry::new().load(&path) else { panic!("it was loaded") };
        error.to_string()
    };
    for (second, length, cause) in
        [(own, 32, "not a Halvik plugin"), (own, 33, "cut off"), (other, 32, "no part for")]
    {
        let refusal = refusal(second, length);
        assert!(refusal.contains(cause), "{refusal}");
    }
}
