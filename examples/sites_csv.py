"""One table with a site column: each weather station is a learner, and they agree on one model.

The same from a shell: mpidooco run --data stations.csv --target ozone --site station --time hour --out run
"""

import csv
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np

import mpidooco


def write_stations(path: Path) -> None:
    """Made-up hourly readings. Stations are sometimes off, and their thermometers sometimes fail."""
    rng = np.random.default_rng(0)
    with path.open("w", newline="") as file:
        table = csv.writer(file)
        table.writerow(["hour", "station", "temperature", "wind", "ozone"])
        for station, climate in {"advance": 14, "hills": 9, "plain": 19, "town": 22}.items():
            for hour in np.flatnonzero(rng.random(2000) < 0.9).tolist():
                temperature, wind = rng.normal(climate, 5), rng.choice(["calm", "breeze", "gale"])
                ozone = 30 + 2 * temperature - 15 * (wind == "gale") + rng.normal(0, 3)
                reading = "NA" if rng.random() < 0.01 else round(temperature, 1)
                table.writerow(
                    [datetime(2024, 5, 1) + timedelta(hours=hour), station, reading, wind, round(ozone)]
                )


with tempfile.TemporaryDirectory() as folder:
    stations, new = Path(folder, "stations.csv"), Path(folder, "new.csv")
    write_stations(stations)
    run = mpidooco.run(data=stations, target="ozone", site="station", time="hour")
    print(f"{run.summary['learners']} stations, test-then-train RMSE {run.summary['rmse']:.2f}")

    model = mpidooco.coefficients(run)
    for term, coefficient in zip(model["term"], model["coefficient"], strict=True):
        if term.startswith(("temperature", "wind")):
            print(f"  {term:<20} {coefficient:7.2f}")

    new.write_text("hour,temperature,wind\n2024-07-23 12:00,25,gale\n")
    print(f"ozone at 25 degrees in a gale: {mpidooco.predict(run, new)['prediction'][0]:.1f}")
