"""Draw a random model from a seed: one to four independent blocks, with data simulated from the model."""

import numpy as np

from .expressions import ExpressionSampler
from .grammar import FAMILIES, Block, Model, NormalBlock, RandomVariable, find_variables, make_call
from .quadrature import TRANSFORMS

IMPROPER_FRACTION = 0.03
MAX_PARAMETER_COUNT = 12
HEAVY_FAMILIES = ("StudentT", "Cauchy", "HalfCauchy", "InverseGamma", "Pareto", "LogNormal")
REAL_FAMILIES = ("Normal",) * 6 + ("Laplace", "Logistic", "StudentT", "StudentT", "Cauchy") + ("NormalMixture",) * 3
POSITIVE_FAMILIES = ("HalfNormal", "Exponential", "Gamma", "LogNormal", "HalfCauchy", "InverseGamma", "Pareto")
BOUNDED_FAMILIES = ("Uniform", "Uniform", "Uniform", "TruncatedNormal", "Beta")
TAIL_INDICES = (1.5, 2.0, 3.0, 4.0, 7.0)  # Multiples of 0.5, which the test for an infinite moment requires.


class BlockSampler(ExpressionSampler):
    def draw_shape(self, family: str) -> tuple:
        if family == "NormalMixture":
            count = self.choose_item([2, 2, 3])
            kind = self.choose_item(["overlapping", "separated", "narrow"])
            self.features.add(f"mixture:{kind}")
            spread = 12 if kind == "separated" else 2.5
            sds = [self.draw_constant(0.4, 1.2) for _ in range(count)]
            if kind == "narrow":
                sds[-1] = self.choose_item([0.01, 0.03, 0.1])
            return self.draw_weights(count), [self.draw_constant(-spread, spread) for _ in range(count)], sds
        if family in ("StudentT", "InverseGamma", "Pareto"):
            return (self.choose_item(TAIL_INDICES),)
        if family == "LogNormal":
            return (self.draw_constant(0.3, 1),)
        return tuple(self.choose_item([0.5, 1.0, 2.0, 5.0]) for _ in range({"Gamma": 1, "Beta": 2}.get(family, 0)))

    def draw_weights(self, count: int) -> list[float]:
        percentages = 2 + self.rng.multinomial(100 - 2 * count, self.rng.dirichlet(np.full(count, 1.5)))
        return (percentages / 100).tolist()

    def simulate_variable(self, variable: RandomVariable, size: int | tuple | None) -> np.ndarray:
        """Draw from a discretization of the distribution without its far tails, which is enough to simulate data."""
        if variable.support == "integer":
            states = np.arange(variable.state_count or (2 if variable.family == "Bernoulli" else 200))
            log_masses = np.array([variable.logpdf(state, self.values) for state in states])
            noise = self.rng.gumbel(size=(*np.empty(size or ()).shape, len(states)))
            return np.argmax(np.moveaxis(log_masses, 0, -1) + noise, axis=-1)
        location, scale, *shape = variable.evaluate_arguments(self.values)
        transform, _, log_jacobian = TRANSFORMS[variable.support]
        limit = 3.3 if variable.family == "NormalMixture" else 2
        z = transform(np.linspace(-limit, limit, 2001))
        masses = np.exp(FAMILIES[variable.family].logpdf(z, *shape) + log_jacobian(z))
        return location + scale * self.rng.choice(z, size=size, p=masses / masses.sum())

    def register_variable(self, variable: RandomVariable) -> RandomVariable:
        self.values[variable.name] = self.simulate_variable(variable, variable.size)
        if variable.family in HEAVY_FAMILIES or find_variables(*variable.arguments) & self.heavy_names:
            self.heavy_names.add(variable.name)
            self.features.add("heavy-tail")
        if variable.support in ("positive", "unit") and (variable.arguments[0] == 0 or variable.family == "Pareto"):
            self.positive_names.add(variable.name)
        return variable

    def draw_continuous(self, name: str, parents: list[RandomVariable], size: int | None = None) -> RandomVariable:
        family = self.choose_item(REAL_FAMILIES + POSITIVE_FAMILIES + BOUNDED_FAMILIES)
        location, scale = 0.0, self.draw_constant(0.5, 2.5)
        if parents and family != "NormalMixture" and self.draw_boolean(0.4):
            scale = self.draw_scale(parents)
        if family not in POSITIVE_FAMILIES and not (family == "Uniform" and self.draw_boolean(0.4)):
            is_dependent = parents and self.draw_boolean(0.55)
            location = self.draw_unary(self.choose_item(parents), []) if is_dependent else self.draw_constant(-2, 2)
        if family == "Beta":
            location, scale = 0.0, 1.0
        if family == "Pareto":
            location = scale
        if family in ("Uniform", "TruncatedNormal", "Pareto") and find_variables(
            location, scale if family == "Uniform" else 0.0
        ):
            self.features.add("dependent-support")
        return self.register_variable(
            RandomVariable(name, family, (location, scale, *self.draw_shape(family)), size=size)
        )

    def draw_discrete(self, name: str, max_count: int) -> RandomVariable:
        self.features.add("discrete")
        family = self.choose_item(["Bernoulli", "Binomial", "Categorical", "DiscreteUniform"])
        count = 2 if family == "Bernoulli" else int(self.rng.integers(2, max_count + 1))
        upper, logit = count - 1, self.draw_constant(-2, 2)
        if self.block.discrete and self.draw_boolean(0.7):
            self.features.add("dependent-discrete-support")
            family = self.choose_item(["Binomial", "DiscreteUniform"])
            upper, count = self.block.discrete[0].name, self.block.discrete[0].state_count
        if self.block.root and family in ("Bernoulli", "Binomial"):
            logit = make_call("multiply", 2.0, make_call("tanh", self.draw_unary(self.block.root, [])))
        arguments = {
            "Bernoulli": (logit,),
            "Binomial": (upper, make_call("sigmoid", logit) if self.block.root else self.draw_constant(0.2, 0.8)),
            "Categorical": (self.draw_weights(count),),
            "DiscreteUniform": (upper,),
        }[family]
        return self.register_variable(RandomVariable(name, family, arguments, state_count=count))

    def select_pool(self, variable: RandomVariable) -> list[RandomVariable]:
        """List the variables that may share a factor with `variable`; at most one of them has a heavy tail."""
        heavy_name = variable.name if variable.name in self.heavy_names else min(self.heavy_names, default=None)
        return [other for other in self.block.variables if other.name not in self.heavy_names - {heavy_name}]

    def draw_observation(self, name: str, variable: RandomVariable) -> RandomVariable:
        pool = self.select_pool(variable)
        families = ["Normal"] * 5 + ["StudentT", "Cauchy", "Logistic", "NormalMixture", "Exponential"]
        families += ["Bernoulli", "Binomial", "Poisson"] + ["Uniform"] * 2 * (variable.name in self.positive_names)
        family = self.choose_item(families)
        self.features.add(f"likelihood:{family}")
        predictor = self.draw_expression(variable, pool)
        rate = make_call("add", 0.1, make_call("softplus", predictor))
        row_count = int(self.rng.integers(1, 5))
        if family == "Uniform":
            arguments = 0.0, variable.name
        elif family == "Bernoulli":
            arguments = (predictor,)
        elif family == "Binomial":
            is_unknown = self.block.discrete and self.draw_boolean(0.5)
            trial_count = make_call("add", 3, self.block.discrete[0].name) if is_unknown else 8
            arguments = trial_count, make_call("sigmoid", make_call("multiply", 3.0, make_call("tanh", predictor)))
        elif family == "Poisson":
            arguments = (rate,)
        elif family == "Exponential":
            arguments = 0.0, rate
        else:
            scale = self.draw_constant(0.4, 2)
            if family != "NormalMixture" and self.draw_boolean(0.25):
                scale, row_count = self.draw_scale(pool), 4  # Several distinct data keep the likelihood bounded.
            shape = self.draw_shape(family) if family != "NormalMixture" else (self.draw_weights(2), [0, 4], [1, 0.5])
            arguments = predictor, scale, *shape
        observation = RandomVariable(name, family, arguments)
        size = self.block.leaf.size if self.block.depends_on_leaf(*arguments) else None
        observed = self.simulate_variable(observation, (row_count, size) if size else row_count)
        observation.observed = observed if observation.support == "integer" else np.round(observed, 4)
        return observation

    def draw_block(self, suffix: int, continuous_count: int, leaf_size: int | None = None) -> Block:
        block = self.block
        discrete_count = self.choose_item([[1, 2, 2], [0, 0, 1, 1, 2], [0, 0, 0, 0, 1]][continuous_count])
        is_root_first = continuous_count and self.draw_boolean(0.3)
        if is_root_first:
            block.root = self.draw_continuous(f"x{suffix}", [])
        for prefix in "km"[: 0 if leaf_size else discrete_count]:
            block.discrete.append(self.draw_discrete(f"{prefix}{suffix}", 3 if continuous_count == 2 else 5))
        if continuous_count and not is_root_first:
            block.root = self.draw_continuous(f"x{suffix}", block.discrete)
        if continuous_count == 2:
            block.leaf = self.draw_continuous(f"w{suffix}", block.variables, leaf_size)
        for index, variable in enumerate(reversed(block.variables)):
            if self.draw_boolean(0.3 if index else 0.85):
                block.observations.append(self.draw_observation(f"y{suffix}_{index}", variable))
        if self.draw_boolean(0.35):
            variable = self.choose_item(block.variables)
            block.potentials[f"p{suffix}"] = self.draw_potential(variable, self.select_pool(variable))
        for index in range(self.choose_item([0, 1, 1, 2])):
            block.deterministics[f"d{suffix}_{index}"] = self.draw_deterministic()
        return block

    def draw_normal_block(self, size: int) -> NormalBlock:
        self.features.add("conjugate")
        prior_sd, noise_sd = self.draw_constant(0.5, 5), self.draw_constant(0.2, 2)
        row_count = int(self.rng.integers(1, 2 * size))
        design = np.round(self.rng.normal(size=(row_count, size)) + self.rng.normal(size=(row_count, 1)), 2)
        observed = self.rng.normal(design @ self.rng.normal(0, prior_sd, size), noise_sd)
        contrast = np.array([self.draw_coefficient() for _ in range(size)])
        return NormalBlock("beta", prior_sd, design, noise_sd, np.round(observed, 2), contrast)

    def draw_improper_block(self) -> Block:
        """Draw a block whose density has an infinite integral, for the reason beside each kind."""
        flat, data = RandomVariable("u", "Flat", (0.0, 1.0)), np.array([self.draw_constant(0.5, 3)])
        kind = self.choose_item(["unused", "plateau", "ridge", "separation", "scale", "pole"])
        self.features.add(f"improper:{kind}")
        if kind == "unused":  # The density is constant.
            return Block(root=flat)
        if kind == "plateau":  # The likelihood is constant for u < 0.
            return Block(
                root=flat, observations=[RandomVariable("z", "Normal", (make_call("hinge", "u", 0.0), 1.0), data)]
            )
        if kind == "ridge":  # The likelihood is constant along u + v = c.
            observation = RandomVariable("z", "Normal", (make_call("add", "u", "v"), 1.0), data)
            return Block(root=flat, leaf=RandomVariable("v", "Flat", (0.0, 1.0)), observations=[observation])
        if kind == "separation":  # The likelihood tends to 1 as u grows.
            return Block(root=flat, observations=[RandomVariable("z", "Bernoulli", ("u",), np.ones(3, dtype=int))])
        if kind == "scale":  # The density decays as 1 / u.
            observation = RandomVariable("z", "Normal", (0.0, "u"), data)
            return Block(root=RandomVariable("u", "HalfFlat", (0.0, 1.0)), observations=[observation])
        potential = make_call("multiply", -self.choose_item([1.0, 1.5]), make_call("log", "u"))  # At least 1 / u at 0.
        return Block(root=RandomVariable("u", "HalfNormal", (0.0, 1.0)), potentials={"pole": potential})


def generate_model(seed: int) -> Model:
    rng = np.random.default_rng(seed)
    features: set[str] = set()
    is_proper = bool(rng.random() >= IMPROPER_FRACTION)
    layout = rng.choice(["single", "independent", "hierarchical", "conjugate"], p=[0.68, 0.12, 0.1, 0.1])
    with np.errstate(all="ignore"):  # A log density of -inf is expected outside the support.
        if layout == "hierarchical":
            features.add("hierarchical")
            blocks = [BlockSampler(rng, features).draw_block(0, 2, int(rng.integers(2, 7)))]
        else:
            blocks = [BlockSampler(rng, features).draw_block(0, rng.choice(3, p=[0.05, 0.4, 0.55]))]
        if layout == "independent":  # Each block has at most 3 parameters.
            features.add("independent")
            blocks += [BlockSampler(rng, features).draw_block(suffix, 1) for suffix in range(1, rng.integers(3, 5))]
        if layout == "conjugate":
            size = int(rng.integers(2, MAX_PARAMETER_COUNT - len(blocks[0].variables) + 1))
            blocks.append(BlockSampler(rng, features).draw_normal_block(size))
        if not is_proper:
            blocks.append(BlockSampler(rng, features).draw_improper_block())
    return Model(blocks, tuple(sorted(features)), is_proper)
