"""The same jobs through the command line, Python and pytest, each as a whole process. It takes about two minutes."""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import build_command, measure_command, print_row

import exactcheck as ec

MODELS = """
import numpy as np
import pymc as pm


def counts(groups, rows):
    rng = np.random.default_rng(5)
    group = rng.integers(groups, size=rows)
    observed = rng.poisson(np.exp(rng.normal(1, 0.5, groups))[group])
    with pm.Model() as model:
        pm.Poisson("y", pm.math.exp(pm.Normal("level", 1, 0.7, shape=groups))[group], observed=observed)
    return model


def small():
    return counts(3, 40)


def large():
    return counts(100, 5000)
"""


def time_job(directory, job, arguments, call):
    """`call` may use the names `ec`, `user_models`, `assert_exact` and `assert_passes`."""
    imports = "import exactcheck as ec" + ("\nimport user_models" if "user_models." in call else "")
    checks = "assert_exact, assert_passes = "
    Path(directory, "script.py").write_text(f"{imports}\n{checks}ec.assert_exact, ec.run\n{call}\n")
    fixture = f"{checks}exactcheck.assert_exact, exactcheck.assert_passes"
    Path(directory, "test_it.py").write_text(f"{imports}\ndef test_it(exactcheck):\n    {fixture}\n    {call}\n")
    pytest = [sys.executable, "-m", "pytest", "-q", f"{directory}/test_it.py"]
    commands = build_command(arguments), [sys.executable, f"{directory}/script.py"], pytest
    measure_command(commands[0])  # fills the compile cache
    print_row(job, *(f"{measure_command(command).seconds:.2g}" for command in commands))


def save_draws(path, posterior, draws, seed):
    np.savez(path, **posterior.draw((4, draws), seed=seed))
    return str(path)


def main(directory):
    Path(directory, "user_models.py").write_text(MODELS)
    sys.path.insert(0, directory)
    import user_models

    for size, draws in (("4 x 1000", 1000), ("4 x 100,000", 100_000)):
        posterior = ec.example("schools", "hierarchical-centred").posterior
        first_path, second_path = (save_draws(f"{directory}/{seed}.npz", posterior, draws, seed) for seed in (1, 2))
        arguments, case = (
            "--model hierarchical-centred --example schools",
            "ec.example('schools', 'hierarchical-centred')",
        )
        time_job(
            directory,
            f"check eight schools, {size}",
            f"check {first_path} {arguments}",
            f"assert_exact({first_path!r}, {case})",
        )
        call = f"assert ec.compare({first_path!r}, {second_path!r}).verdict == 'pass'"
        time_job(directory, f"compare two sets of them, {size}", f"compare {first_path} {second_path}", call)
    for name, size in (("small", "3 parameters, 40 rows"), ("large", "100 parameters, 5,000 rows")):
        draws = save_draws(f"{directory}/{name}.npz", ec.exact(getattr(user_models, name)()), 2000, 1)
        arguments = f"check {draws} --pymc-model {directory}/user_models.py:{name}"
        time_job(
            directory, f"check your own model, {size}", arguments, f"assert_exact({draws!r}, user_models.{name}())"
        )
    arguments, call = "--model logistic --example bioassay", "assert_passes(ec.example('bioassay'), 'nutpie', seed=1)"
    time_job(directory, "run a logistic regression", f"run {arguments} --sampler nutpie --seed 1", call)
    arguments, call = "--suite features --only compositions", "assert_passes('features', only=['compositions'], seed=1)"
    time_job(directory, "run one area of the features", f"run {arguments} --seed 1", call)


if __name__ == "__main__":
    print_row("job", "command line", "Python", "pytest")
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(temporary_directory)
