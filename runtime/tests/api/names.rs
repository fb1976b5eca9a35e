//! Loading a source file, and calling it by the names that it records.

use halvik::{Code, LoadOptions};

const SOURCE: &str = r#"
func.func @less(%a: tensor<2xf32>, %b: tensor<2xf32>) -> tensor<2xf32> attributes {iree.reflection = {
    "halvik.input.0" = "a", "halvik.input.1" = "b", "halvik.output.0" = "y"}} {
  %y = arith.subf %a, %b : tensor<2xf32>
  return %y : tensor<2xf32>
}"#;

#[test]
fn a_source_is_compiled_and_takes_inputs_by_name() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("less.mlir");
    std::fs::write(&path, SOURCE).unwrap();
    let less = halvik::load(&path).unwrap().only_function().unwrap();
    assert_eq!((less.input_names(), less.output_index("y").unwrap()), (vec!["a", "b"], 0));

    let (a, b) = ([5.0_f32, 7.0], [1.0_f32, 2.0]);
    assert_eq!(less.named("b", &b).named("a", &a).run::<Vec<f32>>().unwrap(), [4.0, 5.0]);
    let later = less.named("b", &b).input(&a).run_async::<Vec<f32>>();
    assert_eq!(pollster::block_on(later).unwrap(), [4.0, 5.0]);
    for (call, cause) in [
        (less.named("c", &a).input(&b), "no input named `c`"),
        (less.named("a", &a).named("a", &b), "`a` is given twice"),
        (less.named("a", &a), "lacks a value for `b`"),
    ] {
        let error = call.run::<Vec<f32>>().unwrap_err();
        assert!(error.message().contains(cause), "{error}");
    }
    let refused = LoadOptions::new().untrusted().load(&path).unwrap_err();
    assert_eq!(refused.code(), Code::PermissionDenied);
}
