"""Continues a text with distilgpt2: `cargo xtask generate "Once upon a time"`.

The first run downloads the model and compiles it, as the benchmark does.
"""

import argparse
import os
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer

import halvik
from bench import models

# The module scores the next token at each of this many positions.
WINDOW = 32
END_OF_TEXT = 50256


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompt", nargs="?", default="Once upon a time")
    parser.add_argument("--tokens", type=int, default=30, help="the most to add")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 takes the likeliest")
    parser.add_argument("--device", default="local-task")
    parser.add_argument("--model", type=Path, help="a folder with the compiled model")
    options = parser.parse_args()

    cache = Path(os.environ.get("HALVIK_CACHE", "target/modules")) / "models"
    folder = options.model or models.cached("distilgpt2", cache).folder
    target = "cpu" if options.device.startswith("local") else "vulkan"
    model = halvik.load(folder / f"{target}.vmfb", options.device, folder / "params.irpa")
    tokenizer = Tokenizer.from_pretrained("distilbert/distilgpt2").compile()

    random = np.random.default_rng()
    tokens = list(tokenizer.encode(options.prompt).ids) or [END_OF_TEXT]
    for _ in range(options.tokens):
        # No position looks ahead, so what pads the window has no effect.
        recent = tokens[-WINDOW:]
        scores = model.main(np.pad(np.array(recent, np.int64), (0, WINDOW - len(recent))))
        noise = options.temperature * random.gumbel(size=scores.shape[1])
        tokens.append(int(np.argmax(scores[len(recent) - 1] + noise)))
        if tokens[-1] == END_OF_TEXT:
            break
    print(tokenizer.decode(tokens))


if __name__ == "__main__":
    main()
