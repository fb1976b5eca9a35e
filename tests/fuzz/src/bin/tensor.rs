//! Tensor text, `.npy` and `.npz`. What is read must come back the same when it is written.
#![no_main]

use halvik::Array;
use halvik_fuzz::{Capped, check_error};

/// Small, because a few digits can ask for an array that takes long to fill.
#[global_allocator]
static ALLOCATOR: Capped<{ 1 << 20 }> = Capped;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let arrays = match data {
        [b'P', b'K', ..] => Array::read_npz(data).map(|it| it.into_iter().map(|it| it.1).collect()),
        [0x93, ..] => Array::read_npy(data).map(|array| vec![array]),
        _ => String::from_utf8_lossy(data).parse().map(|array| vec![array]),
    };
    arrays.inspect_err(check_error).iter().flatten().for_each(write_and_read);
});

fn write_and_read(array: &Array) {
    let start = array.abridged(20).to_string();
    if array.bytes().len() > 64 {
        return;
    }
    // As text, since NaNs that differ in their bits print alike.
    let text = array.to_string();
    let again: Array = text.parse().unwrap_or_else(|error| panic!("{start}: {error}"));
    assert_eq!(again.to_string(), text);

    let mut file = Vec::new();
    if array.write_npy(&mut file).is_ok() {
        let again = Array::read_npy(&file[..]).unwrap();
        assert_eq!((again.shape(), again.bytes()), (array.shape(), array.bytes()));
    }
}
