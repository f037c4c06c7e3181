"""The kinds of term. To add one, write its class and list it here."""

from leastwise.features.terms.arithmetic import Arithmetic
from leastwise.features.terms.base import Term
from leastwise.features.terms.category import Category
from leastwise.features.terms.date import Date, Hour, Month, Weekday
from leastwise.features.terms.number import Logarithm, Number, Power, Sqrt

# By the name under which each is stored.
TERMS: dict[str, type[Term]] = {
    term.kind: term
    for term in (Number, Category, Date, Power, Logarithm, Sqrt, Arithmetic, Hour, Weekday, Month)
}
