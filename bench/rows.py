"""What is measured. To measure something more, add a row."""

from dataclasses import dataclass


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
]


def select(words: list[str]) -> list[Row]:
    """The rows that any of the words names, by model, device or both; all if there are none."""
    named = {word: [r for r in ROWS if word in (r.name, r.model, r.device)] for word in words}
    if unknown := [word for word, rows in named.items() if not rows]:
        known = ", ".join(row.name for row in ROWS)
        raise ValueError(f"no row is named {', '.join(unknown)}; the rows are {known}")
    return [row for row in ROWS if not words or any(row in rows for rows in named.values())]
