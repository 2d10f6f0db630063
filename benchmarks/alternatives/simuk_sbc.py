"""Simulation-based calibration of the conjugate rainfall model, with simuk."""

import sys

import simuk

import exactcheck as ec
from exactcheck.models import conjugate

case = ec.example("rainfall")
model = conjugate.model(**case.get_model_inputs(), **case.arguments)
settings = {"nuts_sampler": sys.argv[1], "chains": 4, "draws": 1000}
calibration = simuk.SBC(model, num_simulations=int(sys.argv[2]), sample_kwargs=settings, progress_bar=False)
calibration.run_simulations()
assert len(calibration.posteriors) == int(sys.argv[2])  # simuk stops silently on an error
