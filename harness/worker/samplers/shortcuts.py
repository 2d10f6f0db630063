"""Every patch to a library under test. The speed of the default run depends on each of them.

They apply only with `SamplerSettings.use_shortcuts`, which is false for a user's model, and under `--plain`,
`upgrade`, and an `--env` with other releases. The fit's `route` names each one that it uses.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType
from typing import Any

from ..model.build import BuiltModel


def unwrap_function(function: Any) -> Callable[..., Any]:
    """Return the Numba function inside a PyTensor `function`, whose wrapper takes longer than a small gradient.

    The caller must pass inputs of the right types. Shared variables are still read on each call.
    """
    function.trust_input = True
    if type(function.maker.linker).__name__ != "NumbaLinker" or any(spec.update for spec in function.maker.inputs):
        return function
    jit_function = function.vm.jit_fn
    shared_cells = [container.storage for container in function.input_storage if container.implicit]
    return lambda *inputs: jit_function(*inputs, *[cell[0] for cell in shared_cells])


def _get_cached_gradient(built_model: BuiltModel) -> Any:
    """Return the `ValueGradFunction` that PyMC's NUTS would compile, cached and unwrapped."""

    def compile_gradient() -> Any:
        gradient = built_model.model.logp_dlogp_function(ravel_inputs=True)
        gradient._pytensor_function = unwrap_function(gradient._pytensor_function)
        return gradient

    return built_model.get_or_compile("gradient", compile_gradient)


def get_unwrapped_gradient(built_model: BuiltModel) -> Callable[..., Any]:
    """Return x -> (log density, gradient), sharing one compilation with `override_gradient`."""
    return _get_cached_gradient(built_model)._pytensor_function


@contextmanager
def override_gradient(built_model: BuiltModel) -> Iterator[None]:
    """Make `logp_dlogp_function` of this one model return the cached function, so that `pm.sample` reuses it."""
    gradient = _get_cached_gradient(built_model)
    built_model.model.logp_dlogp_function = lambda *_, **__: gradient
    try:
        yield
    finally:
        del built_model.model.logp_dlogp_function


class _ArvizProxy(ModuleType):
    """Imports ArviZ on the first use of any of its attributes."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get("arviz") is self:
            del sys.modules["arviz"]
        return getattr(import_module("arviz"), name)


def import_nutpie_without_arviz() -> None:
    """Import nutpie with a proxy for ArviZ, which raw traces do not need, and which imports about 600 more modules."""
    if "arviz" in sys.modules or "nutpie" in sys.modules:
        return
    sys.modules["arviz"] = _ArvizProxy("arviz")
    try:
        import_module("nutpie")
    finally:
        if isinstance(sys.modules.get("arviz"), _ArvizProxy):
            del sys.modules["arviz"]


def restore_arviz() -> None:
    """Undo `import_nutpie_without_arviz`, so that a worker that took that shortcut has nutpie as released again."""
    namespace = getattr(sys.modules.get("nutpie.sample"), "__dict__", {})
    if isinstance(namespace.get("arviz"), _ArvizProxy):
        namespace["arviz"] = import_module("arviz")
