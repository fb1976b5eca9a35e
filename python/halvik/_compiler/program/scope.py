"""The function that is being written: its lines, the integers of its host, and its checks."""

import itertools
from collections import ChainMap
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

from halvik._compiler.errors import InvalidError
from halvik._compiler.program import dims
from halvik._compiler.program.dims import Atom, Dim
from halvik._compiler.program.dtypes import DType
from halvik._compiler.program.scalar import Scalar

INVALID_ARGUMENT, OUT_OF_RANGE, UNIMPLEMENTED = 3, 11, 12


@dataclass(frozen=True)
class Style:
    """Which forms of kernel the targets can take. `crates/compile` chooses it."""

    float64: bool = True
    int64: bool = True
    reductions: bool = True
    """Whether a reduction is left to the compiler to schedule, and not written as a loop."""
    fused: bool = True
    """Whether one kernel may do the work of several operators, and the compiler tile its inputs."""
    own_kernels: bool = False
    """Whether the hot operators are left to Halvik's kernels."""


@dataclass
class Block:
    """A function's body, a branch, or the body of a loop.

    A check makes the compiler end one submission and begin another. So the host's arithmetic and
    its checks go in `head`, before all the kernels since the host last read a tensor.
    """

    names: ChainMap[object, str]
    """The values that are in reach, by what they are of."""
    views: ChainMap[Any, Any] = field(default_factory=ChainMap)
    """For the tensors that are in memory in another order or type, the views that read them."""
    deferred: list[Any] = field(default_factory=list)
    """The hot operators that were made here."""
    done: list[str] = field(default_factory=list)
    head: list[str] = field(default_factory=list)
    body: list[str] = field(default_factory=list)
    faults: list[tuple[Any, str]] = field(default_factory=list)
    """The tensors that say whether a check of elements has failed, each with its message."""

    def cut(self) -> list[str]:
        """Begins a new head, and gives the lines so far."""
        self.done += self.head + self.body
        self.head, self.body = [], []
        return self.done


class Library(Protocol):
    """Halvik's own kernels for a kind of device."""

    most_inputs: int
    """The tensors that one kernel can read."""
    pools: bool
    """Whether it has kernels for pooling."""

    def takes(self, operands: Sequence[Any]) -> bool:
        """Whether it has kernels for an operator's tensors."""

    def reads(self, element: Scalar) -> bool:
        """Whether a formula may be part of a factor."""

    def computes(self, element: Scalar) -> bool:
        """Whether a formula may be part of what follows a hot operator."""

    def write(self, tensor: Any, is_row_major: bool) -> Any:
        """Computes a pending tensor, if `fusion` finds a kernel for it. Gives it in memory, or as a
        view of what is, whose axes may be in any order unless it must be row-major."""


@dataclass
class Program:
    style: Style
    library: Library | None = None
    blocks: list[Block] = field(default_factory=lambda: [Block(ChainMap())])
    constants: list[str] = field(default_factory=list)
    """The lines that begin the function."""
    declarations: list[str] = field(default_factory=list)
    """The lines that come before it."""
    weights: dict[tuple[str, str], NDArray[Any]] = field(default_factory=dict)
    """The arrays that are not written as text, by scope and key."""
    subjects: list[str] = field(default_factory=lambda: ["the model"])
    """What each part of the function is made for, such as a node. A location is an index here."""
    subject: int = 0
    conditions: list[Dim] = field(default_factory=list)
    """What the host checks in every call."""
    read: dict[Atom, tuple[Any, int]] = field(default_factory=dict)
    """The tensor and the position that the host read each symbol from."""
    ranges: dict[str, list[Dim]] = field(default_factory=dict)
    """The lengths of the axes that each input holds indices for."""
    absorbed: set[Any] = field(default_factory=set)
    """The hot operators that the kernel of another tensor has computed."""
    softmaxes: dict[Any, Any] = field(default_factory=dict)
    """The scores that each softmax along the last axis is of."""
    tables: dict[object, Any] = field(default_factory=dict)
    """The constants that formulas look things up in, by what they are for."""
    is_random: bool = False
    serials: Iterator[int] = field(default_factory=itertools.count)


_programs: list[Program] = []


def program() -> Program:
    return _programs[-1]


def library() -> Library:
    found = program().library
    assert found is not None, "only a library makes tensors pending"
    return found


def block() -> Block:
    return _programs[-1].blocks[-1]


@contextmanager
def writing(style: Style, library: Library | None = None) -> Iterator[Program]:
    _programs.append(Program(style, library))
    try:
        with dims.scoped_facts():
            yield program()
    finally:
        _programs.pop()


@contextmanager
def nested() -> Iterator[Block]:
    program().blocks.append(Block(block().names.new_child(), block().views.new_child()))
    try:
        with dims.scoped_facts():
            yield block()
    finally:
        program().blocks.pop()


@contextmanager
def about(subject: str) -> Iterator[None]:
    """Names the subject of the checks and kernels that are made inside."""
    outer, program().subject = program().subject, len(program().subjects)
    program().subjects.append(subject)
    try:
        yield
    finally:
        program().subject = outer


def fresh() -> str:
    return f"%v{next(program().serials)}"


def label() -> str:
    return f"^b{next(program().serials)}"


def define(lines: list[str], operation: str) -> str:
    name = fresh()
    lines.append(f"{name} = {operation}")
    return name


def quote(text: str) -> str:
    """A string in MLIR."""
    plain = set(range(32, 127)) - set(b'"\\')
    data = text.encode(errors="replace")
    return '"' + "".join(chr(it) if it in plain else f"\\{it:02X}" for it in data) + '"'


def tensor_type(shape: Sequence[Dim], dtype: DType) -> str:
    """The type of a tensor in memory, which has no unit axes."""
    axes = "".join(f"{it if isinstance(it, int) else '?'}x" for it in shape if it != 1)
    return f"tensor<{axes}{dtype.stored.mlir}>"


def dynamic_sizes(shape: Sequence[Dim]) -> str:
    return ", ".join(integer(it, "index") for it in shape if not isinstance(it, int))


def sized_type(shape: Sequence[Dim], dtype: DType) -> str:
    sizes = dynamic_sizes(shape)
    return tensor_type(shape, dtype) + (f"{{{sizes}}}" if sizes else "")


def size(dim: Dim) -> str:
    """It, in a list of a slice's offsets or sizes."""
    return str(dim) if isinstance(dim, int) else integer(dim, "index")


def integer(dim: Dim, mlir_type: str = "i64") -> str:
    """The value that holds it."""
    names, head = block().names, block().head
    if (dim, mlir_type) not in names:
        if isinstance(dim, int):
            wrapped = (dim + 2**63) % 2**64 - 2**63
            name = define(head, f"arith.constant {wrapped} : {mlir_type}")
        elif mlir_type != "i64":
            cast = "index_cast" if mlir_type == "index" else "trunci"
            name = define(head, f"arith.{cast} {integer(dim)} : i64 to {mlir_type}")
            name = _kept_on_the_host(dim, name, mlir_type)
        elif atom := dims.atom_of(dim):
            name = _operation(atom)
        else:
            parts = []
            for atoms, factor in dim.terms:
                factors = [integer(dims.of_atom(it)) for it in atoms]
                parts.append(
                    _chain("muli", factors + [integer(factor)] * (factor != 1 or not atoms))
                )
            name = _chain("addi", parts)
        names[dim, mlir_type] = name
    return names[dim, mlir_type]


def kernel_integer(dim: Dim, mlir_type: str) -> str:
    """The same, for use in the formula of an element."""
    name = integer(dim, mlir_type)
    is_emulated = mlir_type == "i64" and not program().style.int64
    return _kept_on_the_host(dim, name, mlir_type) if is_emulated else name


def _kept_on_the_host(dim: Dim, name: str, mlir_type: str) -> str:
    """The compiler would copy the arithmetic into kernels, where 64 bits may be lacking."""
    if all(it.op == "symbol" for it in dims.atoms_in(dim)):
        return name
    return define(block().head, f"util.optimization_barrier {name} : {mlir_type}")


def bind(symbol: Dim, name: str) -> None:
    """Says which `i64` holds a symbol."""
    block().names[symbol, "i64"] = name


def _chain(op: str, names: list[str]) -> str:
    result = names[0]
    for name in names[1:]:
        result = define(block().head, f"arith.{op} {result}, {name} : i64")
    return result


def truth(condition: Dim) -> str:
    return define(block().head, f"arith.cmpi ne, {integer(condition)}, {integer(0)} : i64")


def _operation(atom: Atom) -> str:
    head, args = block().head, [integer(it) for it in atom.args]
    if atom.op in ("less", "equal"):
        test = "slt" if atom.op == "less" else "eq"
        holds = define(head, f"arith.cmpi {test}, {args[0]}, {args[1]} : i64")
        return define(head, f"arith.select {holds}, {integer(1)}, {integer(0)} : i64")
    if atom.op == "select":
        return define(head, f"arith.select {truth(atom.args[0])}, {args[1]}, {args[2]} : i64")
    if atom.op != "div":
        return _chain(f"{atom.op}si", args)
    a, b = atom.args
    # The compiler may move a division ahead of the check of its divisor.
    divisor = args[1] if isinstance(b, int) else _nonzero(args[1])
    quotient = _chain("divsi", [args[0], divisor])
    if dims.is_at_most(0, a) and dims.is_at_most(0, b):
        return quotient
    remainder = _chain("remsi", [args[0], divisor])
    is_inexact = define(head, f"arith.cmpi ne, {remainder}, {integer(0)} : i64")
    signs = _chain("xori", [remainder, divisor])
    differ = define(head, f"arith.cmpi slt, {signs}, {integer(0)} : i64")
    is_over = define(head, f"arith.andi {is_inexact}, {differ} : i1")
    lower = _chain("subi", [quotient, integer(1)])
    return define(head, f"arith.select {is_over}, {lower}, {quotient} : i64")


def _nonzero(name: str) -> str:
    is_zero = define(block().head, f"arith.cmpi eq, {name}, {integer(0)} : i64")
    return define(block().head, f"arith.select {is_zero}, {integer(1)}, {name} : i64")


def blamed(problem: str) -> str:
    return f"{program().subjects[program().subject]}: {problem}"


def fail_unless(holds: str, message: str, code: int = INVALID_ARGUMENT) -> None:
    head = block().head
    # Inside one basic block the compiler may move a kernel ahead of its check, so this ends one.
    failure = f"util.status.check_ok {integer(code, 'i32')}, {quote(message)}"
    failed, passed = label(), label()
    head += [f"cf.cond_br {holds}, {passed}, {failed}", f"{failed}:", failure]
    head += [f"cf.br {passed}", f"{passed}:"]


def require(condition: Dim, problem: str, code: int = INVALID_ARGUMENT) -> None:
    """Refuses the model, or else each call, for which the condition doesn't hold."""
    condition = dims.simplify(condition)
    if condition == 0:
        raise InvalidError(problem)
    if condition != 1:
        fail_unless(truth(condition), blamed(problem), code)
        if len(program().blocks) == 1:
            program().conditions.append(condition)
        dims.learn(condition)


def describe(*sizes: Dim) -> str:
    """Dimensions in a message, where a long formula helps no one."""
    texts = [str(it) if len(dims.atoms_in(it)) <= 5 else "a computed length" for it in sizes]
    return " and ".join(texts)


def agree(a: Dim, b: Dim, what: str = "dimensions") -> Dim:
    """Requires that they are equal, and gives the simpler."""
    if not dims.same(a, b):
        require(dims.equal(a, b), f"its {what} {describe(a, b)} must be equal")
    return b if isinstance(b, int) else dims.simplify(a)


def is_read(dim: Dim) -> bool:
    """Whether it depends on a tensor's elements."""
    return not program().read.keys().isdisjoint(dims.atoms_in(dim))


def checked_shape(shape: Sequence[Dim]) -> list[Dim]:
    """Requires that integers from anywhere are the shape of a tensor that could exist."""
    count: Dim = 1
    for dim in shape:
        require(dims.at_most(0, dim), f"the dimension {describe(dim)} of its result is negative")
        is_data = is_read(count * dim)
        for it in (dim, count := count * dim):
            if is_data or isinstance(it, int):
                too_large = f"its result would have over {dims.LARGEST} elements"
                require(dims.at_most(it, dims.LARGEST), too_large, OUT_OF_RANGE)
    return [dims.simplify(it) for it in shape]
