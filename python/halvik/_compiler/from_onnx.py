"""Prepares an ONNX model for the compiler, and checks what comes of it."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from halvik._compiler.check import samples
from halvik._compiler.check.conversation import Conversation
from halvik._compiler.check.references import References, is_coarse
from halvik._compiler.check.samples import Sample
from halvik._compiler.check.trial import Opinions, Trial, UnsuitableError
from halvik._compiler.errors import InvalidError
from halvik._compiler.importer import signature
from halvik._compiler.importer.model import Model
from halvik._compiler.program import noise, scope
from halvik._compiler.sources import Examples, Job, write_weights
from halvik.system_api import BoundModule


class FromOnnx:
    is_runnable = True

    def __init__(self, job: Job) -> None:
        self._job, self._model = job, Model(job.source)
        with scope.writing(job.style, job.library) as self._program:
            function, text, self._kept = signature.build(
                self._model, job.shapes, job.separate_weights, job.keep_cache
            )
        self._inputs, self.program = function.inputs, job.folder / "model.mlir"
        counts = (it.count for it in (*self._inputs.values(), *self._kept.values()))
        self.is_static = all(isinstance(it, int) for it in counts)
        self._given = self._by_name(job.inputs) if job.inputs else None
        self.subjects: Sequence[str] = self._program.subjects
        self.program.write_text(text, "ascii")
        self.weights: Mapping[str, Path] = write_weights(self._program, job.folder)

    def _by_name(self, given: Examples) -> Sample:
        named = {name: array for name, array in given if name is not None}
        if unknown := named.keys() - self._inputs.keys():
            known = ", ".join(f"`{it}`" for it in self._inputs)
            raise InvalidError(f"no input is named `{min(unknown)}`; there are {known}")
        if len(given) != len(self._inputs) or len(named) < sum(it is not None for it, _ in given):
            raise InvalidError(
                f"it takes {len(self._inputs)} inputs, once each, but got {len(given)}"
            )
        others = (array for name, array in given if name is None)
        return {it: named[it] if it in named else next(others) for it in self._inputs}

    def check(self, modules: Mapping[str, BoundModule], plain: Path | None) -> list[str]:
        for module in modules.values() if self._program.is_random else ():
            module[noise.SILENCE]()
        outputs = [it.name for it in self._model.proto.graph.output]
        opinions: Opinions = References(self._model).opinions
        talk = Conversation(self._inputs, outputs, self._kept, opinions) if self._kept else None
        trial = Trial(
            {uri: it._only_function() for uri, it in modules.items()},
            talk.outputs if talk else outputs,
            talk.opinions if talk else opinions,
            is_coarse(self._model),
            any(it.op_type == "Loop" for it in self._model.nodes()),
        )
        done = []
        if self._given is not None:
            expected = [it for _, it in self._job.expected]
            if expected and not self._program.is_random:
                own = Trial(
                    trial.functions,
                    trial.outputs,
                    lambda _: [("its source", expected)],
                    trial.is_coarse,
                )
                done.append(own.on_given(self._given))
            else:
                done.append(trial.on_given(talk.first(self._given) if talk else self._given))
        problem = None
        for round_ in range(2 if not self.is_static else 0 if done else 1):
            try:
                candidates = partial(samples.candidates, self._program, self._inputs, round_)
                done.append(
                    talk.check(trial, candidates) if talk else trial.on_generated(candidates())
                )
            except UnsuitableError as error:
                problem = error
        if not done:
            raise InvalidError(
                f"it compiles, but can't be checked with inputs that are made up: {problem}\n"
                "Give it real ones, with `halvik compile --input` or "
                "`halvik.compile(model, inputs)`, or do without the check, with `--no-check` or "
                "`check=False`."
            )
        return done
