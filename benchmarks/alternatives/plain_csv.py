"""What a user would write for a large CSV: summarise its draws with ArviZ, or one column with pandas."""

import sys

import pandas as pd

path, *column = sys.argv[1:]
table = pd.read_csv(path, usecols=column or None)
if column:
    print(table.agg(["count", "mean", "var"]))
else:
    import arviz as az

    chains = table.pop("chain").nunique()
    print(az.summary(az.convert_to_dataset({name: table[name].to_numpy().reshape(chains, -1) for name in table})))
