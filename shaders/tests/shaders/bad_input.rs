//! Damaged executables give errors, and never a panic, not even one that is caught.

use halvik_base::{Code, Result};
use halvik_shaders::{Source, load};

use crate::assemble::Assembler;
use crate::container::EXECUTABLE;
use crate::{assert_says, options};

fn prepare(data: &[u8]) -> Result<()> {
    for kernel in load(&Source::new("vulkan-spirv-fb", data))? {
        let windows = kernel.windows(&vec![1000; kernel.bindings().len()], 512)?;
        let options =
            options(|o| (o.all_writable, o.workgroup_base, o.windows) = (true, true, windows));
        kernel.spirv(&options)?;
        kernel.naga(&options)?;
    }
    Ok(())
}

#[test]
fn the_wrong_kind_of_data_is_named() {
    assert_says(&prepare(b"\x7fELF and more").unwrap_err(), &["`VKE1`", "\\x7fELF"]);
    assert_says(&load(&Source::new("spirv", b"fn f() {}")).unwrap_err(), &["not SPIR-V"]);
    assert_says(&load(&Source::new("ptx", b"")).unwrap_err(), &["`ptx`", "wgsl"]);
    assert_eq!(prepare(&vec![0; 65 << 20]).unwrap_err().code(), Code::ResourceExhausted);
    let mut newer = EXECUTABLE.clone();
    newer[4] = 1;
    assert_says(&prepare(&newer).unwrap_err(), &["version 1"]);
}

#[test]
fn a_type_too_large_for_naga_is_refused() {
    let mut a = Assembler::new();
    let (buffer, zero) = (a.buffer(0, Some(0x3fff_ffff)), a.uint(0));
    a.store(buffer, &[zero]);
    assert_says(&load(&Source::new("spirv", &a.finish())).unwrap_err(), &["OpTypeArray"]);
}

#[test]
fn every_cut_is_an_error() {
    prepare(&EXECUTABLE).unwrap();
    for length in 0..EXECUTABLE.len() {
        let mut cut = EXECUTABLE[..length].to_vec();
        assert_eq!(prepare(&cut).unwrap_err().code(), Code::InvalidArgument);
        // With a header that agrees, the cut is met inside the FlatBuffer.
        if let Some(size) = length.checked_sub(64) {
            cut[8..16].copy_from_slice(&(size as u64).to_le_bytes());
            assert!(prepare(&cut).err().is_none_or(|error| error.code() != Code::Internal));
        }
    }
}

#[test]
fn damage_never_panics() {
    let mut state = 0x9e37_79b9_7f4a_7c15u64;
    let mut random = |bound: usize| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    let mut refused = 0;
    for round in 0..10_000 {
        let mut data = EXECUTABLE.clone();
        let at = random(data.len());
        match round % 2 {
            0 => data[at] ^= 1 << random(8),
            // Most often this swaps one id for another, which keeps the module readable.
            _ => data[at & !3] = random(100) as u8,
        }
        if let Err(error) = prepare(&data) {
            assert_ne!(error.code(), Code::Internal, "round {round}: {error}");
            refused += 1;
        }
    }
    assert!(refused > 2500, "only {refused} were refused");
}
