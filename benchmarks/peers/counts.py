"""counts.py TRAIN.csv TEST.csv TARGET POWER [EXPOSURE]: print a GLM's predictions, then LightGBM's.

Both have a log link and the Tweedie deviance of that power, which at 1 is Poisson's. The GLM has
no penalty but what keeps it finite, and LightGBM has its defaults.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from lightgbm import LGBMRegressor
from sklearn.linear_model import TweedieRegressor
from sklearn.preprocessing import scale

warnings.simplefilter("ignore")
train, test = map(pd.read_csv, sys.argv[1:3])
target, power, exposure = sys.argv[3], float(sys.argv[4]), sys.argv[5:]
whole, count = pd.concat([train, test], ignore_index=True), len(train)
sizes = whole[exposure].prod(axis=1).to_numpy(float)
x = whole.drop(columns=[target, *exposure])
x = x.astype(dict.fromkeys(x.select_dtypes(exclude=["number", "bool"]), "category"))
dummies = pd.get_dummies(x, drop_first=True, dtype=float)
objective = {"objective": "tweedie", "tweedie_variance_power": power}
PEERS = [
    (
        TweedieRegressor(power=power, link="log", alpha=1e-6, solver="newton-cholesky"),
        scale(dummies.fillna(dummies[:count].mean())),
    ),
    (LGBMRegressor(**objective if power > 1 else {"objective": "poisson"}, verbose=-1), x),
]
for peer, columns in PEERS:
    # A model of the rate, weighted so, is the model of the total with an offset.
    rates, weights = train[target] / sizes[:count], sizes[:count] ** (2 - power)
    peer.fit(columns[:count], rates, sample_weight=weights / np.mean(weights))
    print(*peer.predict(columns[count:]) * sizes[count:])
