"""Find which variables each statement of a source file sets."""

import ast
import linecache
import re
from dataclasses import dataclass
from functools import cache

# Values that differ between runs or releases by design.
_CLOCK_OR_VERSION = re.compile(
    r"\b(time|perf_counter|monotonic|process_time|thread_time|default_timer|timer|now|utcnow|today|getpid)(_ns)?\("
    r"|\btimeit\b|sampling_time|tuning_time|\bst_[amc]time|__version__|\bversion(_info)?\b"
)
_RANDOM_NUMBERS = re.compile(r"\brandom\.\w+\(|\.rvs\(|\b(seed|random_seed|random_state|rng|rng_key)=")
_UNINITIALIZED_MEMORY = re.compile(r"\b(empty|empty_like|ndarray)\(")


@dataclass(frozen=True, eq=False)
class Statement:
    """A simple statement. It binds the names in `assigned`, reads `loaded`, and may change the objects of `mutated`.

    `is_result` is false for a literal and for uninitialised memory. `callee` is the last name of the function whose
    result is the statement's value, if there is one.
    """

    line: int
    assigned: tuple[str, ...]
    mutated: tuple[str, ...]
    loaded: frozenset[str]
    callee: str
    is_result: bool
    reads_clock: bool
    uses_random_numbers: bool


@cache
def map_lines_to_statements(filename: str) -> dict[int, Statement]:
    try:
        tree = ast.parse("".join(linecache.getlines(filename)))
    except (SyntaxError, ValueError):
        return {}
    statements: dict[int, Statement] = {}
    for node in ast.walk(tree):
        if isinstance(node, (ast.For, ast.If, ast.While)):  # the header counts as an expression statement
            header = node.iter if isinstance(node, ast.For) else node.test
            statement = _analyze_statement(ast.copy_location(ast.Assert(header), header))
            statements |= dict.fromkeys(range(header.lineno, (header.end_lineno or 0) + 1), statement)
        elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return, ast.Assert)):
            statements |= dict.fromkeys(range(node.lineno, (node.end_lineno or 0) + 1), _analyze_statement(node))
    return statements


def _analyze_statement(node: ast.stmt) -> Statement:
    targets = list(getattr(node, "targets", [node.target] if hasattr(node, "target") else []))
    assigned, mutated = [], []
    while targets:
        target = targets.pop(0)
        if isinstance(target, (ast.Tuple, ast.List)):
            targets += target.elts
        elif isinstance(target, ast.Name):
            assigned.append(target.id)
        else:
            mutated.append(_get_base_name(target))
    value = getattr(node, "value", None)
    if isinstance(node, ast.Expr) and isinstance(value, ast.Call):
        receivers = [value.func] if isinstance(value.func, ast.Attribute) else []
        is_output = isinstance(value.func, ast.Name) and value.func.id in ("print", "display")
        mutated += map(_get_base_name, [] if is_output else [*receivers, *value.args[:1]])
    source, function = ast.unparse(node), getattr(value, "func", None)
    loaded = frozenset(item.id for item in ast.walk(value or node) if isinstance(item, ast.Name))
    is_literal = not loaded and not isinstance(node, ast.AugAssign)
    return Statement(
        node.lineno,
        tuple(name for name in assigned if not name.startswith("_")),
        tuple(name for name in mutated if name and not name.startswith("_")),
        loaded,
        callee=getattr(function, "attr", getattr(function, "id", "")),
        is_result=not is_literal and not _UNINITIALIZED_MEMORY.search(source),
        reads_clock=bool(_CLOCK_OR_VERSION.search(source)),
        uses_random_numbers=bool(_RANDOM_NUMBERS.search(source)),
    )


def _get_base_name(node: ast.expr) -> str:
    while isinstance(node, (ast.Attribute, ast.Subscript, ast.Starred)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""
