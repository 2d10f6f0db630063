"""The sampler's part of a deep run: compile once, then draw the same number of batches without judging them."""

import sys

import nutpie

import exactcheck as ec
from exactcheck.models import conjugate

case = ec.example("rainfall")
compiled = nutpie.compile_pymc_model(conjugate.model(**case.get_model_inputs(), **case.arguments))
for _ in range(int(sys.argv[1])):
    nutpie.sample(compiled, chains=4, draws=32_000, progress_bar=False, return_raw_trace=True)
