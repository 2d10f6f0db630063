"""The idioms that PyTensor rewrites, and the operations that each of its back ends implements separately."""

import re
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from ....analytic.features.formulas import compute_gradients, evaluate_formulas
from .feature import FeatureArea
from .multivariate import CHOL, COV, OTHER_COV

AREA = FeatureArea("algebra", "algebra")

ARRAYS = {
    "s": np.array(1.7),
    "o": np.array([-2.3]),
    "far": np.array([-45.0, 38.0, 3.0]),
    "x": np.array([0.7, -1.3, 2.4]),
    "y": np.array([-0.6, 1.9, 0.3]),
    "r": np.array([1.6, 0.6, 2.7]),  # positive
    "p": np.array([0.35, 0.62, 0.18]),
    "n": np.array([7, -4, 2]),
    "i": np.array([2, 0, 2, -1]),
    "j": np.array([1, 1, 0, 1]),
    "M": np.array([[0.4, -0.8, 1.7], [1.2, 0.6, -0.3]]),
    "P": np.array([[0.35, 0.62, 0.18], [0.81, 0.47, 0.22]]),  # between 0 and 1
    "Q": np.array([[1.6, 2.7, 1.2], [2.3, 1.4, 1.9]]),  # above 1
    "A": np.array([[1.3, -0.4, 0.6], [-0.7, 1.8, 0.2], [0.3, 0.9, -1.5]]),
    "S": np.array(COV),  # positive definite
    "L": np.array(CHOL),  # lower triangular
    "B": np.array([COV, OTHER_COV]),
    "U": np.round(np.cos(np.arange(24.0)).reshape(2, 3, 4), 2),
}


def split_formulas(lines: str) -> tuple[str, ...]:
    """Split `lines` at semicolons and newlines."""
    return tuple(text.strip() for text in re.split(r"[;\n]", lines) if text.strip())


def add_formulas(
    area: FeatureArea, name: str, texts: Sequence[str], compiled: bool = False, function: str = "formulas"
) -> None:
    """Add a feature that evaluates `texts`, or their gradients. Without `compiled`, only rewrites are applied.

    Rewrites are the same for every back end, so only a compiled feature runs on all of them.
    """
    names = set(re.findall(r"(?<![.\w])\w+", " ".join(texts)))
    used_arrays = {key: values for key, values in ARRAYS.items() if key in names}
    arguments = {"texts": tuple(texts), "mode": None if compiled else "rewrites only", **used_arrays}
    exact = compute_gradients if function == "gradients" else evaluate_formulas
    area.add(
        name,
        "values",
        function,
        lambda texts, mode, **arrays: exact(texts, **arrays),
        arguments,
        on_all_backends=compiled,
    )


def _add_formula_block(name: str, lines: str, **options: Any) -> None:
    add_formulas(AREA, name, split_formulas(lines), **options)


_add_formula_block(
    "rewrites of logs and exponentials",
    """log(1 + exp(x)); log(1 - exp(-r)); log1p(exp(-x)); log(1 - p); exp(x) - 1; 1 - exp(x); exp(x) - 2.3
    exp(log(r)); exp(log1p(r)); expm1(log(r)); log(sqrt(r)); log(1 / r); log(r / p); log(r**2.3); log(exp(x) + exp(y))
    log(exp(x) - exp(x - r)); log(sum(exp(M), axis=0)); log(sum(exp(M), axis=1, keepdims=True)); exp(x) * exp(y)
    exp(x) / exp(y); exp(x) ** 2.3; 2.3**x * 2.3**y; r**x / r**y; log(2.3 + exp(x)); exp(softplus(x)); softplus(log(r))
    log1mexp(log(p)); log1mexp(log1mexp(-r)); logaddexp(x, y); logdiffexp(r, -p); log1pexp(x); log(abs(x)); log(x * x)
    log(exp(x))""",
)
_add_formula_block(
    "rewrites of sigmoids and error functions",
    """1 / (1 + exp(-x)); exp(x) / (1 + exp(x)); -exp(x) / (1 + exp(x)); y / (1 + exp(x)); 1 / (1 - exp(x))
    exp(x) / (2.3 + exp(x)); 1 - sigmoid(x); log(sigmoid(x)); log(1 - sigmoid(x)); log1p(-sigmoid(x))
    sigmoid(logit(p)); sigmoid(x) * exp(-x); sigmoid(-x) * exp(x) * y; invlogit(x); log(p / (1 - p)); probit(p)
    invprobit(x); 1 - erf(x); erf(x) - 1; 1 + erf(x); 1 - erfc(x); erfc(-x) - 1; 2.3 - erf(x); log(erfc(x))
    exp(-x**2) / erfc(x); exp(M) / sum(exp(M), axis=0); exp(M) / sum(exp(M), axis=1, keepdims=True)
    log(softmax(M, axis=0)); log(softmax(M, axis=1)[0]); log(softmax(M, axis=1)[:, 1]); log(softmax(M, axis=0).T)
    log_softmax(M, axis=1); logsumexp(M, axis=0, keepdims=True); log(gamma(r)); logit(sigmoid(x))""",
)
_add_formula_block(
    "rewrites of arithmetic",
    """x * y / x; x / y / r; x / (y / r); (x + y) - (y - r); -(-x); -x / -y; x - (-y); x / abs(x); abs(x) / x
    abs(x * y) / abs(-r); sqr(abs(x)); (x**2) ** 1.5; x**-2; x**5; x**-3
    1 / (1 / x); 1 / sqrt(r); x * 0 + M; x**0 + M; (M + x) - M; (M * x) / M; x * s + y * s; x / s + y / r; n / 2; n // 2
    n % 3; x // 0.6; x % -0.6; n * 0.5; -n // 3; n**2; sign(x) * abs(y); maximum(x, minimum(y, r)); clip(x, -p, r)
    switch(x > 0, x, 0) * y; switch(x > 0, 0, x) / y; switch(x > y, s, M); switch(n > 0, n, p); eq(n, 2) + neq(n, 7) * 1
    (x > 0) & ~(y > 0); floor(x) + ceil(y); round(x); r**-0.5
    switch(x > 0, 0, x) * y; switch(x > 0, x, 0) / y; y / switch(x > 0, x, r)""",
)
_add_formula_block(
    "rewrites of roots of squares", "sqrt(x**2); sqrt(sqr(x)); (x**2) ** 0.5; sqr(x) ** 0.5; sqrt(r) ** 2"
)
_add_formula_block(
    "rewrites of inverse functions", "arcsinh(sinh(x)); arccosh(cosh(x)); arctanh(tanh(x)); arcsin(sin(x))"
)
_add_formula_block(
    "rewrites of reductions",
    """sum(s * M); sum(x * M, axis=0); sum(x * M, axis=1); sum(M / s); sum(M / x, axis=0); sum(-M, axis=1); prod(s * M)
    prod(s * M, axis=0); prod(M / s, axis=1); prod(-M, axis=1); prod(x * M, axis=0); sum(sum(U, axis=0), axis=1)
    prod(sum(U, axis=2), axis=0); sum(U.transpose(2, 0, 1), axis=1); max(-M, axis=0); -max(-M, axis=1); min(s - M)
    max(exp(-M), axis=1); argmax(-M, axis=1); argmin(exp(M), axis=0); sum(broadcast_to(x, (4, 3)), axis=0)
    prod(broadcast_to(x, (4, 3))); sum(ones_like(M) * s); sum(stack([x, y, r]), axis=0); sum(stack([s, 2 * s]))
    max(concatenate([M, A]), axis=0); sum(concatenate([x[None], y[None]]), axis=1); mean(U, axis=(0, 2)); var(M, axis=1)
    std(M, axis=0); log(prod(r)); log(prod(x * y)); sum(x[:, None] * y); cumsum(M); cumprod(M, axis=1); diff(M, axis=0)
    any(M > 1, axis=0); all(M > -0.5, axis=1)""",
)
_add_formula_block(
    "rewrites of indexing and shapes",
    """x[::-1][1:]; x[1:][::-1]; U[:, 1:][:, -1]; U[..., ::-2][..., 1:]; U[..., -3:][..., :-1]; U[..., 3:0:-1][..., ::2]
    exp(M + x)[1]; (M * x)[:, 1:]; (M + x[None])[j]; sum(U, axis=1)[1, 2:]; M.T[2]; U.transpose(2, 0, 1)[1:, 0]
    (M @ A)[1]; (M @ A)[:, i]; softmax(M, axis=0)[1]; stack([x, y])[1]; concatenate([x, y])[2:5]; x[i][j]; M[j, i]
    U[j, :, i]; U[:, i, j]; M[:, None][j]; x[x > 0]; broadcast_to(x, (4, 3))[1:, 2]; set_subtensor(x[1:], s)[:2]
    inc_subtensor(x[i], s)[i]; set_subtensor(M[0], y)[0]; inc_subtensor(M[j, i], s); y + inc_subtensor(x[i], -s)
    inc_subtensor(inc_subtensor(x[:2], s)[1:], p[1:]); set_subtensor(M[:, ::-1], x); U.reshape((4, 6)).reshape((3, -1))
    exp(U.T).reshape((6, 4)); M.T.flatten(); tile(x, (2, 2)); repeat(M, 2, axis=1); repeat(x[None], 2, axis=0)
    concatenate([M, M], axis=1); roll(M, 1, axis=1); moveaxis(U, 0, -1); take(U, i, axis=1); diag(diag(A)); tril(A, -1)
    triu(M, 1); sort(M, axis=0); argsort(-x); arange(2, 11, 3)[::-1] * x""",
)
_add_formula_block(
    "rewrites of products",
    """(M @ A).T; A.T @ M.T; x @ A @ y; s * (M @ A) + M; M - 2.3 * (M @ A.T); y + s * (A.T @ x); A + s * outer(x, y)
    x[:, None] @ y[None]; x[None] @ y[:, None]; B @ A; A @ B; B @ x; x @ B; B @ U
    U.transpose(0, 2, 1) @ B.transpose(0, 2, 1)
    B[:, None] @ U; dot(M, U); tensordot(U, B, axes=((0, 1), (0, 2))); diag(r) @ A; A @ diag(r); (eye(3) * r) @ A
    eye(3) @ x; diag(A @ S); trace(A @ S); kron(M, A); diag(kron(S, A)); M @ (A * s); (M * x) @ A; n @ A
    tensordot(x, B, axes=((-1,), (-1,))); tensordot(U, x, axes=((-2,), (0,))); tensordot(M, U, axes=2)""",
)
_add_formula_block(
    "rewrites of linear algebra",
    """matrix_inverse(A) @ x; x @ matrix_inverse(A); M @ matrix_inverse(A); matrix_inverse(A.T); matrix_inverse(diag(r))
    matrix_inverse(matrix_inverse(A)); matrix_inverse(eye(3) * s); matrix_inverse(kron(S, A)); solve(A.T, x)
    solve(A, M.T); solve(cholesky(S), x); solve(cholesky(S).T, x); solve(diag(r), M.T); solve(A, x) + solve(A.T, y)
    solve_triangular(L, x, lower=True); solve_triangular(L.T, M.T, lower=False); cho_solve((L, True), x)
    cholesky(L @ L.T); cholesky(L.T @ L); cholesky(eye(3) * r); cholesky(diag(r)); cholesky(kron(S, S)); det(A)
    det(eye(3) * s); det(eye(3) * x); det(L); det(kron(S[1:, 1:], A)); det(matrix_inverse(A)); log(det(S))
    log(abs(det(A))); logdet(S); det(S) + sum(cholesky(S)); slogdet(A)[0]; norm(x); matrix_power(A, 3)""",
)
_add_formula_block(
    "rewrites of batched and block matrices",
    """cholesky(B); solve(B, U); solve(A, U); det(B); inv(B) @ U; det(block_diag(S, A)); inv(block_diag(S[1:, 1:], A))
    cholesky(block_diag(S[1:, 1:], S)); block_diag(M, A) @ concatenate([x, y]); diag(block_diag(S, A))""",
)
_add_formula_block("matrix functions", "expm(A); solve_discrete_lyapunov(A / 4, S); pinv(M); eigh(S)[0]")
_add_formula_block(
    "compiled elementwise functions",
    """stack([gammaln(r), digamma(r), erf(x), erfc(x), erfcx(x), softplus(x), sigmoid(x), log1mexp(-r), expm1(x)])
    n // 2 + n % 3 * 10; x // 0.6 + x % -0.6""",
    compiled=True,
)
_add_formula_block(
    "compiled indexing and reductions",
    """M.T[i]; U[j, :, i]; inc_subtensor(x[i], s); inc_subtensor(M[j, i], s)
    set_subtensor(M[:, ::-1], x); M.T.flatten()
    sum(U.transpose(2, 0, 1), axis=(0, 2)); max(-r); argmax(U, axis=1); cumsum(M.T, axis=0); softmax(M.T, axis=0)""",
    compiled=True,
)
_add_formula_block(
    "compiled linear algebra",
    """A.T @ M.T; B @ U; solve(A.T, M.T); solve_triangular(L.T, x, lower=False); cholesky(S); det(A)""",
    compiled=True,
)
_add_formula_block(
    "rewrites with an axis of length one",
    """x + set_subtensor((0 * o)[i[1:2]], o); x + inc_subtensor(zeros_like(o)[:1], s); M * inc_subtensor(o[i[1:2]], s)
    sum(o * M, axis=1); sum(M[:1] * A, axis=0); prod(o * M, axis=1); (o + x)[1:]; (M[:1] + A)[i]; (o * x) / x
    set_subtensor(M[:, 1:], o); inc_subtensor(x[i], o); M[:, :1] @ o; concatenate([o, x])[1:] - o; switch(o > 0, x, o)
    x + set_subtensor(zeros(1)[[0]], o); M + inc_subtensor(zeros((1, 3))[[0]], x)""",
)
_add_formula_block(
    "slices in every direction",
    ";".join(f"x[{a}:{b}:{step}]" for a, b, step in product(("", 0, 2, -1, -3, 5), ("", 0, 3, -1, -4), ("", -1, -2))),
)
_add_formula_block(
    "rewrites far in the tails",
    """log(1 + exp(far)); log(sigmoid(far)); log(sigmoid(-far)); log(sum(exp(far))); log(softmax(far, axis=0))
    log(erfc(far / 2)); log1mexp(-exp(-abs(far) / 2)); logaddexp(20 * far, x)""",
)
_add_formula_block(
    "gradients",
    """x[i] * s; inc_subtensor(x[i], s) ** 2; set_subtensor(M[0], y) * x; max(M, axis=0); prod(M, axis=1)
    cumsum(M, axis=1)
    cumprod(x); logsumexp(M, axis=1, keepdims=True); softmax(M, axis=0); sort(x); switch(x > 0, x * y, r); r**x; M @ A
    B @ U; repeat(M, 2, axis=1); gammaln(r); erfcx(x); log1mexp(-r); gammainc(r, p); solve(A, M.T); det(A)
    cholesky(A @ A.T); solve_triangular(tril(L), x, lower=True); matrix_inverse(A); kron(M, A); M * o""",
    function="gradients",
)
_add_formula_block(
    "the rest of pymc.math",
    """sin(x); cos(x); tan(x); arccos(p); arctan(x); arctan2(x, y); erfinv(p); erfcinv(p); log2(r); log10(r); i0(x)
    i1(x); iv(r, p); kv(r, p); polygamma(1, r); gammaincc(r, p); betainc(r, s, p); where(x > 0, y, r)
    matmul(M, A); transpose(M)
    swapaxes(U, 0, 2); reshape(M, (3, 2)); squeeze(M[:1]); expand_dims(M, 1); ones((2, 3)) * x; full((2, 3), s)
    full_like(M, s); linspace(s, 4, 5); unique(i); broadcast_arrays(x, M)[0]""",
)
