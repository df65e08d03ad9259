"""Default settings on public data sets, each as published: `python benchmarks/real_data.py FOLDER`.

docs/data.md names the files and their sources. A data set that is not in the folder is skipped.
"""

import os
from pathlib import Path

import click
import numpy as np
import pandas as pd

import mpidooco

SENSORS = ["PT08.S1(CO)", "PT08.S2(NMHC)", "PT08.S3(NOx)", "PT08.S4(NO2)", "PT08.S5(O3)", "T", "RH", "AH"]
#: name: the files, the settings and the figure.
JOBS = {
    "elec": ("elec.csv", {"target": "class"}, "mean_loss"),
    "a9a": ("a9a", {}, "mean_loss"),
    "cocoa": ("cocoa_small_train.dat", {"shuffle": True}, "accuracy"),
    "gas": ("gas/*.dat", {}, "accuracy"),
    "bike": ("bike_hour.csv", {"target": "cnt", "drop": ["casual", "registered", "instant"]}, "rmse"),
    "air": ("AirQualityUCI.csv", {"target": "CO(GT)", "missing": -200, "feature": SENSORS}, "complete"),
    "beijing": ("beijing/*.csv.gz", {"target": "PM2.5", "drop": "No", "site": "file"}, "complete"),
    "sp500": ("portfolio/sp500.csv", {"loss": "portfolio", "learners": 1}, "best"),
}


def complete_rows_rmse(run: mpidooco.Run) -> float:
    """Over the rows in which no cell that the run uses is missing, as pandas reads them."""
    dialect = {"sep": ";", "decimal": ",", "na_values": [-200]} if run.settings.missing else {}
    table = pd.concat([pd.read_csv(path, **dialect) for path in run.settings.data])
    complete = table[list(run.settings.feature or table)].notna().all(axis=1).to_numpy()
    saved = mpidooco.saved_predictions(run)
    errors = (saved["prediction"] - saved["target"])[complete[saved["row"]]]
    return float(np.sqrt(np.mean(errors**2)))


def figure(run: mpidooco.Run, which: str) -> str:
    if which == "complete":
        return f"RMSE {complete_rows_rmse(run):.4g} on complete rows, {run.summary['rmse']:.4g} on all"
    if which == "best":
        wealth = np.exp(-run.summary["mean_loss"] * run.summary["samples"])
        best = wealth * np.exp(mpidooco.evaluate(run)["static_regret"][0])
        return f"wealth {wealth:.5g}; the best constant portfolio makes {best:.5g}"
    return f"{which} {run.summary[which]:.4g}"


@click.command(help=__doc__)
@click.argument("folder", type=Path, default=os.environ.get("MPIDOOCO_DATA"))
@click.option("--only", multiple=True, type=click.Choice(list(JOBS)))
@click.option("--algorithm", default="auto")
@click.option("--seed", default=0)
def main(folder: Path, only: tuple[str, ...], algorithm: str, seed: int) -> None:
    for name in only or JOBS:
        files, settings, which = JOBS[name]
        if not any(folder.glob(files)):
            print(f"{name}: skipped, there is no {folder / files}")
            continue
        record = ["predictions"] if which == "complete" else []
        run = mpidooco.run(data=folder / files, algorithm=algorithm, seed=seed, record=record, **settings)
        print(f"{name}: {run.summary['algorithm']}, {figure(run, which)}", flush=True)


if __name__ == "__main__":
    main()
