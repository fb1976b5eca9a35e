//! GGUF files.
#![no_main]

use halvik_fuzz::{Capped, check_weights};

#[global_allocator]
static ALLOCATOR: Capped<{ 32 << 20 }> = Capped;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    if data.starts_with(b"GGUF") {
        check_weights(data);
    }
});
