"""What each variant of a comparison is called, and where it is drawn and ranked."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from mpidooco.analysis.comparing.sweep import Variant, Word
from mpidooco.errors import InputError, unknown
from mpidooco.settings import as_list

MAX_PANELS = 36
#: The axis labels that a user may replace.
AXES = (
    *("round", "bytes sent", "interval length", "RMSE", "accuracy", "mean loss", "disagreement"),
    *(
        "dynamic regret",
        "static regret",
        "adaptive regret",
        "dynamic regret a round",
        "static regret a round",
    ),
    *("violation", "absolute violation", "net violation", "path length"),
)


class Labels(NamedTuple):
    """The fields of a ``Digest`` that have these names."""

    label: str
    panel: str
    curve: str
    problem: str
    swept: dict[str, str]


def read_names(given: Any, variants: Sequence[Variant]) -> dict[str, str]:
    """``--label``, from a mapping or from OLD=NEW strings. OLD is the longest known name before a "="."""
    words = [word for variant in variants for word in variant.words]
    known = dict.fromkeys([*map(str, words), *(word.key for word in words)])
    known |= dict.fromkeys([*(word.value for word in words if word.key == "graph"), *AXES])
    known |= dict.fromkeys(" ".join(map(str, variant.words)) for variant in variants)
    names = {}
    for item in given.items() if isinstance(given, Mapping) else as_list(given or []):
        if isinstance(item, tuple):
            old, new = map(str, item)
        elif "=" in (text := str(item)):
            starts = [name for name in known if text.startswith(f"{name}=")]
            old = max(starts, key=len, default=text.rpartition("=")[0])
            new = text[len(old) + 1 :]
        else:
            raise InputError(f"--label takes OLD=NEW, not {item!r}")
        if old not in known:
            raise unknown("name for --label", old, known)
        names[old] = new.strip()
    return names


def label_variants(
    variants: Sequence[Variant], panel: str | None, names: Mapping[str, str]
) -> list[tuple[Variant, Labels]]:
    keys = list(dict.fromkeys(word.key for variant in variants for word in variant.words))
    panel, values = _panels(variants, keys, panel)

    def said(words: Iterable[Word]) -> str:
        return " ".join(filter(None, (names.get(str(word), str(_renamed(word, names))) for word in words)))

    labelled: dict[str, tuple[Variant, Labels]] = {}
    curves: dict[tuple[str, str], str] = {}
    for variant in variants:
        title = [word for word in variant.words if word.key == panel and word.value in values]
        plain = " ".join(map(str, variant.words))
        label = names.get(plain) or said(variant.words) or plain
        curve = names.get(plain) or said(word for word in variant.words if word not in title) or label
        problem = " ".join(str(word) for word in variant.words if word.changes_problem)
        swept = dict.fromkeys(keys, "") | {word.key: word.value for word in variant.words}
        labels = Labels(label, said(title) or " ".join(map(str, title)), curve, problem, swept)
        if curves.setdefault((labels.panel, curve), plain) != plain or label in labelled:
            raise InputError(f"--label gives {plain!r} and another experiment the same name, {curve!r}")
        labelled[label] = variant, labels
    return list(labelled.values())


def _renamed(word: Word, names: Mapping[str, str]) -> Word:
    if word.key in ("algorithm", "graph"):
        return word._replace(value=names.get(word.value, word.value))
    return word._replace(key=names.get(word.key, word.key))


def _panels(variants: Sequence[Variant], keys: list[str], asked: str | None) -> tuple[str | None, set[str]]:
    """The setting that has panels, and the values that get one."""
    words = [word for variant in variants for word in variant.words]
    if asked is None:
        panel = next((word.key for word in words if word.changes_problem), None)
    elif asked == "none":
        panel = None
    else:
        spellings = str(asked), str(asked).replace("-", "_"), str(asked).rpartition(".")[2]
        if not (panel := next((key for key in spellings if key in keys), None)):
            raise unknown("setting for --panel, of those that vary:", str(asked), keys)
    values = {word.value for word in words if word.key == panel}
    if panel == "graph":  # an algorithm with a graph of its own is drawn beside the others on each
        graphs: dict[str, set[str]] = {}
        for variant in variants:
            graphs.setdefault(variant.words[0].value, set()).add(variant.words[-1].value)
        values = max(graphs.values(), key=len)
    if len(values) > MAX_PANELS and asked:
        raise InputError(f"--panel {asked} makes {len(values):,} panels; the limit is {MAX_PANELS}")
    return (panel, values) if len(values) <= MAX_PANELS else (None, set())
