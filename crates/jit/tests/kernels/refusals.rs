//! What is left out, or too large, is refused by name.

use halvik_base::Code;
use halvik_jit::Dispatch;

use crate::compile;

fn kernel(declarations: &str, size: u32, body: &str) -> String {
    format!(
        "{declarations} @group(0) @binding(0) var<storage, read_write> data: array<u32>;
         @compute @workgroup_size({size}) fn main() {{ {body} }}"
    )
}

#[track_caller]
fn refused(source: &str, code: Code, words: &str) {
    let error = compile(source).unwrap_err();
    assert!(error.code() == code && error.message().contains(words), "{error:?}");
}

#[test]
fn features_that_are_left_out() {
    let texture = "@group(0) @binding(1) var image: texture_2d<u32>;";
    refused(
        &kernel(texture, 1, "data[0] = textureLoad(image, vec2(0), 0).x;"),
        Code::Unimplemented,
        "textures",
    );
    refused(&kernel("override n = 1u;", 1, "data[0] = n;"), Code::InvalidArgument, "overrides");
    refused("@fragment fn main() {}", Code::InvalidArgument, "no compute entry point");
}

#[test]
fn sizes_have_limits() {
    let too_large = |declarations: &str, size, body: &str, words| {
        refused(&kernel(declarations, size, body), Code::ResourceExhausted, words);
    };
    too_large("", 1025, "", "1024 invocations");
    too_large("var<workgroup> big: array<u32, 99999999>;", 1, "big[0] = 1;", "workgroup variables");
    too_large("", 256, "var big: array<u32, 99999>; big[data[0]] = 1;", "function and private");
    let chain = |length: u32, calls: usize| {
        let links = (0..length)
            .map(|n| format!("fn f{}() {{ {} }}", n + 1, format!("f{n}();").repeat(calls)));
        format!("fn f0() {{ data[0] += 1; }} {}", links.collect::<String>())
    };
    too_large(&chain(40, 2), 1, "f40();", "too large");
    let doublings = (0..27).map(|n| format!("let a{} = array(a{n}, a{n});", n + 1));
    let doubled = format!("let a0 = data[0]; {}", doublings.collect::<String>());
    too_large("", 1, &doubled, "too large");
    too_large(&chain(500, 1), 1, "f500();", "nest more than");
}

#[test]
fn too_few_bindings() {
    let kernel = compile(&kernel("", 1, "data[0] = 1;")).unwrap();
    // SAFETY: there is no binding to vouch for.
    let error = unsafe { kernel.run(&Dispatch::new(&[], &[], [1; 3]), 0..1) }.unwrap_err();
    assert_eq!(error.message(), "the kernel needs 1 bindings and was given 0");
}
