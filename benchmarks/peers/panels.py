"""As engines.py, for tables whose last features are the codes of levels.

scikit-learn is timed on a hundredth of the groups, and its time is scaled up.
"""

import sys
import time

import numpy as np
import polars as pl

peer, path, width = sys.argv[1], sys.argv[2], int(sys.argv[3])
table = np.fromfile(path).reshape(width + 1, -1)
names = [f"x{j}" for j in range(width)]
keys = names[-2:] if peer.startswith("pyfixest") else names[-1:]
features = names[: -len(keys)]
frame = pl.DataFrame(dict(zip([*names, "y"], table, strict=True)))
frame = frame.with_columns(pl.col(keys).cast(pl.Int64))
SHOWN_GROUPS, scale = 40, 1.0

if peer.startswith("pyfixest"):
    import pyfixest

    rows = frame.to_pandas()

    def run():
        terms, stage = features, []
        if "instrumented" in peer:
            terms, stage = features[1:-1], [f"{features[0]} ~ {features[-1]}"]
        effects = [" + ".join(keys)] * (not stage or "absorbed" in peer)
        formula = " | ".join([f"y ~ {' + '.join(terms)}", *effects, *stage])
        fit = pyfixest.feols(formula, rows, vcov={"CRV1": keys[0]}, lean=True)
        return fit.tstat()[terms + features[: len(stage)]]

elif peer == "polars-ds":
    import polars_ds

    def run():
        fit = polars_ds.lin_reg(*features, target="y", add_bias=True).alias("line")
        lines = frame.group_by(keys).agg(fit).sort(keys)["line"].head(SHOWN_GROUPS)
        return np.reshape(lines.to_list(), (SHOWN_GROUPS, -1))[:, :-1].ravel()

else:
    from sklearn import linear_model

    every = frame.partition_by(keys)
    some = [(own[features].to_numpy(), own["y"].to_numpy()) for own in every[: len(every) // 100]]
    scale = len(every) / len(some)
    options = {"alphas": np.geomspace(1e-4, 1e5, 60)} if peer == "RidgeCV" else {"cv": 10}

    def run():
        lines = [getattr(linear_model, peer)(**options).fit(x, y).coef_ for x, y in some]
        return np.ravel(lines[:SHOWN_GROUPS])


times: list[float] = []
while len(times) < 2 or (len(times) < 7 and sum(times) < 8):
    started = time.perf_counter()
    answer = run()
    times.append(time.perf_counter() - started)
print(scale * min(times), *answer)
