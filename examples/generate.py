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
