//! Loading WGSL: reflection, overrides, and what is refused.

use halvik_base::{Code, Result};
use halvik_shaders::{BufferKind, Feature, Kernel, Options, Source};

use crate::interpret::{Ids, run};
use crate::{assert_says, load_wgsl, options};

fn load(data: impl AsRef<[u8]>, overrides: &[(&str, &str)]) -> Result<Vec<Kernel>> {
    let overrides: Vec<_> = overrides.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
    let mut source = Source::new("wgsl", data.as_ref());
    (source.label, source.overrides) = ("k.wgsl", &overrides);
    halvik_shaders::load(&source)
}

/// A kernel with this body, after these declarations, which may write `out`.
fn around(declarations: &str, body: &str) -> String {
    format!(
        "{declarations}\n@group(0) @binding(0) var<storage, read_write> out: array<u32>;\n\
         @compute @workgroup_size(1) fn f() {{\n{body}\n}}"
    )
}

#[test]
fn each_entry_point_has_the_bindings_that_it_uses_in_order() {
    let text = "struct Rows { count: u32, data: array<vec4f> }
        @group(1) @binding(0) var<storage, read_write> rows: Rows;
        @group(0) @binding(9) var<uniform> scale: mat2x2f;
        @group(0) @binding(2) var<storage> input: array<f32>;
        var<immediate> at: vec3u;
        var<workgroup> tile: array<f32, 64>;
        @compute @workgroup_size(8, 4) fn all() {
            tile[at.x] = input[0] * scale[0][0];
            rows.data[0].x = tile[0];
        }
        @compute @workgroup_size(1) fn clear() { rows.count = 0; }";
    let kernels = load(text, &[]).unwrap();
    let bindings = |kernel: &Kernel| -> Vec<_> {
        kernel
            .bindings()
            .iter()
            .map(|b| (b.group, b.binding, b.kind, b.writable, b.min_length))
            .collect()
    };
    let rows = (1, 0, BufferKind::Storage, true, 32);
    let [all, clear] = &kernels[..] else { panic!("{kernels:?}") };
    assert_eq!(
        bindings(all),
        [(0, 2, BufferKind::Storage, false, 4), (0, 9, BufferKind::Uniform, false, 16), rows]
    );
    assert_eq!((all.name(), all.workgroup_size(), all.constant_count()), ("all", [8, 4, 1], 3));
    assert_eq!((all.workgroup_memory(), all.features()), (256, &[][..]));
    assert_eq!((clear.name(), bindings(clear), clear.constant_count()), ("clear", vec![rows], 0));
    assert_says(&all.spirv(&Options::default()).unwrap_err(), &["kernel `all`", "naga"]);
}

#[test]
fn a_lone_entry_point_takes_unused_bindings_too() {
    let unused = "@group(0) @binding(1) var<storage> unused: array<u32>; var<immediate> n: u32;";
    let kernel = load_wgsl(&around(unused, "out[0] = 1;"));
    assert_eq!((kernel.bindings().len(), kernel.constant_count()), (2, 1));
    assert_eq!(kernel.naga(&Options::default()).unwrap().layout.slots.len(), 1);
}

const OVERRIDDEN: &str = "override size: u32; @id(7) override shift = -1; override on = false;
    override scale = 1.0; override twice = 2 * size;
    var<workgroup> tile: array<u32, twice>;
    @group(0) @binding(0) var<storage, read_write> out: array<u32>;
    @compute @workgroup_size(size) fn f() {
        tile[0] = twice;
        out[0] = tile[0]; out[1] = u32(shift); out[2] = u32(on); out[3] = u32(scale);
    }";

#[test]
fn overrides_are_given_by_name_or_id() {
    let cases: [(&[_], _); 3] = [
        (&[("size", "16")], [32, u32::MAX, 0, 1]),
        (&[("size", "0x10u"), ("7", "5"), ("on", "true"), ("scale", " 2.5e1 ")], [32, 5, 1, 25]),
        (&[("size", "3"), ("shift", "6i"), ("size", "16")], [32, 6, 0, 1]),
    ];
    for (overrides, expected) in cases {
        let kernel = load(OVERRIDDEN, overrides).unwrap().remove(0);
        assert_eq!((kernel.workgroup_size(), kernel.workgroup_memory()), ([16, 1, 1], 128));
        let prepared = kernel.naga(&Options::default()).unwrap();
        assert!(prepared.code.module.overrides.is_empty());
        let mut bindings = [vec![0; 4]];
        run(&prepared, &[], &mut bindings, Ids::default());
        assert_eq!(bindings[0], expected);
    }
}

#[test]
fn wrong_overrides_are_named() {
    let cases: [(&[_], &[_]); 7] = [
        (&[], &["k.wgsl", "`size` has no default"]),
        (&[("sise", "1")], &["unknown override `sise`", "size", "shift"]),
        (&[("size", "-1")], &["`size`", "from 0 to 4294967295", "`-1`"]),
        (&[("size", "1.5")], &["`size`", "an integer"]),
        (&[("size", "1"), ("scale", "1e39")], &["`scale`", "a finite f32"]),
        (&[("size", "1"), ("on", "yes")], &["`on`", "`true` or `false`"]),
        (&[("size", "0")], &["k.wgsl", "kernel `f`"]),
    ];
    for (overrides, parts) in cases {
        let error = load(OVERRIDDEN, overrides).unwrap_err();
        assert_eq!(error.code(), Code::InvalidArgument, "{error}");
        assert_says(&error, parts);
    }
}

#[test]
fn features_are_those_that_the_kernel_uses() {
    let subgroups = "out[0] = subgroupAdd(out[1]);";
    let cases: [(_, _, &[_]); 8] = [
        ("enable f16;", "out[0] = 1;", &[]),
        ("enable f16;", "out[0] = u32(f16(out[1]));", &[Feature::Float16]),
        ("", "out[0] = u32(u64(out[1]) >> 3);", &[Feature::Int64]),
        ("", subgroups, &[Feature::Subgroups]),
        ("enable subgroups;", subgroups, &[Feature::Subgroups]),
        ("enable subgroups,\n;", subgroups, &[Feature::Subgroups]),
        ("enable f16, subgroups;", subgroups, &[Feature::Subgroups]),
        (
            "enable subgroups, f16;",
            "out[0] = u32(subgroupMax(f16(out[1])));",
            &[Feature::Float16, Feature::Subgroups],
        ),
    ];
    for (directive, body, features) in cases {
        let kernel = load_wgsl(&around(directive, body));
        assert_eq!(kernel.features(), features, "{directive} {body}");
        assert!(kernel.require(|_| true).is_ok());
        if let Some(feature) = features.first() {
            assert_says(
                &kernel.require(|_| false).unwrap_err(),
                &["kernel `f`", &feature.to_string()],
            );
        }
    }
}

#[test]
fn immediates_of_every_width_take_a_workgroup_base() {
    let own = "enable f16; struct Own { a: vec2h, b: i64, c: mat2x3f } var<immediate> own: Own;";
    let kernel = load_wgsl(&around(own, "out[0] = u32(own.a.y) + u32(own.b) + u32(own.c[1].z);"));
    let prepared = kernel.naga(&options(|o| o.workgroup_base = true)).unwrap();
    assert_eq!((kernel.constant_count(), prepared.layout.immediate_words), (12, 18));
}

#[test]
fn a_continuing_block_sees_the_values_of_its_body() {
    let end = "continuing { n += 1; out[0] = old; break if old == 3; }";
    let cases = [
        ("", [3, 0]),
        ("if old == 1 { continue; } out[1] += 1;", [3, 3]),
        ("if old == 0 { continue; } if old == 2 { break; } out[1] += 1;", [1, 1]),
    ];
    for (rest, expected) in cases {
        let text = around("", &format!("var n = 0u; loop {{ let old = n; {rest} {end} }}"));
        let mut bindings = [vec![0; 2]];
        let prepared = load_wgsl(&text).naga(&Options::default()).unwrap();
        run(&prepared, &[], &mut bindings, Ids::default());
        assert_eq!(bindings[0], expected, "{rest}");
    }
}

#[test]
fn errors_show_file_line_and_source_in_any_encoding() {
    for (body, place) in
        [("  out[0] = missing;", "k.wgsl:4:12: "), ("  out[0] = 1.5 + vec2f();", "k.wgsl:4:")]
    {
        let text = around("// é", body);
        let error = load(&text, &[]).unwrap_err();
        assert_says(&error, &[place, &format!("4 | {body}"), "^"]);
        let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for same in [windows.as_bytes(), &utf16] {
            assert_eq!(load(same, &[]).unwrap_err().message(), error.message());
        }
    }
    let good = format!("\u{feff}{}", around("", "out[0] = 1;").replace('\n', "\r\n"));
    assert_eq!(load(good, &[]).unwrap()[0].name(), "f");
    let read_only = around("@group(0) @binding(1) var<storage> a: u32;", "a = 1;");
    assert_says(&load(read_only, &[]).unwrap_err(), &["k.wgsl:4:", "a = 1;"]);
}

#[test]
fn source_in_an_error_cannot_steer_the_terminal() {
    let error = load(around("", "out[0] = nope; // \x1b[2J"), &[]).unwrap_err();
    assert!(error.message().contains("[2J") && !error.message().contains('\x1b'));
}

#[test]
fn what_is_not_a_kernel_is_refused_by_name() {
    let cases: [(_, &[_]); 4] = [
        (
            around("@group(0) @binding(1) var image: texture_2d<f32>;", ""),
            &["k.wgsl:1:", "`image` is a texture"],
        ),
        (around("@group(0) @binding(1) var s: sampler;", ""), &["`s` is a sampler"]),
        (around("@fragment fn shade() {}", ""), &["`shade` is a fragment entry point"]),
        ("fn helper() {}".to_owned(), &["`@compute` entry points, found 0"]),
    ];
    for (text, parts) in cases {
        assert_says(&load(text, &[]).unwrap_err(), parts);
    }
    assert_says(&load([0xc3, 0x28], &[]).unwrap_err(), &["k.wgsl", "UTF-8"]);
}

#[test]
fn deep_sources_load_or_are_refused_without_overflowing_the_stack() {
    let sum = |terms| format!("let x = out[1]; out[0] = x{};", " + x".repeat(terms));
    let branches =
        |count| format!("let x = out[1]; {} {{}}", "if x == 1 { out[0] = 2; } else ".repeat(count));
    let constants = |count| {
        let chain = (1..count).rev().map(|n: u32| format!("const c{n} = c{};\n", n - 1));
        around(&(chain.collect::<String>() + "const c0 = 1;"), "")
    };
    let table = format!("var t = array({}); out[0] = u32(t[out[1]]);", "-1.5, ".repeat(2000));
    let banner = format!("// {}\n/* {} */", "-".repeat(5000), "*".repeat(5000));
    for text in [
        around("", &sum(2000)),
        around("", &branches(250)),
        constants(40_000),
        around(&banner, &table),
    ] {
        load_wgsl(&text).naga(&Options::default()).unwrap();
    }
    for body in [sum(100_000), branches(300), branches(4000), branches(20_000), " ".repeat(2 << 20)]
    {
        assert_eq!(load(around("", &body), &[]).unwrap_err().code(), Code::ResourceExhausted);
    }
    for nested in ["(", "{", "array<", "-"] {
        assert!(load(around("", &format!("let x = {}", nested.repeat(100_000))), &[]).is_err());
    }
}

#[test]
fn a_chain_is_measured_across_templates_and_strings_but_not_across_a_list() {
    let link = format!("{} + array<u32, 1>(x)[0]", " + x".repeat(1000));
    let chain = format!("let x = out[1]; out[0] = (x{});", link.repeat(3));
    for body in [chain.clone(), format!("debugPrintf(\"\\\"/*\"); {chain}")] {
        assert_says(&load(around("", &body), &[]).unwrap_err(), &["over 2048 operators"]);
    }
    let members: String = (0..1023).map(|n| format!("m{n}: array<vec4<f32>, 2>, ")).collect();
    let shifts = format!("var bits = array({});", "1u << 3, ".repeat(2000));
    load_wgsl(&around(&format!("struct Wide {{ {members} }}"), &shifts));
}

#[test]
fn switches_and_functions_are_held_to_the_limits_of_spirv() {
    let switch = |count: u32| {
        let values: String = (1..count).map(|value| format!("{value}, ")).collect();
        load(around("", &format!("switch out[0] {{ case {values} default: {{}} }}")), &[])
    };
    let function = |count: u32| {
        let parameters: String = (0..count).map(|n| format!("p{n}: u32, ")).collect();
        load(around(&format!("fn wide({parameters}) {{}}"), ""), &[])
    };
    switch(16_383).unwrap();
    function(255).unwrap();
    assert_says(&switch(16_384).unwrap_err(), &["k.wgsl", "over 16383 cases"]);
    assert_says(&function(256).unwrap_err(), &["k.wgsl", "over 255 parameters"]);
}

#[test]
fn types_and_calls_that_would_take_naga_hours_are_refused() {
    let chain = |count: usize, link: &dyn Fn(usize) -> String, last: &str| {
        let text =
            (0..count).map(link).collect::<String>() + &last.replace('#', &count.to_string());
        load(around(&text, ""), &[])
    };
    let word = "alias t# = u32;";
    let tree = |n| format!("struct t{n} {{ a: t{0}, /* }} */ t0: t{0} }}\n", n + 1);
    let arrays = |n| format!("alias t{n} = array<t{}, 1>;\n", n + 1);
    let calls = |n| format!("fn f{n}() {{ f{}(); }}\n", n + 1);
    chain(12, &tree, word).unwrap();
    chain(63, &arrays, word).unwrap();
    assert_says(&chain(28, &tree, word).unwrap_err(), &["16384 parts", "struct t0"]);
    assert_says(&chain(64, &arrays, word).unwrap_err(), &["64 levels"]);
    assert_says(&chain(30_000, &arrays, word).unwrap_err(), &["64 levels"]);
    assert_says(&chain(4096, &calls, "fn f#() {}").unwrap_err(), &["over 4096 functions"]);
    assert_eq!(chain(2, &tree, "alias t# = t0;").unwrap_err().code(), Code::InvalidArgument);
}
