//! Tensors that no library here would produce. The Python tests exchange those that they do.

#![allow(unsafe_code)]

use std::sync::Arc;

use halvik_base::Code;

use super::types::DataType;
use super::*;

const U8: DataType = DataType { code: 1, bits: 8, lanes: 1 };

/// Imports the bytes 0 to 63 as `edit` describes them, and checks that they are let go of.
fn import(copying: Copying, edit: impl FnOnce(&mut DLManagedTensorVersioned)) -> Result<Vec<u8>> {
    let device = crate::drivers().open("local-sync")?;
    let (bytes, alive) = (HostBytes::zeroed(64)?, Arc::new(()));
    bytes.write(0, &Vec::from_iter(0..64))?;
    struct Watched(HostBytes, #[expect(dead_code)] Arc<()>);
    impl AsRef<[u8]> for Watched {
        fn as_ref(&self) -> &[u8] {
            // SAFETY: they live as long as `self`, and are no longer written.
            unsafe { std::slice::from_raw_parts(self.0.address(), self.0.len()) }
        }
    }
    let bytes = HostBytes::read_only(Watched(bytes, alive.clone()));
    let layout = Layout::dense(&[64], U8.element_type()?)?;
    let mut raw = ManagedTensor::over(bytes, layout, false).into_versioned();
    // SAFETY: it is ours, and each edit leaves it valid or makes it one that is refused unread.
    let managed = unsafe {
        edit(raw.as_mut());
        ManagedTensor::from_versioned(raw)
    };
    let tensor = managed.and_then(|managed| Tensor::from_dlpack(&device, managed, copying));
    let read = tensor.and_then(|tensor| Ok(tensor.to_array()?.bytes().to_vec()));
    assert_eq!(Arc::strong_count(&alive), 1, "the deleter was not called");
    read
}

fn strided(
    shape: &'static [i64],
    strides: &'static [i64],
    offset: u64,
) -> impl FnOnce(&mut DLManagedTensorVersioned) {
    move |it| {
        (it.tensor.ndim, it.tensor.byte_offset) = (shape.len() as i32, offset);
        (it.tensor.shape, it.tensor.strides) = (shape.as_ptr(), strides.as_ptr());
    }
}

#[test]
fn any_strides_give_row_major_elements() {
    let read = |edit| import(Copying::IfNeeded, edit).unwrap();
    assert_eq!(read(strided(&[2, 3], &[1, 2], 0)), [0, 2, 4, 1, 3, 5]);
    assert_eq!(read(strided(&[2, 3], &[-10, 1], 20)), [20, 21, 22, 10, 11, 12]);
    assert_eq!(read(strided(&[2, 2], &[0, -1], 1)), [1, 0, 1, 0]);
    assert_eq!(read(strided(&[1, 2], &[i64::MAX, 3], 0)), [0, 3]);
    assert_eq!(read(strided(&[], &[], 7)), [7]);
    assert!(read(strided(&[0, 9], &[i64::MIN, i64::MAX], 0)).is_empty());
}

#[test]
fn narrow_elements_are_packed() {
    let nibbles = |flags, strides| {
        import(Copying::IfNeeded, |it| {
            strided(&[3], strides, 0x12)(it);
            (it.tensor.dtype.bits, it.flags) = (4, flags);
        })
    };
    assert_eq!(nibbles(4, &[1]).unwrap(), [0x32, 0x04]);
    assert_eq!(nibbles(0, &[-1]).unwrap(), [0x12, 0x01]);
}

#[test]
fn sharing_is_refused_with_its_reason() {
    assert_eq!(import(Copying::Never, strided(&[1, 2], &[9, 1], 0)).unwrap(), [0, 1]);
    for (edit, why) in [(strided(&[2], &[2], 0), "not dense"), (strided(&[2], &[1], 4), "aligned")]
    {
        let error = import(Copying::Never, edit).unwrap_err();
        assert!(
            error.code() == Code::FailedPrecondition && error.message().contains(why),
            "{error}"
        );
    }
}

#[test]
fn a_tensor_that_cannot_be_read_is_an_error() {
    type Edit = fn(&mut DLManagedTensorVersioned);
    let cases: [(Edit, &str); 9] = [
        (|it| it.version = [2, 0], "DLPack 2.0"),
        (|it| it.tensor.device = [2, 1], "CUDA device 1"),
        (|it| it.tensor.ndim = -1, "not -1"),
        (|it| it.tensor.shape = std::ptr::null(), "shape is null"),
        (|it| it.tensor.data = std::ptr::null_mut(), "data is null"),
        (|it| it.tensor.dtype.lanes = 4, "4 lanes"),
        (|it| it.tensor.dtype.bits = 0, "0 bits"),
        (|it| strided(&[-2], &[1], 0)(it), "negative"),
        (|it| strided(&[3], &[i64::MAX], 0)(it), "larger than memory"),
    ];
    for (edit, expected) in cases {
        let error = import(Copying::IfNeeded, edit).unwrap_err();
        assert!(error.message().contains(expected), "{error}");
    }
}

#[test]
fn an_empty_tensor_is_handed_over_with_null_data() {
    let device = crate::drivers().open("local-sync").unwrap();
    let empty = Tensor::from_slice::<f32>(&device, &[0, 5], &[]).unwrap();
    let raw = empty.to_dlpack(Copying::Always).unwrap().into_versioned();
    // SAFETY: it is valid, and ours.
    let (data, back) = unsafe { (raw.as_ref().tensor.data, ManagedTensor::from_versioned(raw)) };
    assert!(data.is_null());
    assert_eq!(back.unwrap().layout.shape, [0, 5]);
}
