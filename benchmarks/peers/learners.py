"""learners.py TRAIN.csv TEST.csv TARGET: print each peer's test RMSE and its seconds to fit.

All have their defaults, and are timed on a table that is already in memory.
"""

import sys
import time
import warnings

import numpy as np
import pandas as pd
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from raw import features
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

warnings.simplefilter("ignore")
train, test, target = *map(pd.read_csv, sys.argv[1:3]), sys.argv[3]
whole, y = pd.concat([train, test]).drop(columns=target), train[target].to_numpy(float)
pooled, categories = features(whole)
every_level = pd.DataFrame(features(whole, most_levels=len(whole))[0])
every_level[categories] = every_level[categories].fillna(-1).astype(int)
as_categories = every_level.astype(dict.fromkeys(categories, "category"))

numbers = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
levels = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
prepared = ColumnTransformer([("levels", levels, categories)], remainder=numbers)
PEERS = [
    (
        HistGradientBoostingRegressor(categorical_features=categories or None, random_state=0),
        pooled,
    ),
    (CatBoostRegressor(cat_features=categories, verbose=0, allow_writing_files=False), every_level),
    (LGBMRegressor(verbose=-1), as_categories),
    (make_pipeline(prepared, RidgeCV(np.logspace(-4, 4, 17))), pooled),
]
for peer, x in PEERS:
    started = time.perf_counter()
    peer.fit(x[: len(y)], y)
    seconds = time.perf_counter() - started
    print(np.sqrt(np.mean((peer.predict(x[len(y) :]) - test[target]) ** 2)), seconds)
