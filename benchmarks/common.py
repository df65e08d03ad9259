"""What the speed benchmarks share: their input, and the table that they print."""

from pathlib import Path

import numpy as np

STEP = 0.1


def regression(rounds: int, learners: int, dimension: int) -> tuple[np.ndarray, np.ndarray]:
    """Least squares on rows of about unit length: features[T, n, d] and targets[T, n]."""
    rng = np.random.default_rng(dimension)
    features = rng.normal(size=(rounds, learners, dimension)) / dimension**0.5
    return features, features @ rng.normal(size=dimension) + 0.3 * rng.normal(size=(rounds, learners))


def regression_file(folder: Path, rounds: int, learners: int, dimension: int) -> Path:
    path = folder / f"{rounds}-{learners}-{dimension}.npz"
    if not path.exists():
        features, targets = regression(rounds, learners, dimension)
        np.savez(path, features=features, targets=targets)
    return path


def show(title: str, unit: str, figures: dict[str, float], references: tuple[str, ...] = ()) -> None:
    """A Markdown table of the figures, each divided by each reference that was measured."""
    references = tuple(name for name in references if name in figures)
    print(f"\n| {title} | {unit} |" + "".join(f" / {name} |" for name in references))
    print("|---|---|" + "---|" * len(references))
    for name, figure in figures.items():
        ratios = "".join(f" {figure / figures[reference]:.3g} |" for reference in references)
        print(f"| {name} | {figure:.3g} |{ratios}", flush=True)


def row(*cells: object) -> None:
    print("|", " | ".join(f"{c:.3g}" if isinstance(c, float) else str(c) for c in cells), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
