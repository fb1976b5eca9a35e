//! The opcode table: each operation's number, name and fields, in the order they are encoded.

/// A part of an encoded operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    I32,
    I64,
    F32,
    F64,
    /// A ref register that is only read.
    Ref,
    /// A ref register that may carry the move bit.
    Move,
    ConstI32,
    ConstI64,
    ConstF32,
    ConstF64,
    /// The byte offset of a 32-bit global.
    Global32,
    /// The byte offset of a 64-bit global.
    Global64,
    RefGlobal,
    Rodata,
    Type,
    Text,
    Many32,
    Many64,
    ManyRefs,
    ManyAny,
    /// A block, and the registers to copy on the way there.
    Edge,
    /// A counted run of edges.
    Edges,
    /// A function of this module, or an import.
    Callee,
    Import,
    /// How many times each of a variadic callee's parameters repeats.
    Counts,
    /// Registers whose types a signature gives: a call's arguments, or what is returned.
    Values,
    /// The block at which a yieldable call continues.
    Resume,
    /// The registers that receive a call's results.
    Results,
}

/// One row of the table.
pub struct Row {
    pub name: &'static str,
    pub fields: &'static [Field],
    /// Whether the last field is the register that receives the result.
    pub has_result: bool,
}

macro_rules! opcodes {
    ($($op:ident = $number:literal, $name:literal, [$($field:ident),*] $(-> $result:ident)?;)*) => {
        /// An operation.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Op {
            $($op,)*
            // Only `Loops` has these, and they have no row.
            Jump, JumpIf, JumpUnless, JumpIfLess32, JumpIfLess64, JumpUnlessLess32, JumpUnlessLess64,
            Move32, Move64, Pause,
        }

        /// The rows, in the order of [`Op`].
        pub static ROWS: &[Row] = &[$(Row {
            name: $name,
            fields: &[$(Field::$field,)* $(Field::$result)?],
            has_result: !stringify!($($result)?).is_empty(),
        },)*];

        impl Op {
            /// The operation with this number. An extension's prefix is the high byte.
            pub fn from_number(number: u16) -> Option<Self> {
                match number {
                    $($number => Some(Self::$op),)*
                    _ => None,
                }
            }
        }
    };
}

impl Op {
    pub fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    /// Whether the operation is the last of its block.
    pub fn ends_block(self) -> bool {
        matches!(self, Self::Return | Self::Fail)
            || self.row().fields.iter().any(|field| matches!(field, Field::Edge | Field::Resume))
    }
}

// The groups are the interpreter's. With each one contiguous, it tells them apart by a comparison
// and needs only one indirect jump for an operation.
opcodes! {
    // Control flow.
    Br = 0x56, "br", [Edge];
    CondBr = 0x57, "cond_br", [I32, Edge, Edge];
    Call = 0x58, "call", [Callee, Values, Results];
    CallVariadic = 0x59, "call.variadic", [Import, Counts, Values, Results];
    Return = 0x5A, "return", [Values];
    Fail = 0x5B, "fail", [I32, Text];
    ImportResolved = 0x5C, "import.resolved", [Import] -> I32;
    Yield = 0x5D, "yield", [Edge];
    Trace = 0x5E, "trace", [Text, ManyAny];
    Print = 0x5F, "print", [Text, ManyAny];
    CondBreak = 0x60, "cond_break", [I32, Edge];
    Break = 0x61, "break", [Edge];
    Block = 0x79, "block", [];
    BrTable = 0x83, "br_table", [I32, Edge, Edges];
    CallYieldable = 0x87, "call.yieldable", [Callee, Values, Resume, Results];
    CallVariadicYieldable = 0x88, "call.variadic.yieldable", [Import, Counts, Values, Resume, Results];

    // Globals, refs, lists and buffers.
    GlobalLoadI32 = 0x00, "global.load.i32", [Global32] -> I32;
    GlobalStoreI32 = 0x01, "global.store.i32", [Global32, I32];
    GlobalLoadIndirectI32 = 0x02, "global.load.indirect.i32", [I32] -> I32;
    GlobalStoreIndirectI32 = 0x03, "global.store.indirect.i32", [I32, I32];
    GlobalLoadI64 = 0x04, "global.load.i64", [Global64] -> I64;
    GlobalStoreI64 = 0x05, "global.store.i64", [Global64, I64];
    GlobalLoadIndirectI64 = 0x06, "global.load.indirect.i64", [I32] -> I64;
    GlobalStoreIndirectI64 = 0x07, "global.store.indirect.i64", [I32, I64];
    GlobalLoadRef = 0x08, "global.load.ref", [RefGlobal, Type] -> Move;
    GlobalStoreRef = 0x09, "global.store.ref", [RefGlobal, Type, Move];
    GlobalLoadIndirectRef = 0x0A, "global.load.indirect.ref", [I32, Type] -> Move;
    GlobalStoreIndirectRef = 0x0B, "global.store.indirect.ref", [I32, Type, Move];
    ConstRefZero = 0x10, "const.ref.zero", [] -> Move;
    ConstRefRodata = 0x11, "const.ref.rodata", [Rodata] -> Move;
    ListAlloc = 0x12, "list.alloc", [Type, I32] -> Move;
    ListReserve = 0x13, "list.reserve", [Ref, I32];
    ListSize = 0x14, "list.size", [Ref] -> I32;
    ListResize = 0x15, "list.resize", [Ref, I32];
    ListGetI32 = 0x16, "list.get.i32", [Ref, I32] -> I32;
    ListSetI32 = 0x17, "list.set.i32", [Ref, I32, I32];
    ListGetI64 = 0x18, "list.get.i64", [Ref, I32] -> I64;
    ListSetI64 = 0x19, "list.set.i64", [Ref, I32, I64];
    ListGetRef = 0x1A, "list.get.ref", [Ref, I32, Type] -> Move;
    ListSetRef = 0x1B, "list.set.ref", [Ref, I32, Move];
    SelectRef = 0x1E, "select.ref", [I32, Type, Move, Move] -> Move;
    SwitchI32 = 0x1F, "switch.i32", [I32, I32, Many32] -> I32;
    SwitchI64 = 0x20, "switch.i64", [I32, I64, Many64] -> I64;
    SwitchRef = 0x21, "switch.ref", [I32, Type, Move, ManyRefs] -> Move;
    CmpEqRef = 0x53, "cmp.eq.ref", [Ref, Ref] -> I32;
    CmpNeRef = 0x54, "cmp.ne.ref", [Ref, Ref] -> I32;
    CmpNzRef = 0x55, "cmp.nz.ref", [Ref] -> I32;
    BufferLoadI8U = 0x62, "buffer.load.i8.u", [Ref, I64] -> I32;
    BufferLoadI8S = 0x63, "buffer.load.i8.s", [Ref, I64] -> I32;
    BufferLoadI16U = 0x64, "buffer.load.i16.u", [Ref, I64] -> I32;
    BufferLoadI16S = 0x65, "buffer.load.i16.s", [Ref, I64] -> I32;
    BufferLoadI32 = 0x66, "buffer.load.i32", [Ref, I64] -> I32;
    BufferLoadI64 = 0x67, "buffer.load.i64", [Ref, I64] -> I64;
    BufferStoreI8 = 0x68, "buffer.store.i8", [Ref, I64, I32];
    BufferStoreI16 = 0x69, "buffer.store.i16", [Ref, I64, I32];
    BufferStoreI32 = 0x6A, "buffer.store.i32", [Ref, I64, I32];
    BufferStoreI64 = 0x6B, "buffer.store.i64", [Ref, I64, I64];
    BufferAlloc = 0x6C, "buffer.alloc", [I64, I32] -> Move;
    BufferClone = 0x6D, "buffer.clone", [Ref, I64, I64, I32] -> Move;
    BufferLength = 0x6E, "buffer.length", [Ref] -> I64;
    BufferCopy = 0x6F, "buffer.copy", [Ref, I64, Ref, I64, I64];
    BufferCompare = 0x70, "buffer.compare", [Ref, I64, Ref, I64, I64] -> I32;
    BufferFillI8 = 0x71, "buffer.fill.i8", [Ref, I64, I64, I32];
    BufferFillI16 = 0x72, "buffer.fill.i16", [Ref, I64, I64, I32];
    BufferFillI32 = 0x73, "buffer.fill.i32", [Ref, I64, I64, I32];
    BufferFillI64 = 0x74, "buffer.fill.i64", [Ref, I64, I64, I64];
    CastAnyRef = 0x82, "cast.any.ref", [Move, Type] -> Move;
    BufferHash = 0x84, "buffer.hash", [Ref, I64, I64] -> I64;
    DiscardRefs = 0x85, "discard.refs", [ManyRefs];
    AssignRef = 0x86, "assign.ref", [Move] -> Move;
    GlobalLoadF32 = 0xE000, "global.load.f32", [Global32] -> F32;
    GlobalStoreF32 = 0xE001, "global.store.f32", [Global32, F32];
    GlobalLoadIndirectF32 = 0xE002, "global.load.indirect.f32", [I32] -> F32;
    GlobalStoreIndirectF32 = 0xE003, "global.store.indirect.f32", [I32, F32];
    ListGetF32 = 0xE006, "list.get.f32", [Ref, I32] -> F32;
    ListSetF32 = 0xE007, "list.set.f32", [Ref, I32, F32];
    SwitchF32 = 0xE009, "switch.f32", [I32, F32, Many32] -> F32;
    BufferLoadF32 = 0xE033, "buffer.load.f32", [Ref, I64] -> F32;
    BufferStoreF32 = 0xE034, "buffer.store.f32", [Ref, I64, F32];
    BufferFillF32 = 0xE035, "buffer.fill.f32", [Ref, I64, I64, F32];
    GlobalLoadF64 = 0xE100, "global.load.f64", [Global64] -> F64;
    GlobalStoreF64 = 0xE101, "global.store.f64", [Global64, F64];
    GlobalLoadIndirectF64 = 0xE102, "global.load.indirect.f64", [I32] -> F64;
    GlobalStoreIndirectF64 = 0xE103, "global.store.indirect.f64", [I32, F64];
    ListGetF64 = 0xE106, "list.get.f64", [Ref, I32] -> F64;
    ListSetF64 = 0xE107, "list.set.f64", [Ref, I32, F64];
    SwitchF64 = 0xE109, "switch.f64", [I32, F64, Many64] -> F64;
    BufferLoadF64 = 0xE139, "buffer.load.f64", [Ref, I64] -> F64;
    BufferStoreF64 = 0xE13A, "buffer.store.f64", [Ref, I64, F64];
    BufferFillF64 = 0xE13B, "buffer.fill.f64", [Ref, I64, I64, F64];

    // Arithmetic.
    ConstI32Zero = 0x0C, "const.i32.zero", [] -> I32;
    ConstI32 = 0x0D, "const.i32", [ConstI32] -> I32;
    ConstI64Zero = 0x0E, "const.i64.zero", [] -> I64;
    ConstI64 = 0x0F, "const.i64", [ConstI64] -> I64;
    SelectI32 = 0x1C, "select.i32", [I32, I32, I32] -> I32;
    SelectI64 = 0x1D, "select.i64", [I32, I64, I64] -> I64;
    AddI32 = 0x22, "add.i32", [I32, I32] -> I32;
    SubI32 = 0x23, "sub.i32", [I32, I32] -> I32;
    MulI32 = 0x24, "mul.i32", [I32, I32] -> I32;
    DivI32S = 0x25, "div.i32.s", [I32, I32] -> I32;
    DivI32U = 0x26, "div.i32.u", [I32, I32] -> I32;
    RemI32S = 0x27, "rem.i32.s", [I32, I32] -> I32;
    RemI32U = 0x28, "rem.i32.u", [I32, I32] -> I32;
    FmaI32 = 0x29, "fma.i32", [I32, I32, I32] -> I32;
    AddI64 = 0x2A, "add.i64", [I64, I64] -> I64;
    SubI64 = 0x2B, "sub.i64", [I64, I64] -> I64;
    MulI64 = 0x2C, "mul.i64", [I64, I64] -> I64;
    DivI64S = 0x2D, "div.i64.s", [I64, I64] -> I64;
    DivI64U = 0x2E, "div.i64.u", [I64, I64] -> I64;
    RemI64S = 0x2F, "rem.i64.s", [I64, I64] -> I64;
    RemI64U = 0x30, "rem.i64.u", [I64, I64] -> I64;
    FmaI64 = 0x31, "fma.i64", [I64, I64, I64] -> I64;
    NotI32 = 0x32, "not.i32", [I32] -> I32;
    AndI32 = 0x33, "and.i32", [I32, I32] -> I32;
    OrI32 = 0x34, "or.i32", [I32, I32] -> I32;
    XorI32 = 0x35, "xor.i32", [I32, I32] -> I32;
    NotI64 = 0x36, "not.i64", [I64] -> I64;
    AndI64 = 0x37, "and.i64", [I64, I64] -> I64;
    OrI64 = 0x38, "or.i64", [I64, I64] -> I64;
    XorI64 = 0x39, "xor.i64", [I64, I64] -> I64;
    ShlI32 = 0x3A, "shl.i32", [I32, I32] -> I32;
    ShrI32S = 0x3B, "shr.i32.s", [I32, I32] -> I32;
    ShrI32U = 0x3C, "shr.i32.u", [I32, I32] -> I32;
    ShlI64 = 0x3D, "shl.i64", [I64, I32] -> I64;
    ShrI64S = 0x3E, "shr.i64.s", [I64, I32] -> I64;
    ShrI64U = 0x3F, "shr.i64.u", [I64, I32] -> I64;
    TruncI32I8 = 0x40, "trunc.i32.i8", [I32] -> I32;
    TruncI32I16 = 0x41, "trunc.i32.i16", [I32] -> I32;
    TruncI64I32 = 0x42, "trunc.i64.i32", [I64] -> I32;
    ExtI8I32S = 0x43, "ext.i8.i32.s", [I32] -> I32;
    ExtI8I32U = 0x44, "ext.i8.i32.u", [I32] -> I32;
    ExtI16I32S = 0x45, "ext.i16.i32.s", [I32] -> I32;
    ExtI16I32U = 0x46, "ext.i16.i32.u", [I32] -> I32;
    ExtI32I64S = 0x47, "ext.i32.i64.s", [I32] -> I64;
    ExtI32I64U = 0x48, "ext.i32.i64.u", [I32] -> I64;
    CmpEqI32 = 0x49, "cmp.eq.i32", [I32, I32] -> I32;
    CmpNeI32 = 0x4A, "cmp.ne.i32", [I32, I32] -> I32;
    CmpLtI32S = 0x4B, "cmp.lt.i32.s", [I32, I32] -> I32;
    CmpLtI32U = 0x4C, "cmp.lt.i32.u", [I32, I32] -> I32;
    CmpNzI32 = 0x4D, "cmp.nz.i32", [I32] -> I32;
    CmpEqI64 = 0x4E, "cmp.eq.i64", [I64, I64] -> I32;
    CmpNeI64 = 0x4F, "cmp.ne.i64", [I64, I64] -> I32;
    CmpLtI64S = 0x50, "cmp.lt.i64.s", [I64, I64] -> I32;
    CmpLtI64U = 0x51, "cmp.lt.i64.u", [I64, I64] -> I32;
    CmpNzI64 = 0x52, "cmp.nz.i64", [I64] -> I32;
    CtlzI32 = 0x75, "ctlz.i32", [I32] -> I32;
    CtlzI64 = 0x76, "ctlz.i64", [I64] -> I64;
    AbsI32 = 0x77, "abs.i32", [I32] -> I32;
    AbsI64 = 0x78, "abs.i64", [I64] -> I64;
    MinI32S = 0x7A, "min.i32.s", [I32, I32] -> I32;
    MinI32U = 0x7B, "min.i32.u", [I32, I32] -> I32;
    MaxI32S = 0x7C, "max.i32.s", [I32, I32] -> I32;
    MaxI32U = 0x7D, "max.i32.u", [I32, I32] -> I32;
    MinI64S = 0x7E, "min.i64.s", [I64, I64] -> I64;
    MinI64U = 0x7F, "min.i64.u", [I64, I64] -> I64;
    MaxI64S = 0x80, "max.i64.s", [I64, I64] -> I64;
    MaxI64U = 0x81, "max.i64.u", [I64, I64] -> I64;
    ConstF32Zero = 0xE004, "const.f32.zero", [] -> F32;
    ConstF32 = 0xE005, "const.f32", [ConstF32] -> F32;
    SelectF32 = 0xE008, "select.f32", [I32, F32, F32] -> F32;
    AddF32 = 0xE00A, "add.f32", [F32, F32] -> F32;
    SubF32 = 0xE00B, "sub.f32", [F32, F32] -> F32;
    MulF32 = 0xE00C, "mul.f32", [F32, F32] -> F32;
    DivF32 = 0xE00D, "div.f32", [F32, F32] -> F32;
    RemF32 = 0xE00E, "rem.f32", [F32, F32] -> F32;
    FmaF32 = 0xE00F, "fma.f32", [F32, F32, F32] -> F32;
    AbsF32 = 0xE010, "abs.f32", [F32] -> F32;
    NegF32 = 0xE011, "neg.f32", [F32] -> F32;
    CeilF32 = 0xE012, "ceil.f32", [F32] -> F32;
    FloorF32 = 0xE013, "floor.f32", [F32] -> F32;
    CastSi32F32 = 0xE014, "cast.si32.f32", [I32] -> F32;
    CastUi32F32 = 0xE015, "cast.ui32.f32", [I32] -> F32;
    CastF32Si32 = 0xE016, "cast.f32.si32", [F32] -> I32;
    CastF32Ui32 = 0xE017, "cast.f32.ui32", [F32] -> I32;
    BitcastI32F32 = 0xE018, "bitcast.i32.f32", [I32] -> F32;
    BitcastF32I32 = 0xE019, "bitcast.f32.i32", [F32] -> I32;
    AtanF32 = 0xE01A, "atan.f32", [F32] -> F32;
    Atan2F32 = 0xE01B, "atan2.f32", [F32, F32] -> F32;
    CosF32 = 0xE01C, "cos.f32", [F32] -> F32;
    SinF32 = 0xE01D, "sin.f32", [F32] -> F32;
    ExpF32 = 0xE01E, "exp.f32", [F32] -> F32;
    Exp2F32 = 0xE01F, "exp2.f32", [F32] -> F32;
    Expm1F32 = 0xE020, "expm1.f32", [F32] -> F32;
    LogF32 = 0xE021, "log.f32", [F32] -> F32;
    Log10F32 = 0xE022, "log10.f32", [F32] -> F32;
    Log1pF32 = 0xE023, "log1p.f32", [F32] -> F32;
    Log2F32 = 0xE024, "log2.f32", [F32] -> F32;
    PowF32 = 0xE025, "pow.f32", [F32, F32] -> F32;
    RsqrtF32 = 0xE026, "rsqrt.f32", [F32] -> F32;
    SqrtF32 = 0xE027, "sqrt.f32", [F32] -> F32;
    TanhF32 = 0xE028, "tanh.f32", [F32] -> F32;
    ErfF32 = 0xE029, "erf.f32", [F32] -> F32;
    CmpEqF32O = 0xE02A, "cmp.eq.f32.o", [F32, F32] -> I32;
    CmpEqF32U = 0xE02B, "cmp.eq.f32.u", [F32, F32] -> I32;
    CmpNeF32O = 0xE02C, "cmp.ne.f32.o", [F32, F32] -> I32;
    CmpNeF32U = 0xE02D, "cmp.ne.f32.u", [F32, F32] -> I32;
    CmpLtF32O = 0xE02E, "cmp.lt.f32.o", [F32, F32] -> I32;
    CmpLtF32U = 0xE02F, "cmp.lt.f32.u", [F32, F32] -> I32;
    CmpLteF32O = 0xE030, "cmp.lte.f32.o", [F32, F32] -> I32;
    CmpLteF32U = 0xE031, "cmp.lte.f32.u", [F32, F32] -> I32;
    CmpNanF32 = 0xE032, "cmp.nan.f32", [F32] -> I32;
    RoundF32 = 0xE036, "round.f32", [F32] -> F32;
    MinF32 = 0xE037, "min.f32", [F32, F32] -> F32;
    MaxF32 = 0xE038, "max.f32", [F32, F32] -> F32;
    RoundF32Even = 0xE039, "round.f32.even", [F32] -> F32;
    CastF32Si64 = 0xE03A, "cast.f32.si64", [F32] -> I64;
    CastF32Ui64 = 0xE03B, "cast.f32.ui64", [F32] -> I64;
    CastSi64F32 = 0xE03C, "cast.si64.f32", [I64] -> F32;
    CastUi64F32 = 0xE03D, "cast.ui64.f32", [I64] -> F32;
    FpowiF32 = 0xE03E, "fpowi.f32", [F32, I64] -> F32;
    ConstF64Zero = 0xE104, "const.f64.zero", [] -> F64;
    ConstF64 = 0xE105, "const.f64", [ConstF64] -> F64;
    SelectF64 = 0xE108, "select.f64", [I32, F64, F64] -> F64;
    AddF64 = 0xE10A, "add.f64", [F64, F64] -> F64;
    SubF64 = 0xE10B, "sub.f64", [F64, F64] -> F64;
    MulF64 = 0xE10C, "mul.f64", [F64, F64] -> F64;
    DivF64 = 0xE10D, "div.f64", [F64, F64] -> F64;
    RemF64 = 0xE10E, "rem.f64", [F64, F64] -> F64;
    FmaF64 = 0xE10F, "fma.f64", [F64, F64, F64] -> F64;
    AbsF64 = 0xE110, "abs.f64", [F64] -> F64;
    NegF64 = 0xE111, "neg.f64", [F64] -> F64;
    CeilF64 = 0xE112, "ceil.f64", [F64] -> F64;
    FloorF64 = 0xE113, "floor.f64", [F64] -> F64;
    TruncF64F32 = 0xE114, "trunc.f64.f32", [F64] -> F32;
    ExtF32F64 = 0xE115, "ext.f32.f64", [F32] -> F64;
    CastSi32F64 = 0xE116, "cast.si32.f64", [I32] -> F64;
    CastUi32F64 = 0xE117, "cast.ui32.f64", [I32] -> F64;
    CastF64Si32 = 0xE118, "cast.f64.si32", [F64] -> I32;
    CastF64Ui32 = 0xE119, "cast.f64.ui32", [F64] -> I32;
    CastSi64F64 = 0xE11A, "cast.si64.f64", [I64] -> F64;
    CastUi64F64 = 0xE11B, "cast.ui64.f64", [I64] -> F64;
    CastF64Si64 = 0xE11C, "cast.f64.si64", [F64] -> I64;
    CastF64Ui64 = 0xE11D, "cast.f64.ui64", [F64] -> I64;
    BitcastI64F64 = 0xE11E, "bitcast.i64.f64", [I64] -> F64;
    BitcastF64I64 = 0xE11F, "bitcast.f64.i64", [F64] -> I64;
    AtanF64 = 0xE120, "atan.f64", [F64] -> F64;
    Atan2F64 = 0xE121, "atan2.f64", [F64, F64] -> F64;
    CosF64 = 0xE122, "cos.f64", [F64] -> F64;
    SinF64 = 0xE123, "sin.f64", [F64] -> F64;
    ExpF64 = 0xE124, "exp.f64", [F64] -> F64;
    Exp2F64 = 0xE125, "exp2.f64", [F64] -> F64;
    Expm1F64 = 0xE126, "expm1.f64", [F64] -> F64;
    LogF64 = 0xE127, "log.f64", [F64] -> F64;
    Log10F64 = 0xE128, "log10.f64", [F64] -> F64;
    Log1pF64 = 0xE129, "log1p.f64", [F64] -> F64;
    Log2F64 = 0xE12A, "log2.f64", [F64] -> F64;
    PowF64 = 0xE12B, "pow.f64", [F64, F64] -> F64;
    RsqrtF64 = 0xE12C, "rsqrt.f64", [F64] -> F64;
    SqrtF64 = 0xE12D, "sqrt.f64", [F64] -> F64;
    TanhF64 = 0xE12E, "tanh.f64", [F64] -> F64;
    ErfF64 = 0xE12F, "erf.f64", [F64] -> F64;
    CmpEqF64O = 0xE130, "cmp.eq.f64.o", [F64, F64] -> I32;
    CmpEqF64U = 0xE131, "cmp.eq.f64.u", [F64, F64] -> I32;
    CmpNeF64O = 0xE132, "cmp.ne.f64.o", [F64, F64] -> I32;
    CmpNeF64U = 0xE133, "cmp.ne.f64.u", [F64, F64] -> I32;
    CmpLtF64O = 0xE134, "cmp.lt.f64.o", [F64, F64] -> I32;
    CmpLtF64U = 0xE135, "cmp.lt.f64.u", [F64, F64] -> I32;
    CmpLteF64O = 0xE136, "cmp.lte.f64.o", [F64, F64] -> I32;
    CmpLteF64U = 0xE137, "cmp.lte.f64.u", [F64, F64] -> I32;
    CmpNanF64 = 0xE138, "cmp.nan.f64", [F64] -> I32;
    RoundF64 = 0xE13C, "round.f64", [F64] -> F64;
    MinF64 = 0xE13D, "min.f64", [F64, F64] -> F64;
    MaxF64 = 0xE13E, "max.f64", [F64, F64] -> F64;
    RoundF64Even = 0xE13F, "round.f64.even", [F64] -> F64;
    FpowiF64 = 0xE140, "fpowi.f64", [F64, I64] -> F64;
}
