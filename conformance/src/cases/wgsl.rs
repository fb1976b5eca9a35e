//! What only a device that loads WGSL is asked: the language's own features, and bad sources.

use super::dispatch::stride;
use super::prelude::*;

/// Declarations that most of these kernels begin with.
const OUT: &str = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;";

fn load(t: &Rig, text: &str, overrides: &[(&str, &str)]) -> Result<Executable> {
    let overrides: Vec<_> =
        overrides.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let mut source = ExecutableSource::new("wgsl", text.as_bytes());
    (source.label, source.overrides) = ("case.wgsl", &overrides);
    t.device.load_executable(&source)
}

/// The one kernel of a source that follows [`OUT`].
fn kernel(t: &Rig, text: &str) -> Result<Kernel> {
    load(t, &format!("{OUT}\n{text}"), &[])?.kernel_at(0)
}

/// Runs a kernel whose only binding is `out`, over zeros.
#[track_caller]
fn computes(t: &Rig, kernel: &Kernel, workgroups: [u32; 3], expected: &[u32]) -> Outcome {
    let buffer = t.zeros(expected.len() * 4)?;
    t.dispatch(kernel, workgroups, &[], &[&buffer])?;
    holds_words(&buffer, expected)
}

pub(super) fn language(s: &mut Topic<'_>) {
    invocations(s);
    buffers(s);
    safety(s);
}

fn invocations(s: &mut Topic<'_>) {
    s.case("each invocation knows its place in its workgroup and in the grid", |t| {
        let text = "@compute @workgroup_size(4, 3, 2)
            fn main(@builtin(global_invocation_id) g: vec3u, @builtin(local_invocation_id) l: vec3u,
                    @builtin(local_invocation_index) i: u32) {
                out[(g.z * 6 + g.y) * 8 + g.x] = i * 1000 + l.z * 100 + l.y * 10 + l.x;
            }";
        let kernel = kernel(t, text)?;
        same(kernel.info().workgroup_size, [4, 3, 2])?;
        let local = (0..8 * 6 * 4).map(|at| (at % 4, at / 8 % 3, at / 48 % 2));
        let expected = local.map(|(x, y, z)| ((z * 3 + y) * 4 + x) * 1000 + z * 100 + y * 10 + x);
        computes(t, &kernel, [2; 3], &Vec::from_iter(expected))
    });
    s.case("global ids and the grid's size stay right past 65,535 workgroups", |t| {
        let text = "@compute @workgroup_size(2)
            fn main(@builtin(global_invocation_id) g: vec3u, @builtin(num_workgroups) n: vec3u) {
                out[g.x] = g.x + n.x;
            }";
        computes(t, &kernel(t, text)?, [66_000, 1, 1], &Vec::from_iter(66_000..198_000))
    });
    // An ELF kernel's z has only 16 bits.
    s.case("there can be over 65,535 workgroups in z", |t| {
        let text = "@compute @workgroup_size(1)
            fn main(@builtin(workgroup_id) w: vec3u) { out[w.z] += w.z; }";
        computes(t, &kernel(t, text)?, [1, 1, 65_537], &Vec::from_iter(0..65_537))
    });
    s.case("invocations share workgroup memory across barriers in a loop", |t| {
        let text = "var<workgroup> sums: array<u32, 64>;
            @compute @workgroup_size(64)
            fn main(@builtin(local_invocation_index) i: u32, @builtin(workgroup_id) w: vec3u) {
                sums[i] = i + w.x;
                for (var step = 32u; step > 0; step /= 2) {
                    workgroupBarrier();
                    if i < step { sums[i] += sums[i + step]; }
                }
                if i == 0 { out[w.x] = sums[0]; }
            }";
        computes(t, &kernel(t, text)?, [3, 1, 1], &[2016, 2080, 2144])
    });
    s.case("workgroup memory starts as zeros in every workgroup", |t| {
        let text = "var<workgroup> seen: array<u32, 8>;
            @compute @workgroup_size(8)
            fn main(@builtin(local_invocation_index) i: u32, @builtin(global_invocation_id) g: vec3u) {
                out[g.x] = seen[7 - i] + 1;
                workgroupBarrier();
                seen[i] = out[g.x] + 40;
            }";
        computes(t, &kernel(t, text)?, [8, 1, 1], &[1; 64])
    });
    s.case("atomics in a buffer lose no update from any workgroup", |t| {
        let text = "@group(0) @binding(0) var<storage, read_write> bins: array<atomic<u32>>;
            @compute @workgroup_size(32)
            fn main(@builtin(global_invocation_id) g: vec3u) { atomicAdd(&bins[g.x % 4], 1u); }";
        computes(t, &load(t, text, &[])?.kernel("main")?, [500, 1, 1], &[4000; 4])
    });
    s.case("signed atomics in workgroup memory compare with their sign", |t| {
        let text = "var<workgroup> least: atomic<i32>; var<workgroup> most: atomic<i32>;
            @compute @workgroup_size(16)
            fn main(@builtin(local_invocation_index) i: u32) {
                atomicMin(&least, i32(i) - 5);
                atomicMax(&most, i32(i) - 5);
                workgroupBarrier();
                if i == 0 { out[0] = u32(atomicLoad(&least)); out[1] = u32(atomicLoad(&most)); }
            }";
        computes(t, &kernel(t, text)?, [1; 3], &[(-5i32).cast_unsigned(), 10])
    });
    s.case("invocations take their own paths through loops, switches and calls", |t| {
        let text = "fn advance(n: ptr<function, u32>) {
                switch *n % 2 { case 0u: { *n /= 2; } default: { *n = 3 * *n + 1; } }
            }
            @compute @workgroup_size(8)
            fn main(@builtin(local_invocation_index) i: u32) {
                if i == 0 { return; }
                var n = i;
                while n != 1 { advance(&n); out[i]++; }
            }";
        computes(t, &kernel(t, text)?, [1; 3], &[0, 0, 1, 7, 2, 5, 8, 16])
    });
    s.case("vectors and matrices of floats give exact results where there are any", |t| {
        let text = "@compute @workgroup_size(1)
            fn main() {
                let v = mat2x2f(1.5, 2, -3, 4) * vec2f(f32(out[0]) + 2, 0.5);
                out[0] = bitcast<u32>(v.x);
                out[1] = bitcast<u32>(floor(dot(v, v)));
            }";
        computes(t, &kernel(t, text)?, [1; 3], &[1.5f32.to_bits(), 38f32.to_bits()])
    });
}

fn buffers(s: &mut Topic<'_>) {
    const UNIFORM: &str = "struct Settings { scale: u32, terms: vec4u }
        @group(0) @binding(1) var<uniform> settings: Settings;
        @compute @workgroup_size(4)
        fn main(@builtin(local_invocation_index) i: u32) { out[i] = settings.terms[i] * settings.scale; }";
    s.case("a uniform buffer is read with its layout", |t| {
        let words = [3u32, 0, 0, 0, 1, 2, 3, 4];
        let settings =
            t.allocate(using(BufferUsage::DISPATCH_UNIFORM_READ), bytemuck::cast_slice(&words))?;
        let buffer = t.zeros(16)?;
        t.dispatch(&kernel(t, UNIFORM)?, [1; 3], &[], &[&buffer, &settings])?;
        holds_words(&buffer, &[3, 6, 9, 12])
    });
    s.case("a uniform can be part of the buffer that the kernel writes", |t| {
        let kernel = kernel(t, UNIFORM)?;
        let (step, buffer) = (stride(&kernel), t.zeros(stride(&kernel) as usize + 32)?);
        buffer.write(step, bytemuck::cast_slice(&[2u32, 0, 0, 0, 5, 6, 7, 8]))?;
        t.dispatch(&kernel, [1; 3], &[], &[&buffer.subspan(0, 16)?, &buffer.subspan(step, 32)?])?;
        holds_words(&buffer.subspan(0, 16)?, &[10, 12, 14, 16])
    });
    s.case("a binding that is too small for its type is refused", |t| {
        let (kernel, buffer, short) = (kernel(t, UNIFORM)?, t.zeros(16)?, t.zeros(28)?);
        let result = t.queue.dispatch(
            &now(),
            &now(),
            &kernel,
            [1; 3],
            &[],
            &[(&buffer).into(), (&short).into()],
        );
        refused(result, Code::OutOfRange, &["binding 1", "28", "32"])
    });
    s.case("a read-only buffer is refused where the kernel writes", |t| {
        let kernel = kernel(t, "@compute @workgroup_size(1) fn main() { out[0] = 1; }")?;
        let buffer = t.allocate(ANY_USE.with_access(MemoryAccess::READ), &[0; 4])?;
        let result = t.queue.dispatch(&now(), &now(), &kernel, [1; 3], &[], &[(&buffer).into()]);
        refused(result, Code::PermissionDenied, &["binding 0", "WRITE"])
    });
    s.case("bindings are taken in order of group and number, whatever the gaps", |t| {
        let text = "@group(2) @binding(0) var<storage, read> last: u32;
            @group(0) @binding(7) var<storage, read> middle: u32;
            @compute @workgroup_size(1) fn main() { out[0] = middle * 10 + last; }";
        let (buffer, middle, last) = (t.zeros(4)?, t.words(&[1])?, t.words(&[2])?);
        t.dispatch(&kernel(t, text)?, [1; 3], &[], &[&buffer, &middle, &last])?;
        holds_words(&buffer, &[12])
    });
    s.case("a binding that the kernel never uses can be empty", |t| {
        let text = "@group(0) @binding(1) var<storage, read> unused: array<u32>;
            @compute @workgroup_size(1) fn main() { out[0] = 1; }";
        let buffer = t.zeros(4)?;
        t.dispatch(&kernel(t, text)?, [1; 3], &[], &[&buffer, &t.zeros(0)?])?;
        holds_words(&buffer, &[1])
    });
    s.case("an array's length is its binding's, not its buffer's", |t| {
        let kernel =
            kernel(t, "@compute @workgroup_size(1) fn main() { out[0] = arrayLength(&out); }")?;
        let buffer = t.zeros(128)?;
        [5, 32, 1].into_iter().try_for_each(|words| {
            t.dispatch(&kernel, [1; 3], &[], &[&buffer.subspan(0, u64::from(words) * 4)?])?;
            holds_words(&buffer.subspan(0, 4)?, &[words])
        })
    });
    s.case("a binding over 128 MiB is reached from end to end", |t| {
        const WORDS: u64 = (130 << 20) / 4;
        let text = "@compute @workgroup_size(1)
            fn main() { out[arrayLength(&out) - 1] = out[0] + out[0x2000000]; }";
        let kernel = kernel(t, text)?;
        t.needs_room(WORDS as usize * 4)?;
        needs(
            kernel.info().bindings[0].max_length >= WORDS * 4,
            "the device binds less than that",
        )?;
        let buffer = t.device.allocator().allocate(ANY_USE, WORDS * 4)?;
        buffer.write(0, &30u32.to_ne_bytes())?;
        buffer.write(128 << 20, &4u32.to_ne_bytes())?;
        t.dispatch(&kernel, [1; 3], &[], &[&buffer])?;
        holds_words(&buffer.subspan(WORDS * 4 - 4, 4)?, &[34])
    });
    s.case("storing three components leaves the padding after them alone", |t| {
        let text = "@group(0) @binding(0) var<storage, read_write> points: array<vec3u>;
            @compute @workgroup_size(2)
            fn main(@builtin(local_invocation_index) i: u32) { points[i] = vec3u(1, 2, 3) + i; }";
        let buffer = t.words(&[9; 8])?;
        t.dispatch(&load(t, text, &[])?.kernel("main")?, [1; 3], &[], &[&buffer])?;
        holds_words(&buffer, &[1, 2, 3, 9, 2, 3, 4, 9])
    });
    s.case("constants can be floats and signed", |t| {
        let text = "struct Constants { factor: f32, shift: i32 } var<immediate> k: Constants;
            @compute @workgroup_size(1) fn main() { out[0] = u32(i32(k.factor * 8) + k.shift); }";
        let (buffer, constants) = (t.zeros(4)?, [2.5f32.to_bits(), (-3i32).cast_unsigned()]);
        t.dispatch(&kernel(t, text)?, [1; 3], &constants, &[&buffer])?;
        holds_words(&buffer, &[17])
    });
}

/// WGSL lets a stray access reach anywhere in its own binding, but nowhere else.
fn safety(s: &mut Topic<'_>) {
    s.case("a write out of bounds stays inside its binding", |t| {
        let text = "@compute @workgroup_size(64)
            fn main(@builtin(global_invocation_id) g: vec3u) {
                out[g.x] = 1;
                out[0xffffffffu - g.x] = 1;
                out[0x40000000u + g.x] = 1;
            }";
        let kernel = kernel(t, text)?;
        let (step, words) = (stride(&kernel), stride(&kernel) as usize / 4);
        let (buffer, mut model) = (t.words(&vec![9; words * 3])?, vec![9; words * 3]);
        t.dispatch(&kernel, [4, 1, 1], &[], &[&buffer.subspan(step, 12)?])?;
        model[words..][..3].fill(1);
        holds_words(&buffer, &model)
    });
    s.case("a read out of bounds sees nothing outside its binding", |t| {
        let text = "@group(0) @binding(1) var<storage, read> input: array<u32>;
            @compute @workgroup_size(16)
            fn main(@builtin(local_invocation_index) i: u32) {
                out[i] = (input[i] | input[0xffffffffu - i] | input[0x10000000u + i]) & 0xf0;
            }";
        let kernel = kernel(t, text)?;
        let (step, buffer) = (stride(&kernel), t.words(&[!0; 16])?);
        let secrets = t.bytes(&vec![0xff; step as usize * 3])?;
        secrets.write(step, &[0; 12])?;
        t.dispatch(&kernel, [1; 3], &[], &[&buffer, &secrets.subspan(step, 12)?])?;
        holds_words(&buffer, &[0; 16])
    });
    s.case("an index far outside a local or workgroup array does no harm", |t| {
        let text = "var<workgroup> common_words: array<u32, 4>;
            @compute @workgroup_size(4)
            fn main(@builtin(local_invocation_index) i: u32) {
                var own: array<u32, 4>;
                let far = out[i] + 100000000 * (i + 1);
                own[far] = 1;
                common_words[far] = 1;
                workgroupBarrier();
                out[i] = 3 | own[far + 1] | common_words[far + 1];
            }";
        computes(t, &kernel(t, text)?, [1; 3], &[3; 4])
    });
    s.case("division by zero, overflow and long shifts give WGSL's results", |t| {
        let text = "@compute @workgroup_size(1)
            fn main() {
                let zero = out[0];
                let least = i32(zero + 0x80000000u);
                out[0] = 7 / zero;
                out[1] = 7 % zero;
                out[2] = u32(least / (i32(zero) - 1));
                out[3] = 1u << (zero + 33);
            }";
        computes(t, &kernel(t, text)?, [1; 3], &[7, 0, 1 << 31, 2])
    });
}

pub(super) fn source(s: &mut Topic<'_>) {
    overrides(s);
    text(s);
}

fn overrides(s: &mut Topic<'_>) {
    fn with(t: &Rig, overrides: &[(&str, &str)]) -> Result<Kernel> {
        let text =
            "override width: u32 = 2; @id(7) override gain: f32 = 1.5; override flip = false;
            @compute @workgroup_size(width)
            fn main(@builtin(local_invocation_index) i: u32) {
                out[i] = u32(gain * 10) + select(0u, 100u, flip);
            }";
        load(t, &format!("{OUT}\n{text}"), overrides)?.kernel("main")
    }
    s.case("an override keeps its default", |t| computes(t, &with(t, &[])?, [1; 3], &[15, 15, 0]));
    s.case("an override is set by name or id, for that executable alone", |t| {
        let (first, second) = (with(t, &[("flip", "true")])?, with(t, &[("7", "4")])?);
        computes(t, &first, [1; 3], &[115, 115])?;
        computes(t, &second, [1; 3], &[40, 40])
    });
    s.case("an override can size the workgroup", |t| {
        let kernel = with(t, &[("width", "5")])?;
        same(kernel.info().workgroup_size, [5, 1, 1])?;
        computes(t, &kernel, [1; 3], &[15, 15, 15, 15, 15, 0])
    });
    s.case("an unknown override is refused by name", |t| {
        fails(with(t, &[("gian", "1")]), &["gian"]).map(drop)
    });
    s.case("an override's value must suit its type", |t| {
        fails(with(t, &[("width", "-1")]), &["width"])?;
        fails(with(t, &[("gain", "loud")]), &["gain"]).map(drop)
    });
    s.case("an override with no default needs a value", |t| {
        let text =
            "override needed: u32; @compute @workgroup_size(1) fn main() { out[0] = needed; }";
        fails(kernel(t, text), &["needed"]).map(drop)
    });
}

fn text(s: &mut Topic<'_>) {
    s.case("a byte-order mark and CRLF change nothing", |t| {
        let text = format!(
            "\u{feff}{OUT} // é\r\n@compute @workgroup_size(1)\r\nfn main() {{ out[0] = 4; }}\r\n"
        );
        computes(t, &load(t, &text, &[])?.kernel("main")?, [1; 3], &[4])
    });
    s.case("a syntax error shows its file, line and source", |t| {
        let text = "@compute @workgroup_size(1)\r\nfn main() {\r\n    out[0] = 1 +* ;\r\n}";
        refused(kernel(t, text), Code::InvalidArgument, &["case.wgsl:4", "out[0] = 1 +* ;"])
    });
    s.case("a type error shows its file, line and source", |t| {
        let text = "@compute @workgroup_size(1)\nfn main() {\n    out[0] = 1.5f;\n}";
        refused(kernel(t, text), Code::InvalidArgument, &["case.wgsl:4", "out[0] = 1.5f;"])
    });
    s.case("a source with no compute entry point is refused", |t| {
        fails(load(t, "fn helper() {}", &[]), &["compute"])?;
        fails(load(t, "@fragment fn paint() {}", &[]), &["compute"]).map(drop)
    });
    s.case("a texture is refused by name", |t| {
        let text = "@group(0) @binding(1) var picture: texture_2d<f32>;
            @compute @workgroup_size(1) fn main() { out[0] = textureDimensions(picture).x; }";
        fails(kernel(t, text), &["texture"]).map(drop)
    });
    s.case("a workgroup that no device could run is an error", |t| {
        let text = "@compute @workgroup_size(16384, 16384, 64) fn main() { out[0] = 1; }";
        fails(kernel(t, text), &[]).map(drop)
    });
    s.case("a kernel that needs 16-bit floats is refused at load, or is right", |t| {
        let text = "@compute @workgroup_size(1)
            fn main() { out[0] = u32(f16(out[0] + 3) * 2.5h * 2h); }";
        match load(t, &format!("enable f16;\n{OUT}\n{text}"), &[]) {
            Ok(executable) => computes(t, &executable.kernel("main")?, [1; 3], &[15]),
            refusal => fails(refusal, &["16"]).map(drop),
        }
    });
    s.case("a kernel that needs subgroups is refused at load, or is right", |t| {
        let text = "@group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
            @compute @workgroup_size(64)
            fn main(@builtin(local_invocation_index) i: u32, @builtin(subgroup_invocation_id) lane: u32) {
                let sum = subgroupAdd(i);
                if lane == 0 { atomicAdd(&total, sum); }
            }";
        match load(t, &format!("enable subgroups;\n{text}"), &[]) {
            Ok(executable) => computes(t, &executable.kernel("main")?, [1; 3], &[2016]),
            refusal => fails(refusal, &["subgroup"]).map(drop),
        }
    });
    s.case("a kernel that needs 64-bit integers is refused at load, or is right", |t| {
        let text = "@compute @workgroup_size(1)
            fn main() { out[0] = u32((u64(out[0] + 0x80000000u) * 6lu) >> 32); }";
        match kernel(t, text) {
            Ok(kernel) => computes(t, &kernel, [1; 3], &[3]),
            refusal => fails(refusal, &["64"]).map(drop),
        }
    });
}
