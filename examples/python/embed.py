"""Embeds a file of texts with MiniLM on Ray: `cargo xtask embed texts.txt vectors.npy`.

Each line is a text, and gets one row of 384 numbers. A worker that dies is started again, and the
texts that it had are embedded again. The first run downloads the model and compiles it.
"""

import argparse
import itertools
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import halvik
from examples.python import local_ray
from halvik.system_api import BoundModule

REPOSITORY, WIDTH = "Xenova/all-MiniLM-L6-v2", 384
# The model's makers cut a text to this many tokens.
MOST_TOKENS = 256
# The texts that a worker is given at a time, and those of one call of the model.
CHUNK, BATCH = 128, 16
# So that a text which kills every worker ends the run.
RETRIES = 3

Vectors = NDArray[np.float32]


class Embedder:
    """A model and its tokenizer, which reach a worker as a pickle."""

    def __init__(self, model: BoundModule, tokenizer: Any) -> None:
        self.model, self.tokenizer = model, tokenizer

    def embed(self, texts: Sequence[str]) -> tuple[Vectors, int]:
        """For each text the mean of its tokens' vectors, of length 1; and how many were cut."""
        encoded = [self.tokenizer.encode(it) for it in texts]
        vectors = np.empty((len(texts), WIDTH), np.float32)
        # Texts of like length need little padding.
        order = np.argsort([len(it) for it in encoded], kind="stable")
        for rows in np.split(order, range(BATCH, len(order), BATCH)):
            ids, mask = np.zeros((2, len(rows), len(encoded[rows[-1]])), np.int64)
            for row, text in enumerate(encoded[it] for it in rows):
                ids[row, : len(text)], mask[row, : len(text)] = text.ids, 1
            tokens = self.model(input_ids=ids, attention_mask=mask, token_type_ids=0 * ids)
            vectors[rows] = tokens.to_host().sum(1, where=mask[..., None] > 0)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors, sum(bool(it.overflowing) for it in encoded)


class Worker:
    """An actor. Its embedder comes with its calls, so one that is started again finds it too."""

    embedder: Embedder | None = None

    def embed(self, shared: Sequence[Any], texts: Sequence[str]) -> tuple[Vectors, int]:
        import ray

        embedder: Embedder = self.embedder or ray.get(shared[0])
        self.embedder = embedder
        return embedder.embed(texts)


class Pool:
    def __init__(self, embedder: Embedder, count: int) -> None:
        import ray

        # One copy in each machine's object store, where all its workers use the weights in place.
        # It is in a list, so that Ray doesn't unpickle it for every call.
        self._shared = [ray.put(embedder)]
        actor = ray.remote(num_cpus=1, max_restarts=-1, max_task_retries=RETRIES)(Worker)
        self.workers = [actor.remote() for _ in range(count)]

    def embed(self, texts: Iterable[str]) -> Iterator[tuple[int, Vectors, int]]:
        """For each chunk as it is done: its first row, its vectors, and how many texts were cut."""
        import ray

        rest = iter(texts)
        chunks = enumerate(iter(lambda: list(itertools.islice(rest, CHUNK)), []))
        running = {}

        def give_next(worker: Any) -> None:
            for number, chunk in itertools.islice(chunks, 1):
                running[worker.embed.remote(self._shared, chunk)] = worker, number * CHUNK

        # With two each, no worker waits for its next.
        for worker in self.workers * 2:
            give_next(worker)
        while running:
            (done,), _ = ray.wait(list(running))
            worker, row = running.pop(done)
            give_next(worker)
            vectors, cut = ray.get(done)
            yield row, vectors, cut


def read_texts(path: Path) -> Iterator[str]:
    """The lines of a file in UTF-8, UTF-16 or UTF-32, with any line ending."""
    if not path.is_file():
        raise ValueError(
            f"{path}: {'it is no regular' if path.exists() else 'there is no such'} file"
        )
    with path.open("rb") as file:
        encoding = json.detect_encoding(file.read(4))
    advice = f"{path}: it is not text in {encoding.upper()}; save it as UTF-8"
    try:
        with path.open(encoding=encoding) as file:
            for line in file:
                if "\0" in line:
                    raise ValueError(advice)
                yield line.removesuffix("\n")
    except UnicodeError:
        raise ValueError(advice) from None


def fetch() -> tuple[str, Any]:
    """The model's file, and its tokenizer."""
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    return hf_hub_download(REPOSITORY, "onnx/model.onnx"), tokenizer


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", type=Path, help="a text on each line")
    parser.add_argument("vectors", type=Path, help="the .npy file to write")
    parser.add_argument("--workers", type=int, help="by default, one for each free core")
    parser.add_argument("--address", help="of a cluster; by default one starts on this machine")
    options = parser.parse_args()
    if options.workers is not None and options.workers < 1:
        parser.error("--workers must be at least 1")
    if options.vectors.is_dir() or not options.vectors.parent.is_dir():
        parser.error(f"{options.vectors} must name a file in a folder that exists")
    if options.vectors.resolve() == options.texts.resolve():
        parser.error("the vectors would replace the texts")
    return options


def run(options: argparse.Namespace, stack: ExitStack) -> None:
    count = sum(1 for _ in read_texts(options.texts))
    if not count:
        raise ValueError(f"{options.texts}: it is empty")
    # Renamed only when whole, so that a run which fails leaves no rows of zeros behind.
    partial = options.vectors.with_name(f"{options.vectors.name}.{os.getpid()}.partial")
    stack.callback(partial.unlink, missing_ok=True)
    vectors = np.lib.format.open_memmap(partial, "w+", np.float32, (count, WIDTH))

    path, tokenizer = fetch()
    # A cluster's other machines may have other CPUs.
    model = halvik.compile(path, device="local-task", portable=bool(options.address))
    if not options.address:
        stack.enter_context(local_ray.cluster(options.workers))
    import ray

    if options.address:
        stack.enter_context(ray.init(options.address))
    free = int(ray.available_resources().get("CPU", 0))
    if (wanted := options.workers or max(free, 1)) > free:
        raise ValueError(f"{wanted} workers need a core each, and the cluster has {free} free")

    pool = Pool(Embedder(model, tokenizer), min(wanted, -(-count // CHUNK)))
    done, cut, start, shown = 0, 0, time.monotonic(), 0.0
    try:
        for row, chunk, too_long in pool.embed(read_texts(options.texts)):
            vectors[row : row + len(chunk)] = chunk
            done, cut, now = done + len(chunk), cut + too_long, time.monotonic()
            if now - shown > 5 or done == count:
                print(f"{done} of {count} texts, in {now - start:.0f} s", file=sys.stderr)
                shown = now
    except ray.exceptions.RayError as error:
        raise RuntimeError(f"a worker failed: {error}") from None
    if done != count:
        raise ValueError(f"{options.texts}: it changed while it was being read")
    if cut:
        print(f"texts that were cut to {MOST_TOKENS} tokens: {cut}", file=sys.stderr)
    vectors.flush()
    del vectors
    partial.replace(options.vectors)


def main() -> None:
    try:
        with ExitStack() as stack:
            run(parse_options(), stack)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
