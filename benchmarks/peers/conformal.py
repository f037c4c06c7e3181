"""conformal.py TRAIN.csv TEST.csv TARGET LEVEL: print each test row's lower and upper bound.

MAPIE's conformalised quantile regression on scikit-learn's gradient boosting, with its defaults.
Three quarters of the training rows fit, and the last quarter calibrates.
"""

import logging
import sys

import numpy as np
import pandas as pd
from mapie.regression import ConformalizedQuantileRegressor
from raw import features
from sklearn.ensemble import HistGradientBoostingRegressor

logging.disable(logging.WARNING)
train, test, target, level = *map(pd.read_csv, sys.argv[1:3]), sys.argv[3], float(sys.argv[4])
x, categories = features(pd.concat([train, test]).drop(columns=target))
y, fitted = train[target].to_numpy(float), len(train) * 3 // 4
boosting = HistGradientBoostingRegressor(
    loss="quantile", categorical_features=categories or None, random_state=0
)
peer = ConformalizedQuantileRegressor(boosting, confidence_level=level)
peer.fit(x[:fitted], y[:fitted]).conformalize(x[fitted : len(y)], y[fitted:])
np.savetxt(sys.stdout, np.sort(peer.predict_interval(x[len(y) :])[1][:, :, 0], axis=1))
