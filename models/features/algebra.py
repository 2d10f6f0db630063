"""Formulas, compiled as a model's would be."""

from typing import Any

import pymc as pm
import pytensor
import pytensor.tensor as pt


def resolve_function(name: str) -> Any:
    if name == "log1mexp":  # pymc.math's used to negate its argument
        return pt.log1mexp
    for module in (pm.math, pt, pt.linalg, pt.special, getattr(pt, "slinalg", None)):
        if hasattr(module, name):
            return getattr(module, name)
    raise NotImplementedError(f"neither pymc.math nor PyTensor has {name}")


def formulas(texts: tuple[str, ...], mode: str | None, build_output: Any = None, **arrays: Any) -> dict[str, Any]:
    """Compile and evaluate the formulas `texts` on `arrays`.

    Each formula has inputs of its own, because a term that two of them shared would stop some rewrites.
    """
    values: dict[Any, Any] = {}
    outputs = []
    names = {text: compile(text, "formula", "eval").co_names for text in texts}
    function_names = {name for text in texts for name in names[text] if name not in arrays and f".{name}" not in text}
    functions = {name: resolve_function(name) for name in sorted(function_names)}
    for text in texts:
        input_arrays = {name: arrays[name] for name in names[text] if name in arrays}
        inputs = {name: pt.tensor(dtype=array.dtype.name, shape=array.shape) for name, array in input_arrays.items()}
        value = eval(text, functions | inputs)
        outputs.append(build_output(value, inputs) if build_output else value)
        values |= {inputs[name]: array for name, array in input_arrays.items()}
    compile_mode = pytensor.compile.mode.Mode("py", "fast_run") if mode == "rewrites only" else None
    function = pytensor.function(list(values), outputs, mode=compile_mode, on_unused_input="ignore")
    return dict(zip(texts, function(*values.values())))


def gradients(texts: tuple[str, ...], mode: str | None, **arrays: Any) -> dict[str, Any]:
    """Differentiate the sum of each formula's sines with respect to its real inputs, in alphabetical order."""

    def build_gradient(value: Any, inputs: dict[str, Any]) -> Any:
        real_inputs = [inputs[name] for name in sorted(inputs) if inputs[name].dtype == "float64"]
        return pt.concatenate([part.ravel() for part in pytensor.grad(pt.sin(value).sum(), real_inputs)])

    return formulas(texts, mode, build_gradient, **arrays)
