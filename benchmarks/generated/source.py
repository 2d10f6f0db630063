"""The PyMC back end: it renders a model as source code, and builds the model by running that code."""

from collections.abc import Iterator
from typing import Any

from .grammar import FAMILIES, OPERATORS, Block, Call, Expression, Model, NormalBlock, RandomVariable, find_variables

HEADER = "import numpy as np\nimport pymc as pm\nimport pytensor.tensor as pt\n\nwith pm.Model() as model:\n"


def render_expression(expression: Expression) -> str:
    if isinstance(expression, Call):
        return OPERATORS[expression.operator][1].format(*map(render_expression, expression.operands))
    return str(expression).replace("inf", "np.inf")


def render_variable(variable: RandomVariable) -> str:
    keywords = FAMILIES[variable.family].template.format(*map(render_expression, variable.arguments))
    arguments = [f'"{variable.name}"', keywords]
    if variable.size:
        arguments.append(f"shape={variable.size}")
    if variable.observed is not None:
        arguments.append(f"observed={variable.observed.tolist()}")
    return f"{variable.name} = pm.{variable.family}({', '.join(filter(None, arguments))})"


def render_block(block: Block) -> Iterator[str]:
    pending = {variable.name: variable for variable in block.variables + block.observations}
    while pending:  # In topological order.
        name = next(name for name in pending if not find_variables(*pending[name].arguments) & pending.keys())
        yield render_variable(pending.pop(name))
    for constructor, expressions in ("Potential", block.potentials), ("Deterministic", block.deterministics):
        for name, expression in expressions.items():
            yield f'pm.{constructor}("{name}", {render_expression(expression)})'


def render_normal_block(block: NormalBlock) -> Iterator[str]:
    name = block.name
    yield f'{name} = pm.Normal("{name}", mu=0, sigma={block.prior_sd}, shape={len(block.contrast)})'
    yield f"design = np.array({block.design.tolist()})"
    yield f'pm.Normal("{name}_data", pt.dot(design, {name}), {block.noise_sd}, observed={block.observed.tolist()})'
    yield f'pm.Deterministic("{name}_contrast", pt.dot(np.array({block.contrast.tolist()}), {name}))'


def render_model(model: Model) -> str:
    lines = []
    for block in model.blocks:
        lines += render_block(block) if isinstance(block, Block) else render_normal_block(block)
    return HEADER + "".join(f"    {line}\n" for line in lines)


def build_pymc_model(model: Model) -> Any:
    namespace: dict[str, Any] = {}
    exec(render_model(model), namespace)
    return namespace["model"]
