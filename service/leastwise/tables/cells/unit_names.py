"""Telling the name of a unit, such as m/s or [kg], from other words."""

import re

_SYMBOL = (
    r"[pnuµμmcdhkMGT]?(?:m|s|g|l|L|A|V|W|J|N|K|Pa|Hz|Wh|Ah|eV|mol|bar|rad|Ohm|ohm|Ω|S|B|M|Nm|VA)"
    r"|[mµuk]?(?:Gy|Sv|Bq|cal|IU)|hp|cc|mpg|ha|fL|cfs|gal|acres?|bbl|BTU|Btu"
    r"|h|C|F|T|AU|a\.u\.|OD|RH|pH|dB[mA]?|PSU|NTU|USD|EUR|GBP|CHF|JPY|TS|RN|Avg|Smp|Tot|UTC|GMT"
)
_WORD = (
    r"(?:milli|micro|nano|centi|kilo)?(?:sec|second|min|minute|hr|hour|day|dy|week|mo|mn|month|yr"
    r"|year|met(?:er|re)|gram|lit(?:er|re)|volt|amp|ampere|watt|newton|joule|pascal|kelvin|celsius"
    r"|fahrenheit|deg ?[cfkt]?|degree|radian|inch|inche|in|ft|feet|mile|mi|mph|kph|knot|kt|lbf?|oz"
    r"|pound|ton|tonne|psi|atm|torr|mmhg|rpm|bpm|cps|pp[mbt]|pct|percent|count|pixel|px|dollar|euro"
    r"|unit|unitless|dimensionless|none|ratio|fraction)s?"
)
_FACTOR = rf"(?:(?:{_SYMBOL}|(?i:{_WORD}))(?:\^?-?[1-4]|[²³]|⁻[¹²³])?|1)"
_UNIT = re.compile(
    rf"""{_FACTOR}(?:(?:[/*·.\ ]|\ per\ ){_FACTOR})*   # m/s, kg m-3
       | [\[(].{{0,20}}[\])]                            # in brackets
       | .{{0,6}}[°%‰$€£℃].{{0,6}}                      # °C, %RH, k€
       | (?i:[ymd]{{2,4}}[-/.][ymd]{{2,4}}.{{0,16}}|hh:mm.{{0,8}})
       | \d{{1,3}}[sdn]                                 # a field's width and type, in USGS files
       | (?:Open-Ended\ )?Response                     # the kind of answer, in a survey
       | [-=_:]+                                        # a rule below the names""",
    re.VERBOSE,
)


def is_unit(cell: str) -> bool:
    return len(cell) < 40 and bool(_UNIT.fullmatch(cell))
