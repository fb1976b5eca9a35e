// Fills and copies at any byte offset and length: one invocation for each word of the target.

struct Arguments {
    // The bytes of `destination` to write.
    start: u32,
    end: u32,
    // For a fill, the pattern of the even and the odd words. For a copy, the first byte and the
    // last word of `source`.
    first: u32,
    second: u32,
}

var<immediate> arguments: Arguments;
@group(0) @binding(0) var<storage, read_write> destination: array<u32>;
// Only read, but it may be the buffer of `destination`, and wgpu wants one access for both.
@group(0) @binding(1) var<storage, read_write> source: array<u32>;

// Writes those bytes of a word that lie in the range.
fn store(word: u32, value: u32) {
    let before = max(arguments.start, word * 4u) - word * 4u;
    let after = word * 4u + 4u - min(arguments.end, word * 4u + 4u);
    if before + after == 0u {
        destination[word] = value;
    } else {
        let mask = (0xffffffffu << (before * 8u)) & (0xffffffffu >> (after * 8u));
        destination[word] = (destination[word] & ~mask) | (value & mask);
    }
}

@compute @workgroup_size(128)
fn fill(@builtin(global_invocation_id) id: vec3<u32>) {
    let word = arguments.start / 4u + id.x;
    if word * 4u < arguments.end {
        store(word, select(arguments.first, arguments.second, (word & 1u) == 1u));
    }
}

@compute @workgroup_size(128)
fn copy(@builtin(global_invocation_id) id: vec3<u32>) {
    let word = arguments.start / 4u + id.x;
    if word * 4u < arguments.end {
        // One word is added, as the first word may begin up to three bytes before the source.
        let byte = word * 4u + 4u + arguments.first - arguments.start;
        let shift = (byte & 3u) * 8u;
        var value = source[max(byte / 4u, 1u) - 1u];
        if shift != 0u {
            value = (value >> shift) | (source[min(byte / 4u, arguments.second)] << (32u - shift));
        }
        store(word, value);
    }
}
