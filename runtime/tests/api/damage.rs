//! Damaged arrays, and results that are far larger than they look.

use halvik::{Array, ElementType, Result, Value, vm};

/// Gives `read` each cut of `whole`, and 10,000 copies with up to three bits flipped.
fn damage(whole: &[u8], read: impl Fn(&[u8]) -> Result<Vec<Array>>) {
    assert!(!read(whole).unwrap().is_empty());
    let is_read = |bytes: &[u8]| match read(bytes) {
        Ok(arrays) => arrays.iter().all(|array| array.abridged(4).to_string().contains('=')),
        Err(error) => {
            assert!(!error.message().contains(char::is_control), "{error:?}");
            false
        }
    };
    assert!((0..whole.len()).filter(|&length| !is_read(&whole[..length])).count() > 1);
    let flipped = |seed: u64| {
        let (mut bytes, mut state) = (whole.to_vec(), seed);
        for _ in 0..=seed % 3 {
            state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            let bit = (state >> 33) as usize % (8 * whole.len());
            bytes[bit / 8] ^= 1 << (bit % 8);
        }
        bytes
    };
    let survivors = (0..10_000).filter(|&seed| is_read(&flipped(seed))).count();
    assert!((1..10_000).contains(&survivors), "{survivors} were read");
}

#[test]
fn damaged_arrays_are_errors_or_arrays() {
    let text = "2x3xf32=[1 -2.5 3e4][inf 5 6]";
    let (array, mut npy, mut npz) = (text.parse::<Array>().unwrap(), Vec::new(), Vec::new());
    array.write_npy(&mut npy).unwrap();
    Array::write_npz([("x", &array)], &mut npz).unwrap();
    damage(text.as_bytes(), |bytes| Ok(vec![String::from_utf8_lossy(bytes).parse()?]));
    damage(&npy, |bytes| Ok(vec![Array::read_npy(bytes)?]));
    damage(&npz, |bytes| Ok(Array::read_npz(bytes)?.into_iter().map(|it| it.1).collect()));
}

#[test]
fn lists_that_share_lists_are_not_copied_without_end() {
    let doubled = |levels| {
        let pair = |inner: vm::Value, _| vm::List::from(vec![inner; 2]).into();
        Value::from_vm(&(0..levels).fold(vm::Value::I32(1), pair), &[])
    };
    assert!(matches!(doubled(10), Ok(Value::List(items)) if items.len() == 2));
    assert!(doubled(60).unwrap_err().message().contains("over 16777216 elements"));
    assert!(doubled(65).unwrap_err().message().contains("nest over 64 deep"));
}

#[test]
fn a_boolean_of_any_byte_prints_as_one_that_can_be_read() {
    let array = Array::from_bytes(&[3], ElementType::BOOL, vec![0, 10, 255]).unwrap();
    assert_eq!(array.to_string(), "3xi1=0 1 1");
    let packed = Array::from_bytes(&[3], ElementType::from_code(0x1000_0001), vec![0b110]).unwrap();
    assert_eq!(packed.to_string(), "3xi1=0 1 1");
}

#[test]
fn a_number_too_large_for_a_float8_is_refused() {
    assert_eq!("f8E4M3FN=-460".parse::<Array>().unwrap().to_string(), "f8E4M3FN=-448");
    for text in ["f8E4M3FN=470", "f8E4M3FN=1e30", "f8E5M2=-1e300"] {
        assert!(text.parse::<Array>().is_err(), "{text}");
    }
}
