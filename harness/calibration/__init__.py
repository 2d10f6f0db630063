"""One setup on many simulated data sets, each judged against its own exact posterior."""
