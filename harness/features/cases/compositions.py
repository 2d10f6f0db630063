"""Every common operation applied to every other. Most of PyTensor's rewrites begin from two in a row."""

import re
from collections.abc import Iterable, Iterator
from itertools import product

import numpy as np

from ....analytic.features.formulas import evaluate_formulas
from .algebra import ARRAYS, add_formulas, split_formulas
from .feature import FeatureArea

AREA = FeatureArea("compositions", "algebra")

# The operand is the underscore.
FUNCTIONS = split_formulas(
    """abs(_); sqr(_); sqrt(_); exp(_); expm1(_); log(_); log1p(_); log1mexp(_); sigmoid(_); softplus(_); logit(_)
    sinh(_); arcsinh(_); cosh(_); arccosh(_); tanh(_); arctanh(_); erf(_); erfc(_); sign(_)"""
)
ARITHMETIC = split_formulas(
    """(-_); (1 - _); (1 + _); (1 / _); (_**3); (_**0.5); (_**-2); (r**_); (s * _); (_ * x); (_ / x); (x / _); (x - _)
    maximum(_, o); switch(x > 0, _, 0); switch(x > 0, 0, _)"""
)
REDUCTIONS = split_formulas(
    """sum(_); sum(_, axis=0); sum(_, axis=-1, keepdims=True); prod(_); prod(_, axis=0); max(_, axis=0); min(_, axis=-1)
    argmax(_, axis=-1); cumsum(_, axis=0); softmax(_, axis=0); dot(_, A); dot(A.T, _.T)"""
)
REARRANGEMENTS = split_formulas(
    """_.T; _[1]; _[::-1]; _[..., 1:]; _[..., i]; _[j]; _[:, None]; _.reshape((3, -1)); concatenate([_, M], axis=-1)
    repeat(_, 2, axis=0); broadcast_to(_, (4, 2, 3)); inc_subtensor(_[j], x); set_subtensor(_[..., ::2], s)"""
)
# A formula is given the first of these that lies in its domain.
OPERANDS = ("M", "P", "Q")
# These are wrong in a pinned release. Each has a small case in algebra.py, so that its known fault hides no other.
EXCLUDED_FORMULAS = ("arccosh(cosh(M))", "sqrt(sqr(M))", "(sqr(M)**0.5)")


def _generate_compositions(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    """Yield outer(inner(operand)) for each pair, with the first of `OPERANDS` that gives finite values.

    A pair that NumPy rejects is skipped. So is one with no finite value, since a valid rewrite may make it finite.
    """
    for outer, inner in pairs:
        for operand in OPERANDS:
            inner_text = _substitute_operand(inner, operand)
            text = _substitute_operand(outer, inner_text)
            try:
                with np.errstate(all="ignore"):
                    values = evaluate_formulas([inner_text, text], **ARRAYS)
            except ValueError, IndexError, TypeError:
                break
            if values[inner_text].ndim == 0 and "axis" in outer:  # NumPy accepts an axis for a scalar
                break
            if all(np.isfinite(array).all() for array in values.values()):
                if text not in EXCLUDED_FORMULAS:
                    yield text
                break


def _substitute_operand(operation: str, operand: str) -> str:
    return re.sub(r"\b_\b", operand, operation)


OPERATIONS_BY_KIND = {
    "functions": FUNCTIONS,
    "arithmetic": ARITHMETIC,
    "reductions": REDUCTIONS,
    "rearrangements": REARRANGEMENTS,
}
for (outer, outer_operations), (inner, inner_operations) in product(OPERATIONS_BY_KIND.items(), repeat=2):
    add_formulas(
        AREA, f"{outer} of {inner}", tuple(_generate_compositions(product(outer_operations, inner_operations)))
    )
