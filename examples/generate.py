"""Write the example files. All of their rows are made up."""

import csv
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
rng = np.random.default_rng(8)


def write(path: Path, columns: dict[str, np.ndarray]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))


area, age = rng.integers(35, 180, 120), rng.integers(0, 70, 120)
rooms = np.maximum(1, np.round(area / 32 + rng.normal(0, 0.6, 120))).astype(int)
city = rng.integers(3, size=120)
price = 60 + 3.1 * area - 0.9 * age + np.array([0, 85, -25])[city] + rng.normal(0, 24, 120)
houses = {
    "area": area,
    "rooms": rooms,
    "age": age,
    "city": np.array(["Bergen", "Oslo", "Tromsø"])[city],
}
write(HERE / "houses.csv", houses | {"price": price.round(1)})
write(HERE / "new-houses.csv", {name: column[[5, 9, 2]] for name, column in houses.items()})

hour = np.sort(rng.uniform(0, 24, 240)).round(2)
peaks = 16 * np.exp(-(((hour - 8) / 1.8) ** 2)) + 24 * np.exp(-(((hour - 18.5) / 2.4) ** 2))
write(
    HERE / "power.csv",
    {"hour": hour, "load": (40 + 0.5 * hour + peaks + rng.normal(0, 2.5, 240)).round(1)},
)

sensors = (rng.normal(size=(70, 40)) + 0.7 * rng.normal(size=(70, 1))).round(2)
output = 50 + sensors[:, [2, 10, 26]] @ [4, -3, 2] + rng.normal(0, 2, 70)
write(
    HERE / "sensors.csv",
    {f"s{j + 1}": sensors[:, j] for j in range(40)} | {"output": output.round(1)},
)

temperature, humidity = rng.uniform(-2, 36, 300).round(1), rng.integers(25, 98, 300)
weekend = rng.random(300) < 2 / 7
rentals = 330 + 520 * np.exp(-(((temperature - 23) / 11) ** 2)) - 1.6 * humidity + 70 * weekend
write(
    HERE.parent / "service/leastwise/api/page/static/rentals.csv",
    {
        "temperature": temperature,
        "humidity": humidity,
        "day": np.where(weekend, "weekend", "weekday"),
        "rentals": (rentals + rng.normal(0, 40, 300)).astype(int),
    },
)

area, age, city = rng.integers(35, 180, 40), rng.integers(0, 70, 40), rng.integers(4, size=40)
price = 60 + 3.1 * area - 0.9 * age + np.array([0, 85, -25, 30])[city] + rng.normal(0, 24, 40)
write(
    HERE / "next-month.csv",
    {
        "area": area,
        "rooms": np.maximum(1, np.round(area / 32)).astype(int),
        "age": age,
        "city": np.array(["Bergen", "Oslo", "Tromsø", "Stavanger"])[city],
        "price": price.round(1),
    },
)
listings = {
    "listing": ["0000117", "0000204", "0000391"],
    "area": [81, 161, 69],
    "rooms": [3, 4, 2],
    "age": [26, None, 64],
    "city": ["Tromsø", "Oslo", "Stavanger"],
}
write(HERE / "listings.csv", {name: np.array(cells) for name, cells in listings.items()})

days = np.datetime64("2024-01-01") + np.sort(rng.integers(1_095, size=1_500))
area, built = rng.gamma(7, 13, 1_500).round() + 20, rng.integers(1900, 2025, 1_500)
district, kind = rng.integers(6, size=1_500), rng.integers(3, size=1_500)
to_centre = rng.gamma(2, 2.5, 1_500).round(1)
elapsed = (days - days[0]).astype(float)
value = (
    0.8 * np.log(area / 100)
    + np.array([0.25, 0.1, 0, -0.05, -0.1, -0.2])[district]
    + np.array([0, 0.12, 0.04])[kind]
    + 0.3 * np.exp(-to_centre / 3) * np.array([1.6, 0.3, 1])[kind]
    + 0.25 * ((built - 1968) / 60) ** 2
    + 0.00015 * elapsed
    + 0.05 * np.sin(2 * np.pi * (elapsed - 40) / 365.25)
)
sales = {
    "id": np.char.add("S-", (10_000 + rng.permutation(1_500)).astype(str)),
    "sold": days.astype(str),
    "district": np.array(["Harbour", "Old Town", "Hillside", "Parklands", "Mill End", "Airport"])[
        district
    ],
    "type": np.array(["flat", "house", "terrace"])[kind],
    "area": area.astype(int),
    "built": np.where(rng.random(1_500) < 0.08, None, built),
    "km_to_centre": to_centre,
    "price": (400 * np.exp(value + rng.normal(0, 0.08, 1_500))).round().astype(int),
}
write(HERE / "sales.csv", {name: column[:-5] for name, column in sales.items()})
del sales["price"]
write(HERE / "for-sale.csv", {name: column[-5:] for name, column in sales.items()})

# Shops whose customers pay more also charge more, so a line through all the rows slopes up.
shop, week = np.divmod(np.arange(24 * 30), 30)
appeal, elasticity, season = (
    rng.normal(0, 0.5, 24),
    rng.normal(-1.5, 0.3, 24),
    rng.normal(0, 0.1, 30),
)
discount, display = rng.normal(0, 0.12, len(shop)), (rng.random(len(shop)) < 0.3).astype(int)
demand = 5 + appeal[shop] + season[week] + elasticity[shop] * discount + 0.2 * display
shops = {
    "shop": np.char.add("S", np.char.zfill((shop + 1).astype(str), 2)),
    "week": week + 1,
    "price": (4 * np.exp(0.4 * appeal[shop] + discount)).round(2),
    "display": display,
    "units": np.exp(demand + rng.normal(0, 0.1, len(shop))).round().astype(int),
}
write(HERE / "shops.csv", {name: column[:-27] for name, column in shops.items()})

# A year or less of motor insurance. Drivers differ by more than their ages and regions show.
age, region = rng.integers(18, 80, 2_000), rng.integers(3, size=2_000)
years = rng.uniform(0.1, 1, 2_000).round(2)
risk = np.exp(0.8 - 0.02 * age + np.array([0.4, 0, 0.15])[region]) * rng.gamma(2, 0.5, 2_000)
claims = rng.poisson(risk * years)
policies = {
    "age": age,
    "region": np.array(["city", "country", "suburb"])[region],
    "years": years,
    "claims": claims,
    "paid": rng.gamma(2 * claims, 600).round().astype(int),
}
write(HERE / "policies.csv", policies)

# Five years of three products' demand, whose levels wander, with one season between them.
rng = np.random.default_rng(7)
product, month = np.divmod(np.arange(3 * 63), 63)
level = np.log([900, 400, 150])[:, None] + rng.normal(0.004, 0.015, (3, 63)).cumsum(axis=1)
swing = 0.2 * np.cos(2 * np.pi * (month - 6) / 12) + 0.25 * (month % 12 == 11)
orders = {
    "product": np.array(["lemonade", "cider", "ginger beer"])[product],
    "month": (np.datetime64("2020-01") + month).astype("M8[D]").astype(str),
    "units": np.exp(level.ravel() + swing + rng.normal(0, 0.04, len(month))).round().astype(int),
}
write(HERE / "demand.csv", {name: column[month < 60] for name, column in orders.items()})
del orders["units"]
write(HERE / "next-quarter.csv", {name: column[month >= 60] for name, column in orders.items()})
