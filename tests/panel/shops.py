"""A seeded table of shops, for models with a member for each."""

import numpy as np
import pandas as pd

FEATURES = ["a", "b", "c", "d"]
USUAL = {"target": "y", "features": FEATURES}
UNBALANCED = (30, 31, 33, 38, 75, 14)


def shops(seed=0, sizes=(40,) * 6, *, gaps=False):
    """Each shop has its own line and its own noise, which depend only on its number."""
    rng, shop = np.random.default_rng(seed), np.repeat(np.arange(len(sizes)), sizes)
    own = np.random.default_rng(7).normal(size=(len(sizes), 6))[shop]
    x = rng.normal(size=(len(shop), 4)) + 0.6 * rng.normal(size=(len(shop), 1))
    y = 40 + 3 * own[:, 4] + (x * own[:, :4]) @ [2, 1, 0.3, 0]
    y += np.exp(own[:, 5] / 2) * rng.normal(size=len(shop))
    frame = pd.DataFrame(x * [1, 10, 0.1, 3] + [0, 100, 1, -2], columns=FEATURES)
    frame = frame.assign(shop=[f"s{code}" for code in shop], y=y, w=rng.uniform(0.3, 3, len(y)))
    frame["day"], frame["till"] = rng.integers(0, 25, len(y)), rng.integers(0, 7, len(y))
    for column in "aby" if gaps else ():
        frame.loc[(rng.random(len(y)) < 0.1) & (shop > 0), column] = np.nan
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


def members(api, model):
    return {member["key"]: member for member in api.read(model, "members")["members"]}
