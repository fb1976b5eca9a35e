"""What is measured, and the targets for our figure over the peer's. To measure more, add a row."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    """Python calls, made in the same way on both runtimes."""

    work: str  # A model, a small program, or one of `QUEUE_WORK`.
    device: str
    at_most: float | None = None

    @property
    def name(self) -> str:
        return f"{self.work}/{self.device}"

    @property
    def target(self) -> str:
        """The compiler target whose module the device runs."""
        return "cpu" if self.device.startswith("local-") else "vulkan"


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


MODELS = ["minilm", "resnet18", "distilgpt2"]
# Work that needs no module.
QUEUE_WORK = ["copy-64B", "alloca-1MiB", "copy-64MiB"]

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

NAMES = [
    *(row.name for row in ROWS),
    *(row.name for row in START_UPS),
    *(f"kernels/{name}" for name in KERNELS),
    CORES,
    GROWTH,
    CROWDING,
    WEIGHTS,
    COMPILED,
]


def select(words: list[str]) -> list[str]:
    """The names that any of the words is, or is one half of; all if there are no words."""
    named = {word: [name for name in NAMES if word in (name, *name.split("/"))] for word in words}
    if unknown := [word for word, names in named.items() if not names]:
        raise ValueError(f"no row is named {', '.join(unknown)}; the rows are {', '.join(NAMES)}")
    return [name for name in NAMES if not words or any(name in it for it in named.values())]
