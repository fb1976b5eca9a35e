//! The `check` module, with which a program asserts its own results. A failed check fails the call.

use std::sync::LazyLock;

use halvik_base::{Result, ensure};
use halvik_vm::{Call, Context, NativeModule};

use crate::hal_module::objects::ViewObject;
use crate::{Array, Tolerance};

/// How many elements of a tensor a failure shows.
const SHOWN: usize = 32;

pub(crate) static MODULE: LazyLock<Result<NativeModule<()>>> = LazyLock::new(|| {
    NativeModule::builder("check", 0)
        .function("expect_true", "0i_v", |(), call| {
            ensure!(
                call.i32() != 0,
                FailedPrecondition,
                "check failed: expected true, found false"
            );
            Ok(())
        })
        .function("expect_false", "0i_v", |(), call| {
            ensure!(
                call.i32() == 0,
                FailedPrecondition,
                "check failed: expected false, found true"
            );
            Ok(())
        })
        .function("expect_all_true", "0rr_v", |(), call| {
            let (_device, array) = (call.reference(), array(call)?);
            let shown = array.abridged(SHOWN);
            ensure!(
                !array.has_zero(),
                FailedPrecondition,
                "check failed: expected no zero in {shown}"
            );
            Ok(())
        })
        .function("expect_eq", "0rrr_v", |(), call| {
            let (_device, found, expected) = (call.reference(), array(call)?, array(call)?);
            compare(&found, &expected, Tolerance::EXACT)
        })
        .function("expect_almost_eq", "0rrrff_v", |(), call| {
            let (_device, found, expected) = (call.reference(), array(call)?, array(call)?);
            let tolerance = Tolerance { absolute: call.f32().into(), relative: call.f32().into() };
            compare(&found, &expected, tolerance)
        })
        .build()
});

pub(crate) fn add(context: &mut Context) -> Result<()> {
    context.add_native(MODULE.as_ref().map_err(Clone::clone)?, ());
    Ok(())
}

fn array(call: &mut Call<'_>) -> Result<Array> {
    let ViewObject(view) = call.get()?;
    let bytes = view.buffer().subspan(0, view.byte_length())?.to_vec()?;
    Array::from_bytes(view.shape(), view.element_type(), bytes)
}

fn compare(found: &Array, expected: &Array, tolerance: Tolerance) -> Result<()> {
    found.check_matches(expected, tolerance).map_err(|error| {
        let (expected, found) = (expected.abridged(SHOWN), found.abridged(SHOWN));
        halvik_base::error!(
            FailedPrecondition,
            "check failed: {error}\n  expected: {expected}\n  found:    {found}"
        )
    })
}
