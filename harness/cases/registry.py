"""Look up families by name. Built-in ones are imported on demand, so this module does not import NumPy."""

import runpy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError, create_unknown_name_error, get_choice

if TYPE_CHECKING:
    from .family import Family

# The module under `families` whose FAMILIES defines each built-in family.
BUILT_IN_MODULES = {
    "flat": "normal",
    "conjugate": "normal",
    "precision": "normal",
    "known-variance": "normal",
    "known-mean": "normal",
    "regression": "regression",
    "semi-conjugate": "semi_conjugate",
    "logistic": "logistic",
    "beta-binomial": "beta_binomial",
    "gamma-poisson": "gamma_poisson",
    "dirichlet-multinomial": "dirichlet_multinomial",
    "hierarchical": "hierarchical",
    "hierarchical-centred": "hierarchical",
    "funnel": "geometry",
    "banana": "geometry",
    "correlated-normal": "geometry",
    "independent-normal": "geometry",
    "cauchy": "geometry",
    "near-modes": "geometry",
    "far-modes": "geometry",
    "at-a-bound": "geometry",
    "sparse-simplex": "geometry",
    "change-point": "change_point",
}

_registered: "dict[str, Family]" = {}


def register(family: "Family") -> "Family":
    """Make a family available to `Case`, `load_case` and suites by its name, and return it."""
    from .family import Family

    if not isinstance(family, Family):
        raise InputError.for_argument("family", "a Family", family)
    _registered[family.name] = family
    return family


def get_family(name: str) -> "Family":
    """Return the registered or built-in family `name`, or the one that "FILE.py:NAME" defines."""
    if ".py:" in name:
        return _load_family_file(*name.rsplit(":", 1))
    name = get_choice("model", name, {key: key for key in (*BUILT_IN_MODULES, *_registered)})
    if name in _registered:
        return _registered[name]
    module = import_module(f"..families.{BUILT_IN_MODULES[name]}", __package__)
    return next(family for family in module.FAMILIES if family.name == name)


def find_example_model(example: str) -> str:
    """Return the default model of `example`: conjugate if it has the example, or else the first model that does."""
    model_by_example: dict[str, str] = {}
    for model in ("conjugate", *BUILT_IN_MODULES):
        model_by_example = dict.fromkeys(get_family(model).examples, model) | model_by_example
        if example.lower() in model_by_example:
            return model_by_example[example.lower()]
    raise create_unknown_name_error("example", example, model_by_example)


def _load_family_file(file: str, name: str) -> "Family":
    from .family import Family

    if not Path(file).is_file():
        raise InputError(f"the model's file {file} does not exist")
    try:
        with _isolate_imports(Path(file).absolute().parent):
            namespace = runpy.run_path(str(Path(file).absolute()))
    except Exception as error:
        raise InputError.in_user_code(f"{file} cannot be loaded", error) from None
    families = {key: value for key, value in namespace.items() if isinstance(value, Family)}
    families = {family.name: family for family in families.values()} | families
    if name not in families:
        hint = "; for a PyMC model alone, give --pymc-model in place of --model" if name in namespace else ""
        raise InputError(f"{file} defines no exactcheck.Family called {name!r}{hint}")
    return families[name]


@contextmanager
def _isolate_imports(directory: Path) -> Iterator[None]:
    """Put `directory` first on `sys.path`, and unload its modules on exit so that each load reads them from disk."""
    loaded_modules, previous_setting = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(directory))
    sys.dont_write_bytecode = True  # a cached file would hide an edit made within the same second
    invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = previous_setting
        sys.path.remove(str(directory))
        if str(directory) not in sys.path:  # for what the family's functions import when they are called
            sys.path.append(str(directory))
        for name in sys.modules.keys() - loaded_modules:
            package, source = name.partition(".")[0], getattr(sys.modules[name], "__file__", None) or ""
            if package not in loaded_modules and any(
                map(Path(source).is_relative_to, (directory / package, directory / f"{package}.py"))
            ):
                del sys.modules[name]
