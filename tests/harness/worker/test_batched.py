"""The graph interpreter, against `pytensor.function` at points that the interpreter was not built with."""

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
from pytensor.compile.builders import OpFromGraph
from pytensor.compile.mode import Mode
from pytensor.raise_op import Assert

from exactcheck.harness.worker.back_ends import call_model_method
from exactcheck.harness.worker.graph import batch_rules, batched
from exactcheck.harness.worker.graph.batched import Program
from exactcheck.harness.worker.protocol import MethodRequest

# `vector` has the length of both axes of `square`, so that a wrong axis gives the right shape.
vector, square, wide, cube = pt.dvector("vector"), pt.dmatrix("square"), pt.dmatrix("wide"), pt.dtensor3("cube")
index, labels = pt.lscalar("index"), pt.lvector("labels")
INPUTS = [vector, square, wide, cube, index, labels]
MATRIX = np.arange(12.0).reshape(4, 3) - 5
DEFINITE = square @ square.T + np.eye(3)
STACKED_DEFINITE = cube @ cube.mT + np.eye(3)
LARGE = pt.concatenate([square, -square])
AXIS_FUNCTIONS = {
    "sort": pt.sort,
    "argsort": pt.argsort,
    "argmax": pt.argmax,
    "softmax": pt.special.softmax,
    "log_softmax": pt.special.log_softmax,
    "cumsum": pt.cumsum,
    "cumprod": pt.cumprod,
    "sum": pt.sum,
    "max": pt.max,
    "prod": pt.prod,
}
KEYS = {
    "slice": np.s_[:, 1:, ::-2],
    "integer": np.s_[-1, 2],
    "repeated": np.s_[[1, 0, 1]],
    "separated": np.s_[[1, 0, 1], :, [3, 0, 3]],
    "mask": np.s_[:, np.array([True, False, True])],
    "varying scalar": np.s_[:, index],
    "varying vector": np.s_[labels % 2],
    "varying inner": np.s_[:, labels, 1:],
    "varying negative": np.s_[:, :, labels - 3],
    "varying separated": np.s_[labels % 2, :, labels],
    "varying broadcast": np.s_[:, labels[:, None], [0, 3]],
    "varying after new axis": np.s_[None, :, labels],
}


def build_scan(function, **options):
    outputs = pytensor.scan(function, **options, return_updates=False)
    return pt.concatenate([output.ravel() for output in (outputs if isinstance(outputs, list) else [outputs])])


LAGGED_SCAN = build_scan(
    lambda row, older, last, weights: [pt.tanh(older * weights + last) + row, (row * last).sum()],
    sequences=[wide.T],
    outputs_info=[{"initial": square[:2], "taps": [-2, -1]}, None],
    non_sequences=[vector],
)
BATCHED_GRAPHS = {
    "scan with lags": LAGGED_SCAN,
    "gradient of a scan": pytensor.grad((LAGGED_SCAN**2).sum(), square),
    "scan over constant indices": build_scan(
        lambda key, last, values: last / 2 + values[key],
        sequences=[pt.as_tensor([2, 0, 0, 1])],
        outputs_info=[vector[0]],
        non_sequences=[vector],
    ),
    **{
        f"{name} axis={axis}": function(square, axis=axis)
        for name, function in AXIS_FUNCTIONS.items()
        for axis in (0, -1, -2)
    },
    **{f"{name} of all": AXIS_FUNCTIONS[name](wide, axis=None) for name in ("softmax", "cumsum", "sum", "sort")},
    **{f"get {name}": cube[key] for name, key in KEYS.items()},
    **{f"increment {name}": pt.inc_subtensor(cube[key], cube[key] ** 2) for name, key in KEYS.items()},
    **{f"set {name}": pt.set_subtensor(cube[key], vector[0]) for name, key in KEYS.items()},
    **{name: getattr(pt, name)(wide) for name in ("softplus", "sigmoid", "reciprocal", "psi", "erfcx", "exp", "erf")},
    "constant at varying rows": pt.as_tensor(MATRIX)[labels],
    "increment of a constant": pt.inc_subtensor(pt.zeros(4)[labels], labels * vector[0]),
    "log1mexp": pt.log1mexp(-abs(wide)),
    "sum of booleans": pt.add(vector > 0, vector > -1, vector),
    "product": pt.mul(vector, square, 2),
    "power": abs(square) ** vector + square**2,
    "switch": pt.switch(vector > 0, square, -np.inf),
    "clip": pt.clip(square, -0.5, abs(vector)),
    "cast": (3 * vector).astype("int32") + pt.second(square, index),
    "all": (square > -1).all(axis=-1),
    "dimshuffle": cube.dimshuffle(2, "x", 0, 1),
    "reshape": pt.specify_shape(cube.reshape((4, -1)), (4, 6)),
    "alloc": pt.alloc(vector, 2, square.shape[0]),
    "assertion": Assert()(vector, index >= 0),
    "make vector": pt.stack([vector[1], 2.0, index]),
    "join": pt.concatenate([wide, np.ones((3, 1)), square], axis=-1),
    "join of integers": pt.concatenate([labels, [7]]),
    "split": pt.split(wide, [1, 3], n_splits=2, axis=1)[1],
    "extract diagonal": pt.diagonal(cube, 1, -2, -1),
    "diagonal": pt.diag(vector),
    "constant times vector": pt.dot(MATRIX, vector),
    "matrix times constant": pt.dot(wide, MATRIX),
    "small product": pt.dot(vector, wide),
    "large product": pt.dot(LARGE @ LARGE.T, LARGE @ LARGE.T),
    "stacked product": square @ cube,
    "cholesky": pt.linalg.cholesky(DEFINITE),
    "stacked cholesky": pt.linalg.cholesky(STACKED_DEFINITE),
    "lower solve": pt.linalg.solve_triangular(DEFINITE, vector, lower=True),
    "upper solve": pt.linalg.solve_triangular(STACKED_DEFINITE, wide, lower=False, b_ndim=2),
    "inner graph": OpFromGraph([vector, square], [pt.sort(square * vector)])(-vector, square),
}
if hasattr(pt.basic, "AllocDiag"):
    BATCHED_GRAPHS["stacked diagonal"] = pt.vectorize(pt.diag, "(n)->(n,n)")(wide)
DYNAMIC_GRAPHS = {
    "slice": (vector[:index] ** 2).sum() - vector[index:].sum(),
    "mask": pt.log(wide[wide > 0]).sum(),
    "length": vector[vector > 0].shape[0] * vector,
    "nested": (lambda head: head[head > 0].sum())(vector[: index + 1]),
    "piecewise": pt.concatenate([pt.full((index,), vector[0]), pt.full((5 - index,), vector[1])]),
    "range": pt.arange(index + 1).sum() * square,
    "reshape": cube.reshape((index + 1, -1))[0].sum(),
    "unique": pt.unique(labels).sum(),
    "masked update": pt.set_subtensor(vector[vector > 0], 1.0),
    "gradient": pytensor.grad((vector[:index] ** 3).sum(), vector),
}


@pytest.fixture(autouse=True)
def disable_compilation():
    with pytensor.config.change_flags(cxx="", mode="FAST_COMPILE"):
        yield


def draw_points(point_count, seed=1):
    rng = np.random.default_rng(seed)
    reals = [rng.normal(size=(*shape, point_count)) for shape in [(3,), (3, 3), (3, 4), (2, 3, 4)]]
    return [*reals, rng.integers(0, 3, point_count), rng.integers(0, 3, (5, point_count))]


def build_program(*outputs, **options):
    """Build on two equal points of zeros, at which a wrong rule is hardest to tell from a right one."""
    return Program(INPUTS, outputs, [np.zeros_like(value) for value in draw_points(2)], **options)


def compile_reference(output):
    function = pytensor.function(INPUTS, output, Mode("py", None), on_unused_input="ignore")

    def evaluate(points):
        return np.stack([function(*[x[..., point] for x in points]) for point in range(points[0].shape[-1])], axis=-1)

    return evaluate


@pytest.mark.parametrize("name", BATCHED_GRAPHS)
def test_program_rule_matches_pytensor(name, monkeypatch):
    program, evaluate_reference = build_program(BATCHED_GRAPHS[name]), compile_reference(BATCHED_GRAPHS[name])
    assert program.unbatched_operations == []
    monkeypatch.setattr(batched, "evaluate_point", lambda *_: pytest.fail("the per-point fallback ran"))
    for point_count in (1, 3, 4):  # 3 and 4 are also axis lengths
        points = draw_points(point_count, seed=point_count)
        (actual,), expected = program(*points), evaluate_reference(points)
        assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-12)


def test_program_broadcasts_inputs_with_one_point():
    program = build_program(*BATCHED_GRAPHS.values())
    for shared_indices in ({1}, {0, 3}, {4, 5}):
        points = [x[..., :1] if index in shared_indices else x for index, x in enumerate(draw_points(4))]
        expected = program(*[np.broadcast_to(x, (*x.shape[:-1], 4)) for x in points])
        for name, actual, expected_output in zip(BATCHED_GRAPHS, program(*points), expected):
            np.testing.assert_allclose(actual, expected_output, rtol=1e-10, atol=1e-12, err_msg=name)


def test_program_solves_differential_equation_with_sensitivities():
    times = np.array([0.5, 1.0, 3.0])
    equation = pm.ode.DifferentialEquation(lambda y, t, p: [-p[0] * t * y[0]], times, n_states=1, n_theta=1, t0=0)
    solution = equation(vector[:1], vector[1:2])[:, 0]
    program = Program([vector], [solution, pytensor.grad(solution[-1], vector)], [np.ones((3, 1))])
    assert program.unbatched_operations == []
    starts, rates, _ = points = np.array([[1.0, -2.0, 1.0], [0.3, 0.9, -1e9], [0, 0, 0]])
    solutions, gradients = program(points)
    with np.errstate(over="ignore"):
        expected = starts * np.exp(-rates * times[:, None] ** 2 / 2)
    np.testing.assert_allclose(solutions[:, :2], expected[:, :2], rtol=1e-7)
    np.testing.assert_allclose(gradients[:2, :2], [expected[-1, :2] / starts[:2], -4.5 * expected[-1, :2]], rtol=1e-5)
    assert np.isnan(solutions[:, 2]).all()  # it overflows, and does not hold up the other points


def test_batched_graphs_cover_every_rule_factory():
    used = {
        factory
        for output in BATCHED_GRAPHS.values()
        for operation in batched.flatten_graph(INPUTS, [output])[0]
        for factory in batch_rules.get_rule_factories(operation.node)
    }
    used_functions = {getattr(factory, "func", factory).__name__ for factory in used}
    # Recent releases of PyTensor define softmax by an inner graph. Differential equations have a test of their own.
    assert {name for name in vars(batch_rules) if name.startswith("make_")} - used_functions <= {
        "make_softmax_rule",
        "make_differential_equation_rule",
    }


@pytest.mark.parametrize(
    ("operation_name", "output", "wrong_rule"),
    [
        ("SortOp", pt.sort(vector), lambda x, *_: np.sort(x, axis=-1)),
        ("CumOp", pt.cumsum(vector), lambda x: np.cumsum(x, axis=-1)),
        ("DimShuffle", square[:2, :2].T, lambda x: x.swapaxes(-1, -2)),
        ("AdvancedSubtensor", wide[:, labels], lambda x, *keys: x[:, keys[-1][:, 0]]),
    ],
)
def test_select_rule_rejects_rule_that_is_right_only_at_examples(operation_name, output, wrong_rule, monkeypatch):
    monkeypatch.setitem(batch_rules.RULE_FACTORIES, operation_name, [lambda _context: wrong_rule])
    program, points = build_program(output), draw_points(4)
    assert program.unbatched_operations == [operation_name]
    np.testing.assert_allclose(program(*points)[0], compile_reference(output)(points))


@pytest.mark.parametrize("name", DYNAMIC_GRAPHS)
def test_program_evaluates_value_dependent_shapes(name):
    program, evaluate_reference = build_program(DYNAMIC_GRAPHS[name]), compile_reference(DYNAMIC_GRAPHS[name])
    for point_count in (2, 40, 30):  # single points, new groups, and cached groups
        points = draw_points(point_count, seed=point_count)
        np.testing.assert_allclose(program(*points)[0], evaluate_reference(points), rtol=1e-10, atol=1e-12)


def test_program_batches_points_with_equal_shapes(monkeypatch):
    program, points = build_program(DYNAMIC_GRAPHS["slice"]), draw_points(60)
    monkeypatch.setattr(batched, "evaluate_point", lambda *_: pytest.fail("the per-point fallback ran"))
    np.testing.assert_allclose(program(*points)[0], compile_reference(DYNAMIC_GRAPHS["slice"])(points))


def test_program_batches_after_operation_without_rule():
    output = pt.exp(pt.linalg.solve(DEFINITE, vector)) + pt.linalg.det(square)
    program, points = build_program(output), draw_points(4)
    assert len(program.unbatched_operations) == 2
    np.testing.assert_allclose(program(*points)[0], compile_reference(output)(points))


def test_program_sums_or_rejects_output_of_varying_shape():
    points = draw_points(20)
    (total,) = build_program(vector[vector > 0], sum_dynamic_outputs=True)(*points)
    np.testing.assert_allclose(total, np.maximum(points[0], 0).sum(axis=0))
    with pytest.raises(ValueError, match="shape of a variable depends on the parameters"):
        build_program(vector[vector > 0])(*points)


@pytest.mark.parametrize(
    "output",
    [
        square[index],
        pt.switch(vector[index] > 0, 1, 2),  # a comparison would discard a NaN
        labels[:3][index],
        pt.inc_subtensor(vector[index], 1),
        Assert()(labels, abs(index) < 3),
        vector[: index + 1].sum() + vector[index],
        pt.ones((2 - index,)).sum() + pt.ones((index + 3,)).sum(),
    ],
)
def test_program_returns_nan_only_where_operation_raises(output):
    points = draw_points(24)
    is_invalid = np.arange(24) % 3 == 1
    points[4][is_invalid] = [3, -4] * 4
    actual, unaffected = build_program(output, 2 * vector)(*points)
    assert np.isnan(actual[..., is_invalid]).all()
    expected = compile_reference(output)([value[..., ~is_invalid] for value in points])
    np.testing.assert_allclose(actual[..., ~is_invalid], expected)
    np.testing.assert_allclose(unaffected, 2 * points[0])


def test_program_ignores_failure_in_unselected_ifelse_branch():
    points = draw_points(4)
    points[4] = np.array([0, 7, 2, -9])
    (actual,) = build_program(pytensor.ifelse(index < 3, vector[index], np.float64(5)))(*points)
    np.testing.assert_array_equal(actual, [points[0][0, 0], 5, points[0][2, 2], np.nan])


def build_mixture_model():
    with pm.Model() as model:
        means = pm.Normal("means", shape=(3, 2))
        pm.Normal("y", means[pm.Categorical("z", [0.2, 0.3, 0.5], shape=4)], observed=MATRIX[:, :2])
    return model


def build_change_point_model():
    data = pt.as_tensor(np.array([0.3, -0.2, 1.4, 2.2, 1.7]))
    with pm.Model() as model:
        change_point, means = pm.DiscreteUniform("change_point", 0, 4), pm.Normal("means", shape=2)
        pm.Potential("before", pm.logp(pm.Normal.dist(means[0]), data[:change_point]))
        pm.Potential("after", pm.logp(pm.Normal.dist(means[1]), data[change_point:]).sum())
        pm.Potential("penalty", -means[means > 0])
    return model


@pytest.mark.parametrize("build_model", [build_mixture_model, build_change_point_model])
def test_batched_model_evaluate_matches_pymc(build_model):
    model, rng = build_model(), np.random.default_rng(2)
    points = [
        {
            name: rng.integers(0, 3, value.shape) if value.dtype.kind == "i" else rng.normal(size=value.shape)
            for name, value in model.initial_point().items()
        }
        for _ in range(20)
    ]
    rows = np.array([np.concatenate([point[rv.name].ravel() for rv in model.free_RVs]) for point in points])
    actual = call_model_method(MethodRequest(model, build_model.__name__, "evaluate", (rows,)))
    np.testing.assert_allclose(actual, list(map(model.compile_logp(mode=Mode("py", None)), points)))
