"""The reduction's bases against D-OGD tuned in hindsight, on the suite of regret.py.

It prints the geometric means of the ratios of their regrets, and takes some minutes.
"""

from statistics import geometric_mean

from regret import SUITE, header, regret, row, tuned

SEED = 7
SETTINGS = {f"`base={base}`": {"base": base} for base in ("ader", "delayed-ader", "cbce", "eflh", "ogd")} | {
    "`constants=paper`": {"constants": "paper"}
}


def ratios(scenario: str) -> list[float]:
    measure = regret(scenario, SEED)
    unit = tuned(measure, "dogd")
    return [measure("reduction", **options) / unit for options in SETTINGS.values()]


def main() -> None:
    header(*SETTINGS)
    row(*map(geometric_mean, zip(*map(ratios, SUITE), strict=True)))


if __name__ == "__main__":
    main()
