//! ndarray's arrays, in every layout.

use halvik::{Device, Tensor};
use ndarray_0_17::{Array0, Array1, Array2, ArrayD, ShapeBuilder, arr0, array, s};

fn device() -> Device {
    halvik::drivers().open("local-sync").unwrap()
}

#[test]
fn any_layout_arrives_in_row_major_order() {
    let (device, a) = (device(), array![[1, 2, 3], [4, 5, 6]]);
    let row = array![7, 8];
    for (view, shape, elements) in [
        (a.view(), [2, 3], &[1, 2, 3, 4, 5, 6][..]),
        (a.t(), [3, 2], &[1, 4, 2, 5, 3, 6]),
        (a.slice(s![..;-1, ..;2]), [2, 2], &[4, 6, 1, 3]),
        (a.slice(s![..0, ..]), [0, 3], &[]),
        (row.broadcast((2, 2)).unwrap(), [2, 2], &[7, 8, 7, 8]),
    ] {
        let tensor = Tensor::new(&device, view).unwrap();
        assert_eq!((tensor.shape(), &tensor.to_vec::<i32>().unwrap()[..]), (&shape[..], elements));
        assert_eq!(tensor.read::<Array2<i32>>().unwrap(), view);
        assert_eq!(tensor.read::<ArrayD<i32>>().unwrap(), view.into_dyn());
    }
    let scalar = Tensor::new(&device, &arr0(2.5_f64)).unwrap();
    assert_eq!(scalar.read::<Array0<f64>>().unwrap(), arr0(2.5));
    let error = scalar.read::<Array1<f64>>().unwrap_err();
    assert_eq!(error.message(), "expected a tensor of rank 1, found f64");
}

#[test]
fn a_view_that_is_larger_than_memory_is_an_error() {
    let one = arr0(1.0_f64);
    let error = Tensor::new(&device(), one.broadcast(usize::MAX / 4).unwrap()).unwrap_err();
    assert_eq!(error.code(), halvik::Code::ResourceExhausted);
}

#[test]
fn any_layout_can_be_filled() {
    let tensor = Tensor::new(&device(), ([2, 2], &[1, 2, 3, 4])).unwrap();
    for mut target in [Array2::<i32>::zeros((2, 2)), Array2::zeros((2, 2).f())] {
        tensor.read_into(&mut target).unwrap();
        assert_eq!(target, array![[1, 2], [3, 4]]);
    }
    let mut wide = Array2::<i32>::zeros((2, 3));
    tensor.read_into(wide.slice_mut(s![.., ..;-2])).unwrap();
    assert_eq!(wide, array![[2, 0, 1], [4, 0, 3]]);
    let error = tensor.read_into(&mut Array1::<i32>::zeros(4)).unwrap_err();
    assert_eq!(error.message(), "the tensor is 2x2xi32, but its destination has the shape [4]");
}
