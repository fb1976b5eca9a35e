//! Dispatches that wgpu would refuse or get wrong, and what WGSL kernels can use.

use half::f16;
use halvik_hal::{BufferParams, Code, ExecutableSource, Features, ProfileMode, Workgroups};

use crate::support::{
    APIS, Chain, assert_same, buffer, by_each_path, contents, load, on_each_api, open, run,
    to_spirv,
};

const NUMBER_WORKGROUPS: &str = "
    @group(0) @binding(0) var<storage, read_write> numbers: array<u32>;
    @compute @workgroup_size(1)
    fn main(@builtin(workgroup_id) id: vec3<u32>, @builtin(num_workgroups) all: vec3<u32>) {
        let index = (id.z * all.y + id.y) * all.x + id.x;
        numbers[index] += index + 1u;
    }";

pub const ADD: &str = "
    struct Constants { count: u32, addend: u32 }
    var<immediate> constants: Constants;
    @group(0) @binding(0) var<storage, read> terms: array<u32>;
    @group(0) @binding(1) var<storage, read_write> sums: array<u32>;
    @compute @workgroup_size(64)
    fn main(@builtin(global_invocation_id) id: vec3<u32>) {
        if id.x < constants.count { sums[id.x] = terms[id.x] + constants.addend; }
    }";

#[test]
fn grids_over_the_limit_run_each_workgroup_once() {
    by_each_path(NUMBER_WORKGROUPS, |device, kernel| {
        for counts in [[131_073, 1, 1], [1, 65_536, 2], [2, 1, 65_537], [3, 0, 70_000]] {
            let total: u32 = counts.iter().product();
            let expected: Vec<_> = (1..=total).chain([0]).collect();
            let stored = buffer(device, &[[9; 3], counts]);
            for workgroups in [counts.into(), Workgroups::Indirect(stored.range(12, 12))] {
                let numbers = buffer(device, &vec![0u32; expected.len()]);
                run(device, kernel, workgroups, &[], &[(&numbers).into()]);
                assert_same(&contents(&numbers), &expected);
            }
        }
    });
}

#[test]
fn indirect_counts_come_from_work_that_is_still_queued() {
    on_each_api(|device| {
        let (add, number) = (load(device, ADD).unwrap(), load(device, NUMBER_WORKGROUPS).unwrap());
        let (counts, numbers) = (buffer(device, &[2u32, 0, 0]), buffer(device, &[0u32; 4]));
        let (queue, whole) = (device.queue(), counts.range(0, 12));
        let mut chain = Chain::new();
        chain.then(|w, s| queue.dispatch(w, s, &add, [1; 3], &[3, 1], &[whole, whole]));
        let indirect = Workgroups::Indirect(whole);
        chain.then(|w, s| queue.dispatch(w, s, &number, indirect, &[], &[(&numbers).into()]));
        chain.wait().unwrap();
        assert_eq!(contents::<u32>(&numbers), [1, 2, 3, 0]);
    });
}

#[test]
fn one_buffer_is_read_and_written_by_more_dispatches_than_a_batch_holds() {
    by_each_path(ADD, |device, kernel| {
        let both = buffer(device, &[0u32; 128]);
        let (queue, mut chain) = (device.queue(), Chain::new());
        for step in 0..1100 {
            let halves = [step % 2, 1 - step % 2].map(|half| both.range(256 * half, 256));
            chain.then(|w, s| queue.dispatch(w, s, kernel, [1; 3], &[64, 1], &halves));
        }
        chain.wait().unwrap();
        assert_eq!(contents::<u32>(&both), [[1100; 64], [1099; 64]].concat());
    });
}

#[test]
fn empty_and_ragged_bindings_are_accepted() {
    let spirv = to_spirv(ADD);
    on_each_api(|device| {
        let executable = device.load_executable(&ExecutableSource::new("spirv", &spirv)).unwrap();
        let kernel = executable.kernel_at(0).unwrap();
        let (terms, sums) = (buffer(device, &[1u8, 2, 3, 4, 5, 6, 7]), buffer(device, &[0u8; 7]));
        run(device, &kernel, [1; 3], &[0, 1], &[terms.range(0, 0), sums.range(0, 0)]);
        assert_eq!(contents::<u8>(&sums), [0; 7]);
        run(device, &kernel, [1; 3], &[2, 10], &[(&terms).into(), (&sums).into()]);
        assert_eq!(contents::<u8>(&sums), [11, 2, 3, 4, 15, 6, 7]);
    });
}

#[test]
fn a_binding_of_200_megabytes_is_reached_from_end_to_end() {
    const SPREAD: &str = "
        @group(0) @binding(0) var<storage, read_write> large: array<u32>;
        @group(0) @binding(1) var<storage, read_write> seen: array<u32>;
        @compute @workgroup_size(1)
        fn main(@builtin(workgroup_id) id: vec3<u32>) {
            let index = seen[id.x];
            seen[id.x] = large[index];
            large[index] = index;
        }";
    by_each_path(SPREAD, |device, kernel| {
        let large = device.allocator().allocate(BufferParams::default(), 200_000_000).unwrap();
        let places = [0u32, (1 << 25) - 1, 1 << 25, 49_999_999];
        for place in places {
            large.write(4 * u64::from(place), &(!place).to_le_bytes()).unwrap();
        }
        let seen = buffer(device, &places);
        run(device, kernel, [4, 1, 1], &[], &[(&large).into(), (&seen).into()]);
        assert_eq!(contents::<u32>(&seen), places.map(|place| !place));
        for place in places {
            assert_eq!(contents::<u32>(&large.subspan(4 * u64::from(place), 4).unwrap()), [place]);
        }
    });
}

#[test]
fn a_uniform_may_share_a_buffer_with_storage_and_overrides_apply() {
    const SCALE: &str = "
        override offset: f32 = 0.0;
        @group(1) @binding(3) var<uniform> factor: f32;
        @group(2) @binding(0) var<storage, read_write> values: array<f32>;
        @compute @workgroup_size(2)
        fn main(@builtin(local_invocation_index) i: u32) { values[i] = values[i] * factor + offset; }";
    on_each_api(|device| {
        let overrides = [("offset".to_owned(), "0.5".to_owned())];
        let mut source = ExecutableSource::new("wgsl", SCALE.as_bytes());
        source.overrides = &overrides;
        let kernel = device.load_executable(&source).unwrap().kernel_at(0).unwrap();
        let both = buffer(device, &[3f32; 66]);
        run(device, &kernel, [1; 3], &[], &[both.range(0, 4), both.range(256, 8)]);
        assert_eq!(contents::<f32>(&both)[63..], [3.0, 9.5, 9.5]);
    });
}

#[test]
fn wgsl_stays_inside_its_bindings_and_its_own_arrays() {
    const STRAY: &str = "
        @group(0) @binding(0) var<storage, read_write> words: array<u32>;
        var<workgroup> common_words: array<u32, 4>;
        var<private> own_words: array<u32, 300>;
        @compute @workgroup_size(64)
        fn main(@builtin(local_invocation_index) i: u32) {
            let far = i * 0x01000193u;
            common_words[far] = i;
            own_words[far] = i;
            workgroupBarrier();
            let mixed = common_words[far ^ 1u] + own_words[far ^ 1u] + words[far];
            words[i + 1u] = mixed;
            words[far] = mixed;
        }";
    on_each_api(|device| {
        let words = buffer(device, &[7u32; 256]);
        run(device, &load(device, STRAY).unwrap(), [1; 3], &[], &[words.range(256, 16)]);
        let found = contents::<u32>(&words);
        assert_eq!((&found[..64], &found[68..]), (&[7; 64][..], &[7; 188][..]));
    });
}

#[test]
fn wgsl_leaves_the_rest_of_a_bindings_last_word_alone() {
    on_each_api(|device| {
        let (terms, sums) = (buffer(device, &[0u32; 2]), buffer(device, &[9u8; 9]));
        let bindings = [(&terms).into(), sums.range(0, 5)];
        run(device, &load(device, ADD).unwrap(), [1; 3], &[2, 0x0403_0201], &bindings);
        assert_eq!(contents::<u8>(&sums), [1, 2, 3, 4, 1, 9, 9, 9, 9]);
    });
}

#[test]
fn wgsl_division_and_shifts_are_defined_in_every_lane() {
    const ARITHMETIC: &str = "
        @group(0) @binding(0) var<storage, read_write> v: array<vec4<i32>, 5>;
        @compute @workgroup_size(1)
        fn main() {
            v[2] = v[0] / v[1];
            v[3] = v[0] % v[1].y + v[0] % v[1];
            v[4] = v[0] >> vec4<u32>(v[1]);
        }";
    on_each_api(|device| {
        let v = buffer(device, &[[i32::MIN, 7, -7, 80], [-1, 0, 2, 33], [0; 4], [0; 4], [0; 4]]);
        run(device, &load(device, ARITHMETIC).unwrap(), [1; 3], &[], &[(&v).into()]);
        let expected = [[i32::MIN, 7, -3, 2], [0, 0, -1, 14], [-1, 7, -2, 40]];
        assert_eq!(contents::<[i32; 4]>(&v)[2..], expected);
    });
}

#[test]
fn optional_types_work_or_are_refused_by_name() {
    let kernel = |enable: &str, ty: &str, value: &str| {
        format!(
            "{enable} @group(0) @binding(0) var<storage, read_write> x: array<{ty}>;
             @compute @workgroup_size(2)
             fn main(@builtin(local_invocation_index) i: u32) {{ x[i] = {value}; }}"
        )
    };
    let bytes = |values: &[u32]| bytemuck::cast_slice::<_, u8>(values).to_vec();
    let halves = |values: [f32; 2]| bytemuck::cast_slice(&values.map(f16::from_f32)).to_vec();
    let cases = [
        (kernel("enable f16;", "f16", "x[i] * 2h"), halves([1.5, -3.]), halves([3., -6.]), "f16"),
        (kernel("", "u64", "x[i] << 32u"), bytes(&[1, 0, 2, 0]), bytes(&[0, 1, 0, 2]), "64-bit"),
        (kernel("", "u32", "subgroupAdd(x[i])"), bytes(&[3, 4]), bytes(&[7, 7]), "subgroups"),
    ];
    on_each_api(|device| {
        for (source, before, after, feature) in &cases {
            match load(device, source) {
                Ok(kernel) => {
                    let values = buffer(device, before);
                    run(device, &kernel, [1; 3], &[], &[(&values).into()]);
                    assert_eq!(&values.to_vec().unwrap(), after, "{feature}");
                }
                Err(error) => {
                    assert!(!device.info().name.ends_with("bits) on Vulkan"), "{error}");
                    assert_eq!(error.code(), Code::FailedPrecondition);
                    assert!(error.message().contains(feature), "{error}");
                }
            }
        }
    });
}

#[test]
fn kernels_beyond_the_adapters_limits_are_refused() {
    let kernel = |size: &str, words: u32| {
        to_spirv(&format!(
            "var<workgroup> w: array<u32, {words}>;
             @group(0) @binding(0) var<storage, read_write> x: array<u32>;
             @compute @workgroup_size({size}) fn main() {{ x[0] = w[x[1]]; }}"
        ))
    };
    let device = open(APIS[0]);
    for (spirv, cause) in
        [(kernel("64, 64, 2", 1), "[64, 64, 2]"), (kernel("1", 1 << 20), "4194304")]
    {
        let error = device.load_executable(&ExecutableSource::new("spirv", &spirv)).unwrap_err();
        assert_eq!(error.code(), Code::FailedPrecondition);
        assert!(error.message().contains(cause), "{error}");
    }
}

#[test]
fn a_profile_times_each_dispatch_once_even_when_it_is_split() {
    on_each_api(|device| {
        let kernel = load(device, NUMBER_WORKGROUPS).unwrap();
        let (numbers, queue) = (buffer(device, &vec![0u32; 70_000]), device.queue());
        device.begin_profiling(ProfileMode::Dispatch, None).unwrap();
        let mut chain = Chain::new();
        for count in std::iter::repeat_n(1, 300).chain([70_000]) {
            let bindings = [(&numbers).into()];
            chain.then(|w, s| queue.dispatch(w, s, &kernel, [count, 1, 1], &[], &bindings));
        }
        chain.wait().unwrap();
        let times = device.end_profiling().unwrap().kernels();
        let found: Vec<_> = times.iter().map(|it| (it.dispatches, it.total.is_zero())).collect();
        let timed = device.info().features.contains(Features::TIMESTAMPS);
        assert_eq!(found, Vec::from_iter(timed.then_some((301, false))));
        assert_eq!(contents::<u32>(&numbers)[..2], [301, 2]);
    });
}
