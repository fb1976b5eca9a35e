//! Writes a random kernel, all of whose results WGSL defines.
//!
//! Floats are small integers, so no rounding happens. Barriers are in uniform control flow, and
//! fence every use of workgroup memory. A load that may be out of range is then discarded, and a
//! store that may be goes to a variable that nothing reads.

pub const WORKGROUPS: [u32; 3] = [3, 2, 1];
pub const INPUT_WORDS: usize = 301;
pub const TOTALS: usize = 8;
/// The variables `v0`, `v1`… that each function has.
const VARIABLES: u32 = 4;

const SIZES: [[u32; 3]; 14] = [
    [1, 1, 1],
    [4, 1, 1],
    [7, 1, 1],
    [16, 1, 1],
    [64, 1, 1],
    [64, 1, 1],
    [50, 1, 1],
    [8, 8, 1],
    [16, 4, 1],
    [4, 4, 4],
    [2, 2, 8],
    [1, 1, 32],
    [12, 3, 1],
    [3, 5, 2],
];

/// SplitMix64.
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    fn bits(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        ((mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb) >> 32) as u32
    }

    pub fn below(&mut self, end: u32) -> u32 {
        self.bits() % end
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u32) as usize].clone()
    }

    /// A word that is often small or extreme.
    pub fn word(&mut self) -> u32 {
        match self.below(4) {
            0 => self.pick(&[0, 1, 31, 32, 0x7fff_ffff, 0x8000_0000, u32::MAX]),
            1 => self.below(300),
            _ => self.bits(),
        }
    }
}

pub struct Case {
    pub source: String,
    pub output_words: usize,
}

/// What may be written at a place in the kernel.
#[derive(Clone, Copy)]
struct Place {
    depth: u32,
    /// How many loops, with counters `k0`, `k1`…, are around it.
    loops: u32,
    /// Whether the innermost loop may be left by only some invocations.
    may_leave: bool,
    /// Whether all invocations of the workgroup are here together.
    is_uniform: bool,
    in_helper: bool,
}

struct Writer {
    random: Random,
    invocations: u32,
    place: Place,
}

impl Case {
    pub fn new(mut random: Random) -> Self {
        let [x, y, z] = random.pick(&SIZES);
        let invocations = x * y * z;
        let place =
            Place { depth: 2, loops: 0, may_leave: false, is_uniform: false, in_helper: true };
        let mut writer = Writer { random, invocations, place };
        let helper = writer.block(place, 2);
        let place = Place { depth: 3, is_uniform: true, in_helper: false, ..place };
        let (body, leaves) = (writer.block(place, 6), writer.condition(1));
        let total = invocations * WORKGROUPS.iter().product::<u32>();
        let source = format!(
            "@group(0) @binding(0) var<storage> input: array<u32>;
@group(0) @binding(1) var<storage, read_write> output: array<u32>;
@group(0) @binding(2) var<storage, read_write> totals: array<atomic<u32>, {TOTALS}>;
@group(0) @binding(3) var<storage, read_write> unread: array<u32>;
var<workgroup> board: array<u32, {invocations}>;
var<private> local: vec3u;
var<private> group: vec3u;
var<private> index: u32;
var<private> me: u32;
var<private> notes: array<u32, 5>;

fn helper(given: u32, pointer: ptr<function, u32>) -> u32 {{
var v0 = given; var v1 = *pointer; var v2 = index; var v3 = group.y; var four = vec4(given, 1, 2, me);
{helper}*pointer ^= v1 + four.z;
return v0 + v2 * v3;
}}

@compute @workgroup_size({x}, {y}, {z})
fn main(@builtin(local_invocation_id) id: vec3u, @builtin(local_invocation_index) number: u32,
        @builtin(workgroup_id) workgroup_id: vec3u) {{
local = id; group = workgroup_id; index = number;
me = (group.y * {across} + group.x) * {invocations} + index;
var v0 = input[me % {INPUT_WORDS}]; var v1 = me; var v2 = input[group.x]; var v3 = local.x; var four = vec4(local, v0);
{body}output[me] ^= v0 + 3 * v1;
if {leaves} {{ return; }}
output[{total} + me] = v2 + 3 * v3 + dot(four, vec4(5, 7, 9, 11));
output[2 * {total} + me] = notes[0] + 3 * notes[1] + 5 * notes[2] + 7 * notes[3] + 9 * notes[4];
}}
",
            across = WORKGROUPS[0],
        );
        Self { source, output_words: 3 * total as usize }
    }
}

impl Writer {
    fn variable(&mut self) -> String {
        format!("v{}", self.random.below(VARIABLES))
    }

    fn small(&mut self) -> u32 {
        self.random.pick(&[1, 2, 3, 4, 4, 5, 8, 12, 15, 16, 24, 31])
    }

    /// A number that lanes often share, or have at known distances. Never a constant expression.
    fn regular(&mut self, depth: u32) -> String {
        if depth == 0 {
            return match self.random.below(8) {
                0 | 1 if self.place.loops > 0 => {
                    format!("k{}", self.random.below(self.place.loops))
                }
                2 => self.variable(),
                _ => self
                    .random
                    .pick(&["me", "index", "index", "local.x", "local.y", "local.z", "group.x"])
                    .into(),
            };
        }
        let left = self.regular(depth - 1);
        if self.random.below(3) == 0 {
            return format!(
                "({left} {} {})",
                self.random.pick(&["+", "+", "-", "*"]),
                self.regular(depth - 1)
            );
        }
        let operator = self.random.pick(&["+", "-", "*", "/", "%", ">>", "<<", "&", "|", "^"]);
        format!(
            "({left} {operator} {}u)",
            self.small() >> if matches!(operator, ">>" | "<<") { 2 } else { 0 }
        )
    }

    /// A `u32`. Never a constant expression.
    fn word(&mut self, depth: u32) -> String {
        if depth == 0 {
            return match self.random.below(3) {
                0 => self.regular(0),
                _ => self.variable(),
            };
        }
        let mut operand = || {
            let depth = self.random.below(depth);
            self.word(depth)
        };
        let (a, b) = (operand(), operand());
        match self.random.below(20) {
            0..=2 => format!("({a} {} {b})", self.random.pick(&["+", "-", "*", "^", "|", "&"])),
            3 => format!(
                "({a} {} {}u)",
                self.random.pick(&["+", "*", "^", "/", "%"]),
                self.random.word().max(1)
            ),
            4 => format!("({a} {} {b})", self.random.pick(&["/", "%", "<<", ">>"])),
            5 => format!("u32(i32({a}) {} i32({b}))", self.random.pick(&["/", "%", "*"])),
            6 => format!("u32(i32({a}) >> {b})"),
            7 => format!("{}({a}, {b})", self.random.pick(&["min", "max", "dot4U8Packed"])),
            8 => format!("u32({}(i32({a}), i32({b})))", self.random.pick(&["min", "max"])),
            9 => {
                let functions = [
                    "countOneBits",
                    "reverseBits",
                    "firstLeadingBit",
                    "firstTrailingBit",
                    "countLeadingZeros",
                ];
                format!(
                    "u32({}({}({a})))",
                    self.random.pick(&functions),
                    self.random.pick(&["u32", "i32"])
                )
            }
            10 => match self.random.below(3) {
                0 => format!("u32(extractBits(i32({a}), {b} % 40, {}u))", self.small()),
                1 => format!("insertBits({a}, {b}, {} % 40, {}u)", self.regular(0), self.small()),
                _ => format!("u32({}(i32({a})))", self.random.pick(&["abs", "sign", "-", "~"])),
            },
            11 => format!("select({a}, {b}, {})", self.condition(depth - 1)),
            12 => {
                let (x, y) = (format!("f32({a} % 512)"), format!("(f32({b} % 64) - 32)"));
                let float = self.random.pick(&[
                    format!("{x} * {y} + 7"),
                    format!("floor({x} * 0.25) - {y}"),
                    format!("max({x}, abs({y}) * 8)"),
                    format!("round({y} * 0.5) * {x}"),
                    format!("dot(vec2({x}, 3), vec2(2, {y}))"),
                ]);
                format!("u32(i32({float}))")
            }
            13 => format!("input[{a} % {INPUT_WORDS}]"),
            14 | 15 => {
                let at = if self.random.below(4) == 0 { a } else { self.regular(2) };
                format!("select({b}, input[{at}], {at} < arrayLength(&input))")
            }
            16 => self.random.pick(&[format!("notes[{a} % 5]"), format!("four[{a} % 4]")]),
            _ => self.regular(depth + 1),
        }
    }

    fn condition(&mut self, depth: u32) -> String {
        let comparison = self.random.pick(&["<", "<=", ">", ">=", "==", "!="]);
        match self.random.below(if depth == 0 { 4 } else { 6 }) {
            0 => format!("(({} & {}u) == 0)", self.word(depth), self.random.pick(&[1, 3, 4, 64])),
            1 => format!("({} {comparison} {}u)", self.regular(depth), self.small()),
            2 => format!("({} {comparison} {})", self.word(depth), self.regular(0)),
            3 => format!("(i32({}) {comparison} i32({}))", self.word(depth), self.word(0)),
            _ => {
                let operator = self.random.pick(&["&&", "||", "&& !", "!="]);
                format!("({} {operator} {})", self.condition(depth - 1), self.condition(depth - 1))
            }
        }
    }

    fn block(&mut self, place: Place, most: u32) -> String {
        let outer = std::mem::replace(&mut self.place, place);
        let count = most / 2 + self.random.below(most.div_ceil(2) + 1);
        let block = (0..count).map(|_| self.statement() + "\n").collect();
        self.place = outer;
        block
    }

    fn statement(&mut self) -> String {
        let (place, target, value) = (self.place, self.variable(), self.word(2));
        match self.random.below(if place.depth == 0 { 11 } else { 18 }) {
            0 => format!("{target} = {};", self.regular(2)),
            1 => format!("notes[{} % 5] += {value};", self.word(0)),
            2 => format!("four[{} % 4] = {value}; four = four.yzwx + four;", self.word(0)),
            3 => match self.random.below(3) {
                0 => format!("atomicAdd(&totals[{} % 7], {value});", self.regular(0)),
                1 => format!("atomicMax(&totals[7], {value});"),
                _ => format!("output[me] += {value};"),
            },
            4 | 5 if place.is_uniform => format!(
                "board[index] = {value}; workgroupBarrier();\n{target} += board[{} % {}]; workgroupBarrier();",
                self.regular(2),
                self.invocations
            ),
            4..=6 if place.may_leave => {
                format!(
                    "if {} {{ {target} ^= {value}; {}; }}",
                    self.condition(1),
                    self.random.pick(&["break", "continue"])
                )
            }
            7 if place.in_helper => format!("if {} {{ return {value}; }}", self.condition(1)),
            7 if self.random.below(2) == 0 => {
                format!("{{ let got = helper({value}, &{}); {target} += got; }}", self.variable())
            }
            8 => format!("unread[{}] = {value};", self.regular(2)),
            4..=7 | 9 | 10 => format!("{target} {} {value};", self.random.pick(&["=", "+=", "^="])),
            _ => self.compound(),
        }
    }

    fn compound(&mut self) -> String {
        let place = Place { depth: self.place.depth - 1, ..self.place };
        let apart = Place { is_uniform: false, ..place };
        let k = format!("k{}", place.loops);
        match self.random.below(8) {
            0 if place.is_uniform => {
                let (yes, no) = (self.block(place, 2), self.block(place, 1));
                format!("if workgroup_id.x != {} {{\n{yes}}} else {{\n{no}}}", self.random.below(3))
            }
            1 | 2 if place.is_uniform => {
                let body =
                    self.block(Place { loops: place.loops + 1, may_leave: false, ..place }, 3);
                format!("for (var {k} = 0u; {k} <= workgroup_id.x; {k}++) {{\n{body}}}")
            }
            0..=3 => {
                let (condition, yes, no) =
                    (self.condition(1), self.block(apart, 2), self.block(apart, 1));
                format!("if {condition} {{\n{yes}}} else {{\n{no}}}")
            }
            4 => {
                let [a, b, c] = [(); 3].map(|()| self.block(apart, 1));
                format!(
                    "switch {} % 6 {{\ncase 0, 3: {{\n{a}}}\ncase 1: {{\n{b}}}\ndefault: {{\n{c}}}\n}}",
                    self.word(1)
                )
            }
            kind => {
                let (start, rounds) = (self.regular(1), self.word(1));
                let body =
                    self.block(Place { loops: place.loops + 1, may_leave: true, ..apart }, 3);
                if kind == 5 {
                    return format!("for (var {k} = 0u; {k} < 3; {k}++) {{\n{body}}}");
                }
                let step = self.small();
                format!(
                    "{{ var {k} = {start}; let end = {k} + {step} * (1 + {rounds} % 4);\n\
                     loop {{\n{body}continuing {{ {k} += {step}; break if {k} == end; }} }} }}"
                )
            }
        }
    }
}
