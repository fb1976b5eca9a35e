"""What is measured, and the targets for our figure over the peer's. To measure more, add a row."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Row:
    """Python calls, made in the same way on both runtimes."""

    work: str  # A model, a small program, or one of `QUEUE_WORK`.
    device: str
    at_most: float | None = None
    bytecode: str | None = None  # One of `BYTECODE`, in place of the device's own target.

    @property
    def name(self) -> str:
        return "/".join(filter(None, [self.work, self.bytecode, self.device]))

    @property
    def target(self) -> str:
        """The compiler target whose module the device runs."""
        return self.bytecode or ("cpu" if self.device.startswith("local-") else "vulkan")


@dataclass(frozen=True)
class StartUp:
    """A model on `local-task`, from the start of a process to its result."""

    work: str
    target: str  # The peer runs a Vulkan-target module on Vulkan.
    time_at_most: float
    memory_at_most: float
    mmap: bool = True  # On both sides. Otherwise each has its defaults.

    @property
    def name(self) -> str:
        kind = "jit-" if self.target != "cpu" else "mmap-" if self.mmap else ""
        return f"{self.work}/{kind}start-up"


@dataclass(frozen=True)
class Onnx:
    """What `halvik.load` makes of an ONNX file, beside another runtime on the same hardware."""

    label: str
    model: str
    shape: tuple[int, ...]  # Of its inputs. For a token, of the text that comes before it.
    at_most: float | None
    kind: Literal["call", "token", "start-up"] = "call"
    threads: int | None = None  # Of the CPU. With none, both sides run on Vulkan.
    peer: Literal["ONNX Runtime", "llama.cpp"] = "ONNX Runtime"
    memory_at_most: float | None = None  # For a start-up.
    # What bounds its speed, if its distance from that is reported.
    limit: Literal["multiply-adds", "bytes"] | None = None

    @property
    def name(self) -> str:
        if self.threads is None:
            return f"webgpu/{self.label}"
        return f"cpu/{self.label}/{self.threads}-thread{'s' * (self.threads > 1)}"


@dataclass(frozen=True)
class AllReduce:
    """A module that sums floats over the ranks, beside a C program that calls MPI's own."""

    mpi: Literal["openmpi", "mpich"]
    ranks: int
    label: str
    size: int  # In bytes.
    calls: int
    at_most: float | None

    @property
    def name(self) -> str:
        return f"mpi/{self.mpi}/{self.label}/{self.ranks}-ranks"


MODELS = ["minilm", "resnet18", "distilgpt2"]
# Work that needs no module.
QUEUE_WORK = ["copy-64B", "alloca-1MiB", "copy-64MiB"]
# The targets whose kernels are interpreted.
BYTECODE = ["vmvx", "vmvx-microkernels"]

ROWS = [
    Row("multiply-4", "local-task", 0.25),
    Row("multiply-4", "local-sync", 0.4),
    Row("copy-64B", "local-task", 0.2),
    Row("alloca-1MiB", "local-task", 0.2),
    Row("100-matmuls-16", "local-task", 0.5),
    Row("24-matmuls-128", "local-task", 0.95),
    Row("copy-64MiB", "local-task", 1.0),
    Row("minilm", "local-task", 0.95),
    Row("resnet18", "local-task", 1.0),
    Row("distilgpt2", "local-task", 1.0),
    Row("minilm", "local-sync"),
    Row("resnet18", "local-sync"),
    Row("multiply-4", "vulkan", 0.25),
    Row("100-matmuls-16", "vulkan", 0.8),
    Row("4-matmuls-512", "vulkan", 1.05),
    Row("copy-64MiB", "vulkan", 1.05),
    Row("minilm", "vulkan"),
    *(
        Row(work, device, 1.0, target)
        for work in ["multiply-4", "100-matmuls-16", "8-matmuls-64", "softmax-128"]
        for target in BYTECODE
        for device in ["local-task", "local-sync"]
    ),
]
START_UPS = [
    *(StartUp(model, "cpu", 1.0, 1.1, mmap=False) for model in MODELS),
    StartUp("minilm", "cpu", 1.05, 1.1),
    StartUp("resnet18", "cpu", 1.05, 1.1),
    StartUp("distilgpt2", "cpu", 0.6, 1.05),
    StartUp("minilm", "vulkan", 0.33, 1.0),
]
# WGSL kernels, on the CPU driver beside Vulkan. `kernels/src/cases.rs` says what each runs on.
KERNELS = sorted(path.stem for path in Path(__file__).with_name("kernels").glob("wgsl/*.wgsl"))
CORES, GROWTH = "scaling/cores", "scaling/growth"
CROWDING, WEIGHTS = "scaling/crowding", "scaling/weights"
COMPILED = "onnx/compiled"
RAY = "workers/ray"

IMAGE, MATMUL_SIDE = (1, 3, 224, 224), 1024
# For each: its label, its model and the shape of its inputs.
CALLS = [
    ("minilm-1x32", "minilm", (1, 32)),
    ("minilm-8x128", "minilm", (8, 128)),
    ("distilbert", "distilbert", (1, 128)),
    ("resnet18", "resnet18", IMAGE),
    ("resnet50", "resnet50", IMAGE),
    ("dinov2", "dinov2", IMAGE),
    ("whisper-encoder", "whisper-encoder", (1, 80, 3000)),
]
CPU_CALLS = [*CALLS, ("minilm-int8", "minilm-int8", (1, 32)), ("distilgpt2", "distilgpt2", (1, 32))]
FIRST_CALLS = [("minilm-start-up", "minilm", (1, 32)), ("resnet50-start-up", "resnet50", IMAGE)]
# For each geometric mean: its rows and its target.
MEANS = {
    "webgpu, geometric mean": ([Onnx(*it, 1.0) for it in CALLS], 0.7),
    "cpu, geometric mean on 2 threads": ([Onnx(*it, 1.05, threads=2) for it in CPU_CALLS], 0.9),
    "cpu, geometric mean on 1 thread": ([Onnx(*it, 1.05, threads=1) for it in CPU_CALLS], 0.9),
}
ONNX = [
    *(row for calls, _ in MEANS.values() for row in calls),
    Onnx("smollm2-token", "smollm2", (1, 128), 0.8, "token"),
    Onnx("smollm2-q4-token", "smollm2-q4", (1, 128), 0.8, "token"),
    *(Onnx(*it, 0.5, "start-up") for it in FIRST_CALLS),
    Onnx("matmul", "matmul", (MATMUL_SIDE, MATMUL_SIDE), None, threads=2, limit="multiply-adds"),
    Onnx("smollm2-token", "smollm2", (1, 128), 0.9, "token", threads=2, limit="bytes"),
    Onnx("smollm2-q4-token", "smollm2-all-q4", (1, 128), 1.2, "token", threads=2, peer="llama.cpp"),
    *(Onnx(*it, 1.0, "start-up", threads=2, memory_at_most=1.0) for it in FIRST_CALLS),
]
# What the `jax` rows run, each with its target.
JAX = {
    "tiny-call": 1.0,
    "mlp": 1.25,
    "convolutional": 1.25,
    "transformer": 1.25,
    "eager": 1.0,
    "memory": 1.05,
}
ALL_REDUCES = [
    AllReduce("openmpi", 2, "16MiB", 16 << 20, 100, 1.2),
    AllReduce("mpich", 2, "16MiB", 16 << 20, 100, 1.2),
    # MPICH's own waits never yield, so it is no peer where there may be more ranks than cores.
    AllReduce("openmpi", 4, "16MiB", 16 << 20, 30, 1.2),
    AllReduce("openmpi", 2, "4KiB", 4 << 10, 2000, None),
    AllReduce("mpich", 2, "4KiB", 4 << 10, 2000, None),
]
# The sets of rows that run only when they are named, each with its peer's Python package.
SETS = {
    "cpu": "onnxruntime",
    "webgpu": "onnxruntime-ep-webgpu",
    "jax": "jax",
    "workers": "ray",
    "mpi": None,
}

NAMES = [
    *(row.name for row in ROWS),
    *(row.name for row in START_UPS),
    *(f"kernels/{name}" for name in KERNELS),
    CORES,
    GROWTH,
    CROWDING,
    WEIGHTS,
    COMPILED,
    *sorted((row.name for row in ONNX), key=lambda name: name.split("/")[0]),
    *(f"jax/{work}" for work in JAX),
    RAY,
    *(row.name for row in ALL_REDUCES),
]


def select(words: list[str]) -> list[str]:
    """The names that have every part of one of the words; all if there are no words.

    The rows of `SETS` need PyTorch, JAX, Ray or MPI, which xtask installs only for a word that
    begins with a set's name. No other word selects them.
    """
    usual = [name for name in NAMES if name.split("/")[0] not in SETS]

    def matches(word: str) -> list[str]:
        parts = word.split("/")
        names = NAMES if parts[0] in SETS else usual
        return [name for name in names if set(parts) <= set(name.split("/"))]

    named = {word: matches(word) for word in words}
    if unknown := [word for word, names in named.items() if not names]:
        raise ValueError(f"no row is named {', '.join(unknown)}; the rows are {', '.join(NAMES)}")
    return [name for name in NAMES if any(name in it for it in named.values())] or usual


def peers(names: list[str]) -> list[str]:
    """The Python packages that these rows are timed beside."""
    packages = (SETS.get(it.split("/")[0], "iree-base-runtime") for it in names)
    return list(dict.fromkeys(filter(None, packages)))
