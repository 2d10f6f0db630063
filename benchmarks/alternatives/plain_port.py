"""Sample one program with its library's defaults, in four chains of 1,000 draws. Arguments: LIBRARY ADDRESS DATA."""

import inspect
import json
import runpy
import sys
from pathlib import Path

import numpy as np

library, address, data_file = sys.argv[1:]
if library == "stan":
    import cmdstanpy

    from exactcheck.harness.execution.code import serialize_code
    from exactcheck.harness.worker.foreign.cmdstan import StanProgram
    from exactcheck.harness.worker.protocol import ModelSource

    # The cached executable, so that compiling is not counted.
    program = StanProgram.parse(serialize_code(ModelSource("stan", address)))
    cmdstanpy.set_cmdstan_path(str(program.toolchain.home))
    cmdstanpy.CmdStanModel(exe_file=program.build_cmdstan_executable()).sample(data_file, show_progress=False).draws()
    sys.exit()

file, _, name = address.rpartition(":")
function = runpy.run_path(file)[name]
data = {
    key: np.array(value) if isinstance(value, list) else value
    for key, value in json.loads(Path(data_file).read_text()).items()
    if key in inspect.signature(function).parameters
}
if library == "pymc":
    import pymc as pm

    pm.sample(chains=4, model=function(**data), progressbar=False)
else:
    import jax
    import numpyro

    numpyro.enable_x64()
    mcmc = numpyro.infer.MCMC(
        numpyro.infer.NUTS(function), num_warmup=1000, num_samples=1000, num_chains=4, progress_bar=False
    )
    mcmc.run(jax.random.PRNGKey(0), **data)
    jax.block_until_ready(mcmc.get_samples())
