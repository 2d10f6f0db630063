"""Random expressions over the variables of a block.

The productions keep the quadrature reliable: a kink is at a constant or where the leaf equals the root, and a variable
with a heavy tail is never in a product or a sine, whose ridges and oscillations no grid resolves in a far tail.
"""

from typing import Any

import numpy as np

from .grammar import Block, Expression, RandomVariable, make_call


class ExpressionSampler:
    def __init__(self, rng: np.random.Generator, features: set[str]) -> None:
        self.rng = rng
        self.features = features
        self.block = Block()
        self.values: dict[str, Any] = {}  # A simulated value of each variable, from which the data are drawn.
        self.heavy_names: set[str] = set()
        self.positive_names: set[str] = set()

    def choose_item(self, items: Any) -> Any:
        return items[self.rng.integers(len(items))]

    def draw_boolean(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def draw_constant(self, lower: float, upper: float) -> float:
        return round(float(self.rng.uniform(lower, upper)), 2)

    def draw_coefficient(self) -> float:
        return self.choose_item([-1, 1]) * self.draw_constant(0.4, 1.6)

    def draw_table(self, variable: RandomVariable, lower: float, upper: float) -> Expression:
        self.features.add("index")
        return make_call(
            "index", [self.draw_constant(lower, upper) for _ in range(variable.state_count)], variable.name
        )

    def draw_threshold(self, variable: RandomVariable, pool: list[RandomVariable]) -> Expression:
        if variable is self.block.leaf and any(other is self.block.root for other in pool) and self.draw_boolean(0.3):
            return self.block.root.name
        return round(float(np.mean(self.values[variable.name])) + self.draw_constant(-1.2, 1.2), 2)

    def draw_unary(self, variable: RandomVariable, pool: list[RandomVariable]) -> Expression:
        if variable.support == "integer":
            return self.draw_table(variable, -3, 3) if self.draw_boolean(0.7) else variable.name
        operators = ["identity"] * 5 + ["hinge", "hinge", "distance", "square", "tanh"]
        operator = self.choose_item(operators + ["sin"] * (variable.name not in self.heavy_names))
        if operator == "identity":
            return variable.name
        self.features.add(operator)
        if operator in ("hinge", "distance"):
            return make_call(operator, variable.name, self.draw_threshold(variable, pool))
        return make_call(operator, variable.name)

    def draw_expression(self, variable: RandomVariable, pool: list[RandomVariable], depth: int = 2) -> Expression:
        """Draw an expression that uses `variable`, and may use the others in `pool`."""
        production = self.choose_item(["unary", "affine", "sum", "sum", "product", "switch"]) if depth else "unary"
        other = self.choose_item([other for other in pool if other is not variable] or pool)
        if production == "product" and not {variable.name, other.name} & self.heavy_names:
            self.features.add("product")
            return make_call("multiply", self.draw_unary(variable, pool), self.draw_unary(other, pool))
        if production == "unary" or (production == "sum" and other is variable):
            return self.draw_unary(variable, pool)
        operand = self.draw_expression(variable, pool, depth - 1)
        if production == "switch":
            self.features.add("switch")
            threshold = 0.5 if other.support == "integer" else self.draw_threshold(other, pool)
            branches = operand, self.draw_unary(other, pool) if self.draw_boolean(0.5) else self.draw_constant(-2, 2)
            return make_call(
                "switch", make_call("above", other.name, threshold), *branches[:: self.choose_item([1, -1])]
            )
        addend = self.draw_expression(other, pool, depth - 1) if production == "sum" else self.draw_constant(-2, 2)
        return make_call("add", make_call("multiply", self.draw_coefficient(), operand), addend)

    def draw_scale(self, pool: list[RandomVariable]) -> Expression:
        """Draw a positive expression of one variable in `pool`."""
        variable = self.choose_item(pool)
        if variable.support == "integer":
            return self.draw_table(variable, 0.3, 3)
        if variable.name in self.positive_names:
            return variable.name
        return make_call("add", 0.3, make_call("softplus", variable.name))

    def draw_potential(self, variable: RandomVariable, pool: list[RandomVariable]) -> Expression:
        kind = self.choose_item(["penalty", "step", "constraint", "spike"])
        if variable.support == "integer" or kind == "penalty":
            self.features.add("potential:penalty")
            penalty = make_call("square", self.draw_expression(variable, pool, 1))
            return make_call("multiply", -self.draw_constant(0.05, 0.5), penalty)
        self.features.add(f"potential:{kind}")
        if kind == "spike":
            width = self.choose_item([0.01, 0.03, 0.1, 0.3])
            bump = make_call("bump", variable.name, self.draw_threshold(variable, []), width)
            height = round(self.draw_constant(0.1, 1) / width, 2)
            return make_call("log", make_call("add", 1.0, make_call("multiply", height, bump)))
        if kind == "step":
            condition = make_call("above", variable.name, self.draw_threshold(variable, pool))
            return make_call("switch", condition, self.draw_constant(-3, 3), 0.0)
        threshold = round(float(np.min(self.values[variable.name])) - self.draw_constant(0.1, 1.5), 2)
        return make_call("switch", make_call("above", variable.name, threshold), 0.0, -np.inf)

    def draw_deterministic(self) -> Expression:
        variable, other = (self.choose_item(self.block.variables) for _ in range(2))
        name = variable.name
        kind = self.choose_item(["linear", "odd", "monotone", "non-monotone", "indicator"])
        if variable.support == "integer":
            kind = "indicator" if kind == "indicator" else "linear"
        self.features.add(f"deterministic:{kind}")
        is_light = name not in self.heavy_names
        if kind == "linear":
            addend = self.draw_constant(-2, 2) if other is variable else other.name
            return make_call("add", make_call("multiply", self.draw_coefficient(), name), addend)
        if kind == "indicator":
            is_integer = variable.support == "integer"
            return make_call("above", name, 0.5 if is_integer else self.draw_threshold(variable, self.block.variables))
        if kind == "odd":
            return make_call(self.choose_item(["cube", "tanh"] + ["sin"] * is_light), name)
        if kind == "monotone":
            # The moments of exp(x) are finite, and within the range of float64, under a normal or bounded prior.
            allows_exp = variable is self.block.root and variable.family in ("Normal", "HalfNormal", "Uniform", "Beta")
            operators = ["sigmoid", "softplus"] + ["exp"] * 2 * allows_exp
            return make_call(self.choose_item(operators + ["log", "reciprocal"] * (name in self.positive_names)), name)
        if other is not variable and other.support != "integer" and is_light and other.name not in self.heavy_names:
            return make_call("multiply", name, other.name)
        if self.draw_boolean(0.5):
            return make_call("square", name)
        return make_call("distance", name, self.draw_threshold(variable, []))
