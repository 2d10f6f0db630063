"""An unseeded Bambi regression, with predictions."""

import bambi as bmb
import numpy as np
import pandas as pd

rng = np.random.default_rng()
data = pd.DataFrame({"x": rng.normal(size=40), "group": rng.choice(["a", "b"], 40)})
data["y"] = 1 + data["x"] + rng.normal(size=40)
model = bmb.Model("y ~ x + group", data)
idata = model.fit(chains=2)
model.predict(idata, kind="response")
