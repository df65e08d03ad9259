"""Choosing the encoding from what the set-up pass saw, and saying what was chosen."""

import numpy as np

from mpidooco.data.cells import label
from mpidooco.data.dates import FIELDS
from mpidooco.data.encoding import AsIs, Encoding, Levels, Numbered, Tabular
from mpidooco.data.rows import Reader, Reading, listed
from mpidooco.data.survey import Survey
from mpidooco.data.targets import in_order
from mpidooco.errors import InputError


def plan(reader: Reader, survey: Survey, reading: Reading) -> tuple[Encoding, list[str]]:
    """The encoding, and lines for the log."""
    if reader.exact:
        return AsIs(survey.moments.shape[1]), [f"{survey.moments.shape[1]:,} features, used as they are"]
    if not reader.columns:
        return _numbered(survey, reading, counts_from_one=reader.format == "LIBSVM")
    return _tabular(survey, reading, unnamed=list(reader.columns).count(""))


def _numbered(survey: Survey, reading: Reading, counts_from_one: bool) -> tuple[Encoding, list[str]]:
    reach = np.maximum(survey.extremes[0], survey.extremes[1])
    first = int(counts_from_one and reach[0] == 0)
    width, entries = len(reach) - first, -(-survey.stored // survey.samples)
    if reading.verbatim:
        encoding, how = Numbered(first, [1.0] * width, [], 0.0, entries + 1), "used as they are"
    elif 2 * entries > width:
        scaled = survey.varies & ~survey.binary
        scale = np.where(scaled, survey.deviation, 1.0)[first:].tolist()
        centre = np.where(survey.varies & survey.binary, 0.0, survey.moments[1])[first:].tolist()
        encoding, how = (
            Numbered(first, scale, centre, 1.0, width + 1),
            "standardised unless 0/1, and an intercept",
        )
    else:
        # An intercept of 1 would outweigh rows of small entries, so it is as large as the largest feature.
        divisor = np.maximum(reach, 1.0)
        intercept = float((np.hypot(survey.moments[1], survey.deviation) / divisor).max()) or 1.0
        encoding = Numbered(first, divisor[first:].tolist(), [], intercept, entries + 1)
        how = f"about {entries:,} a row, kept sparse and within [-1, 1], and an intercept"
    return encoding, [f"{width:,} features, {how}"]


def _tabular(survey: Survey, reading: Reading, unnamed: int) -> tuple[Encoding, list[str]]:
    names, plain = reading.features, reading.verbatim
    varies, binary, cyclic = survey.varies, survey.binary, survey.cyclic
    encoding = Tabular([], [], [], [], [], [], [], not plain, [])
    deviation, groups = survey.deviation, dict[str, list[str]]()
    for place, name in enumerate(names):
        count, mean, _ = survey.moments[:, place].tolist()
        kind, gaps, at = reading.kinds.get(name, "number"), count < survey.samples, len(encoding.columns)
        if reason := _useless(name, reading, count > 0, varies[place] or gaps):
            groups.setdefault(f"dropped as {reason}", []).append(name)
            continue
        encoding.columns.append(name)
        encoding.mean.append(0.0 if kind == "category" else mean)
        if kind != "category" and (varies[place] or plain):
            as_is = plain or binary[place]
            encoding.numbers.append(at)
            encoding.centre.append(0.0 if as_is else mean)
            encoding.scale.append(1.0 if as_is else float(deviation[place]))
            if kind == "number":
                groups.setdefault("used as they are" if as_is else "standardised", []).append(name)
        if kind != "category" and gaps:
            encoding.gaps.append(at)
            groups.setdefault("gaps filled with the mean, and flagged", []).append(
                f"{name} ({survey.samples - int(count):,})"
            )
        if kind == "date":
            encoding.dates.append(at)
            fields = _calendar(survey, place, at)
            encoding.levels += fields
            parts = ", ".join(["trend", *(levels.field for levels in fields)])
            groups.setdefault("dates", []).append(f"{name} ({parts})")
        elif kind == "category" or (cyclic[place] and not plain):
            if kind == "category":
                codes = in_order(survey.levels[place, ""], reading.texts)
            else:
                codes = np.arange(-survey.extremes[1, place], survey.extremes[0, place] + 1).tolist()
            encoding.levels.append(Levels(at, "", codes, [label(code, reading.texts) for code in codes]))
            how = "one-hot" if kind == "category" else "also one-hot, because they cycle"
            groups.setdefault(how, []).append(f"{name} ({len(codes):,})")
    if unnamed:
        groups["dropped as unnamed or nested"] = [f"{unnamed} column{'s' * (unnamed > 1)}"]
    lines = [
        f"{how}: {listed(members)}"
        for how, members in sorted(groups.items(), key=lambda x: "dropped" in x[0])
    ]
    if not encoding.columns:
        raise InputError("no column is left to learn from" + "".join(f"; {line}" for line in lines))
    intercept = ", with the intercept" if encoding.intercept else ""
    return encoding, [
        f"{len(encoding.columns):,} columns give {encoding.width:,} features{intercept}",
        *lines,
    ]


def _useless(name: str, reading: Reading, filled: bool, varies: bool) -> str | None:
    kind = reading.kinds.get(name, "number")
    if kind == "identifier":
        return "identifiers (--category keeps one)"
    if not filled:
        return "empty"
    if reading.verbatim:
        return None if kind == "number" else "not numbers"
    if name == reading.time and kind == "number" and not reading.settings.feature:
        return "the clock"
    return None if varies else "constant"


def _calendar(survey: Survey, place: int, at: int) -> list[Levels]:
    found = {unit: sorted(survey.levels[place, unit]) for unit in FIELDS}
    return [
        Levels(at, unit, codes, [FIELDS[unit][int(code)] for code in codes])
        for unit, codes in found.items()
        if len(codes) > 1
    ]
