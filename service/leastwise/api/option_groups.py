"""The groups in which `--help` and /docs list a route's options."""

COMMON, OF_METHODS, OTHER = "Common options", "Settings of the methods", "Other options"

_GROUPS = {
    COMMON: "target method formula exclude time alias interval explain keep format",
    "Columns and terms": "features categorical numeric dates date_parts missing degree "
    "interactions intercept baseline max_levels letter_case",
    "The target": "transform limits family power quantile exposure increasing decreasing weights",
    "Groups of rows, and standard errors": "by absorb cluster covariance lags",
    "Testing on held-out rows": "folds split groups copies rule seed tuned_from candidates",
    OF_METHODS: "",
    "Reading the file": "header skip skip_rows delimiter decimal encoding sheet date_format "
    "na not_na source",
    OTHER: "",
}
_GROUP_OF = {name: group for group, names in _GROUPS.items() for name in names.split()}
_PLACES = {name: place for place, name in enumerate([*_GROUPS, *_GROUP_OF])}


def group_of(name: str, *, is_of_some_methods: bool) -> str:
    return _GROUP_OF.get(name, OF_METHODS if is_of_some_methods else OTHER)


def place_of(name: str, group: str) -> tuple[int, int]:
    """Give a key that sorts options by their groups, and as each group lists them."""
    return _PLACES[group], _PLACES.get(name, len(_PLACES))
