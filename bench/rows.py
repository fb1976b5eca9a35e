"""What is measured. To measure something more, add a row."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Row:
    model: str  # A key of `models.RECIPES`.
    device: str
    iterations: int  # Timed calls in each round: about a second's worth.
    at_most: float | None = None  # The target for our time over the peer's.

    @property
    def name(self) -> str:
        return f"{self.model}/{self.device}"

    @property
    def target(self) -> str:
        """The compiler target whose module the device runs."""
        return "cpu" if self.device.startswith("local-") else "vulkan"


ROWS = [
    Row("minilm", "local-task", iterations=60, at_most=1.15),
    Row("minilm", "local-sync", iterations=30),
    Row("minilm", "vulkan", iterations=3),
    Row("resnet18", "local-task", iterations=30, at_most=1.15),
    Row("resnet18", "local-sync", iterations=15),
    Row("distilgpt2", "local-task", iterations=8, at_most=1.15),
    Row("distilgpt2", "local-sync", iterations=4),
]

# WGSL kernels, on the CPU driver beside Vulkan. `kernels/src/cases.rs` says what each runs on.
KERNELS = sorted(path.stem for path in Path(__file__).with_name("kernels").glob("wgsl/*.wgsl"))
# Vulkan-target MiniLM on the CPU driver, from the start of a process to its result.
START_UP = "minilm/start-up"
NAMES = [*(row.name for row in ROWS), START_UP, *(f"kernels/{name}" for name in KERNELS)]


def select(words: list[str]) -> list[str]:
    """The names that any of the words is, or is one half of; all if there are no words."""
    named = {word: [name for name in NAMES if word in (name, *name.split("/"))] for word in words}
    if unknown := [word for word, names in named.items() if not names]:
        raise ValueError(f"no row is named {', '.join(unknown)}; the rows are {', '.join(NAMES)}")
    return [name for name in NAMES if not words or any(name in it for it in named.values())]
