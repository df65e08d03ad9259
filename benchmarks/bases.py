"""The reduction's bases against D-OGD tuned in hindsight, on the suite of regret.py at 10,000 rounds.

It prints the geometric means of the ratios of their regrets, and takes some minutes.
"""

from statistics import geometric_mean

from regret import SUITE, header, regret, row, tuned

SEED = 7
SETTINGS = {f"`base={base}`": {"base": base} for base in ("ader", "delayed-ader", "cbce", "eflh", "ogd")} | {
    "`constants=paper`": {"constants": "paper"}
}


def ratios(scenario: str) -> list[float]:
    measure = regret(f"{scenario} rounds=10000", SEED)
    unit = tuned(measure, "dogd")
    return [measure("reduction", **options) / unit for options in SETTINGS.values()]


def main() -> None:
    usual = {scenario: ratios(scenario) for scenario in SUITE}
    quiet = usual | {
        scenario: ratios(f"{scenario} noise=0.15") for scenario in SUITE if "squared" in scenario
    }
    header("Regression noise", *SETTINGS)
    for noise, table in (("0.5", usual), ("0.15", quiet)):
        row(noise, *map(geometric_mean, zip(*table.values(), strict=True)))


if __name__ == "__main__":
    main()
