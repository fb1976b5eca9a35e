//! The ways of compiling, from the one that gives the fastest module to the one that asks least.

use serde_json::{Value, json};

use crate::source::Kind;
use crate::target::{Gpu, Targets};

/// Without these the compiler changes what a program means.
const FAITHFUL: [&str; 3] = [
    "--iree-opt-strip-assertions=false",
    "--iree-input-demote-f64-to-f32=false",
    "--iree-input-demote-i64-to-i32=false",
];
/// Halvik's threads run kernels on a stack that has room for this, and IREE's don't.
const STACK: &str = "--iree-llvmcpu-stack-allocation-limit=1048576";

/// It gets some products of dynamic shape wrong.
const TILING: &str = "--iree-opt-data-tiling";

pub(crate) struct Attempt {
    pub(crate) flags: Vec<String>,
    /// The forms of kernel that the Python package may write: its `Style`.
    pub(crate) style: Value,
}

impl Attempt {
    fn with_own_kernels(mut self) -> Self {
        self.style["own_kernels"] = true.into();
        self
    }

    pub(crate) fn has_own_kernels(&self) -> bool {
        self.style["own_kernels"] == true
    }

    fn with_gpu_alignment(mut self) -> Self {
        // Our kernels bind each tensor at its own offset, and no adapter asks for more than this.
        let flag = "--iree-stream-resource-min-offset-alignment=256".to_owned();
        self.flags.extend((!self.flags.contains(&flag)).then_some(flag));
        self
    }

    /// Whether it may be used only where a check runs the module on all the shapes that it takes.
    pub(crate) fn is_risky(&self) -> bool {
        self.flags.iter().any(|it| it == TILING)
    }
}

pub(crate) fn attempts(kind: Kind, targets: &Targets) -> Vec<Attempt> {
    let is_cpu = targets.gpu.is_none() && targets.cuda.is_none();
    let tiled: &[_] = if is_cpu { &[TILING] } else { &[] };
    let without_subgroups =
        Targets { gpu: targets.gpu.map(|it| Gpu { subgroup: None, ..it }), ..targets.clone() };
    let attempt = |targets: &Targets, own: &[&[&str]], reductions: bool, fused: bool| {
        let stack = (!targets.is_stock).then_some(&STACK);
        let common = FAITHFUL.iter().chain(stack).chain([&"--iree-llvmcpu-debug-symbols=false"]);
        let own = common.chain(own.iter().copied().flatten()).map(|it| it.to_string());
        let has = |ability: fn(Gpu) -> bool| targets.gpu.is_none_or(ability);
        let (float64, int64) = (has(|it| it.float64), has(|it| it.int64));
        Attempt {
            flags: own.chain(targets.flags()).collect(),
            style: json!({"float64": float64, "int64": int64, "reductions": reductions, "fused": fused}),
        }
    };
    let mut attempts = match kind {
        Kind::Onnx | Kind::Pjrt => {
            // The package has folded the constants, and made each dispatch. Tiling gains little.
            let ours = &["--iree-input-type=none", "--iree-opt-const-eval=false"][..];
            // A table inside a kernel can't be of 64-bit integers where those are emulated.
            let tables: &[_] =
                if is_cpu { &[] } else { &["--iree-flow-inline-constants-max-byte-length=0"] };
            let attempt =
                |reductions, fused| attempt(&without_subgroups, &[ours, tables], reductions, fused);
            // On GPUs, the compiler's own schedules for reductions are slower, and some crash it.
            let first = || attempt(is_cpu, true);
            // Each kernel of a module must be there for all its targets, and ours are for one kind.
            let mut attempts = match &targets.cpu {
                None if targets.cuda.is_none() => {
                    vec![first().with_own_kernels().with_gpu_alignment()]
                }
                Some(cpu) if is_cpu && cpu.has_kernels && !targets.is_stock => {
                    vec![first().with_own_kernels(), first()]
                }
                _ => vec![first()],
            };
            attempts.extend([attempt(false, true), attempt(false, false)]);
            if kind == Kind::Pjrt {
                // One call's results are the next one's arguments, which are copied unless aligned.
                attempts = attempts.into_iter().map(Attempt::with_gpu_alignment).collect();
            }
            attempts
        }
        Kind::Mlir => {
            let optimised: &[_] = if is_cpu { &["--iree-opt-level=O3"] } else { &[] };
            let as_products: &[_] =
                if is_cpu { &["--iree-global-opt-use-im2col-for-convs=true"] } else { &[] };
            vec![
                attempt(targets, &[optimised, tiled, as_products], true, true),
                attempt(&without_subgroups, &[optimised], true, true),
                attempt(&without_subgroups, &[&["--iree-opt-const-eval=false"]], true, true),
            ]
        }
    };
    attempts.dedup_by(|a, b| (&a.flags, &a.style) == (&b.flags, &b.style));
    attempts
}

/// The build that MLIR's other builds are checked against.
pub(crate) fn plain() -> Vec<String> {
    let common = FAITHFUL.iter().chain([&STACK]).map(|it| it.to_string());
    common.chain(Targets::plain().flags()).collect()
}
