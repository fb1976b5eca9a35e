"""The example's embedding on Ray's workers, beside as many processes that each load the model."""

import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import psutil

import halvik
from bench import report
from bench.folder import BenchError, difference
from bench.measure import usable_cpus
from bench.report import Ratio
from examples.python import embed, local_ray
from examples.python.embed import CHUNK, Vectors

WORKERS, CHUNKS_A_TURN, TURNS = 2, 12, 4
# Of the time, which is 0.9 of the throughput.
AT_MOST = 1.11
TOLERANCE = 1e-4


def made_up_texts(count: int) -> list[str]:
    """Of 4 to 24 words, from the search example's sentences."""
    words = (Path(__file__).parents[1] / "examples/search/sentences.txt").read_text().split()
    chance = np.random.default_rng(0)
    return [" ".join(chance.choice(words, chance.integers(4, 25))) for _ in range(count)]


def reference(texts: Sequence[str]) -> Vectors:
    """ONNX Runtime's vectors, a text at a time."""
    path, tokenizer = embed.fetch()
    session, vectors = onnxruntime.InferenceSession(path), []
    for text in texts:
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        mean = session.run(None, inputs)[0][0].mean(0)
        vectors.append(mean / np.linalg.norm(mean))
    return np.stack(vectors)


def run(rounds: int) -> list[Ratio]:
    print("running workers/ray", file=sys.stderr)
    if sys.platform != "linux" or len(usable_cpus()) < WORKERS:
        raise BenchError(f"the workers' benchmark needs Linux and {WORKERS} cores")
    texts = made_up_texts(CHUNKS_A_TURN * CHUNK)
    expected, turns, memory = reference(texts), [], []
    for _ in range(max(rounds, 1)):
        with ExitStack() as stack:
            # Every process that starts from here on has the same two cores.
            stack.callback(psutil.Process().cpu_affinity, usable_cpus())
            psutil.Process().cpu_affinity(usable_cpus()[:WORKERS])
            sides = _OnRay(stack), _Independent(stack)
            for turn in range(1 + TURNS * bool(rounds)):
                seconds = {}
                for side in sides[:: -1 if turn % 2 else 1]:
                    with _paused([it for other in sides if other is not side for it in other.all]):
                        seconds[side], vectors = side.embed(texts)
                    difference(vectors, expected, TOLERANCE, side.name)
                # The first warms them up.
                turns += [[seconds[it] / len(texts) for it in sides]] * bool(turn)
            memory.append([sum(p.memory_full_info().pss for p in it.workers) for it in sides])
    if not rounds:
        return []
    ratios = np.divide(*np.transpose(turns))
    (ours, theirs), (shared, private) = np.median(turns, 0), np.median(memory, 0)
    paired, spread = float(np.median(ratios)), f"{ratios.min():.2f} to {ratios.max():.2f}"
    more = {"Turns": spread, "Throughput": f"{1 / paired:.2f}"}
    lines = [
        Ratio("Time for a text", ours, theirs, AT_MOST, more, paired=paired),
        Ratio("Workers' PSS", shared, private, None, dict.fromkeys(more, ""), report.mebibytes),
    ]
    caption = f"MiniLM on {WORKERS} workers, with a core each:"
    return report.ratios(caption, lines, ("Ray", "Independent"))


@contextmanager
def _paused(processes: Sequence[Any]) -> Iterator[None]:
    """Ray's own processes work even when it is idle, which must not slow the other side."""
    try:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.suspend()
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


class _OnRay:
    name = "Ray's workers"

    def __init__(self, stack: ExitStack) -> None:
        path, tokenizer = embed.fetch()
        model = halvik.load(path, "local-task")
        stack.enter_context(local_ray.cluster(WORKERS))
        import ray

        self._pool = embed.Pool(embed.Embedder(model, tokenizer), WORKERS)
        pids = [it.__ray_call__.remote(lambda _: psutil.Process().pid) for it in self._pool.workers]
        self.workers = [psutil.Process(it) for it in ray.get(pids)]
        self.all = psutil.Process().children(recursive=True)

    def embed(self, texts: Sequence[str]) -> tuple[float, Vectors]:
        start = time.perf_counter()
        chunks = {row: it for row, it, _ in self._pool.embed(texts)}
        return time.perf_counter() - start, np.concatenate([chunks[it] for it in sorted(chunks)])


class _Independent:
    name = "independent processes"

    def __init__(self, stack: ExitStack) -> None:
        command, self._children = [sys.executable, "-m", "bench.workers"], []
        for _ in range(WORKERS):
            child: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            self._children.append(stack.enter_context(child))
            stack.callback(child.kill)
        self.workers = self.all = [psutil.Process(it.pid) for it in self._children]
        self._answers()

    def embed(self, texts: Sequence[str]) -> tuple[float, Vectors]:
        """Each times its own share, and their rates are added, so neither waits for the other."""
        share = len(texts) // WORKERS
        for number, child in enumerate(self._children):
            pickle.dump(texts[number * share :][:share], child.stdin)
            child.stdin.flush()
        times, vectors = zip(*self._answers(), strict=True)
        return len(texts) / sum(share / it for it in times), np.concatenate(vectors)

    def _answers(self) -> list[Any]:
        try:
            return [pickle.load(it.stdout) for it in self._children]
        except EOFError:
            raise BenchError("one of the independent processes failed") from None


def _serve() -> None:
    path, tokenizer = embed.fetch()
    embedder = embed.Embedder(halvik.load(path, "local-task?workers=1"), tokenizer)
    answer = None
    while True:
        pickle.dump(answer, sys.stdout.buffer)
        sys.stdout.flush()
        texts, start = pickle.load(sys.stdin.buffer), time.perf_counter()
        chunks = [embedder.embed(texts[at : at + CHUNK])[0] for at in range(0, len(texts), CHUNK)]
        answer = time.perf_counter() - start, np.concatenate(chunks)


if __name__ == "__main__":
    _serve()
