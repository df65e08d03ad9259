"""The compiled parser of LIBSVM and Vowpal Wabbit text. It reads bytes that end in a newline."""

import numpy as np
from numba import types

from mpidooco.arrays import Array, lean_kernel

BAD_LABEL, BAD_PAIR, BAD_VALUE, BAD_INDEX, WEIGHTED, NO_BAR = range(1, 7)
_NEWLINE, _SPACE, _HASH, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _CARET, _BAR = b"\n #'+-.0:^|"
_E, _N, _A, _Q, _I, _D = b"enaqid"
_LOWER = 32
_POWERS = np.array([float(10**power) for power in range(23)])  # all exact
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
#: Python's own float(), which rounds correctly and ignores the locale.
_to_double = types.ExternalFunction(
    "PyOS_string_to_double", types.float64(types.intp, types.intp, types.intp)
)


@lean_kernel
def _number(text: Array, at: int, end: int, scratch: Array) -> float:
    """The number in ``text[at:end]``, or infinity if that is none."""
    start, negative = at, text[at] == _MINUS
    at += negative or text[at] == _PLUS
    whole, digits, power, point = 0, 0, 0, False
    while at < end:
        digit = text[at] - _ZERO
        if 0 <= digit <= 9:
            whole, digits, power = min(whole, 2**53) * 10 + digit, digits + 1, power - point
        elif text[at] == _POINT and not point:
            point = True
        else:
            break
        at += 1
    if digits and at + 1 < end and text[at] | _LOWER == _E:
        sign, exponent = -1 if text[at + 1] == _MINUS else 1, 0
        at += 1 + (at + 2 < end and (sign < 0 or text[at + 1] == _PLUS))
        while at < end and _ZERO <= text[at] <= _ZERO + 9:
            exponent, at = min(exponent, 10**9) * 10 + text[at] - _ZERO, at + 1
        power += sign * exponent
    if at != end or not digits:
        return np.inf
    if whole >= 2**53 or abs(power) > 22:  # one operation on exact doubles would not do (Clinger, 1990)
        return _to_double(np.intp(text.ctypes.data) + start, np.intp(scratch.ctypes.data), 0)
    value = whole * _POWERS[power] if power >= 0 else whole / _POWERS[-power]
    return -value if negative else value


@lean_kernel
def _digits(text: Array, at: int) -> tuple[int, int]:
    """The whole number that starts here, and its end. It stops after 16 digits."""
    whole, last = 0, at + 16
    while at < last and np.uint8(text[np.uintp(at)] - _ZERO) <= 9:
        whole, at = whole * 10 + (text[np.uintp(at)] - _ZERO), at + 1
    return whole, at


@lean_kernel
def _is_word(text: Array, at: int, end: int, a: int, b: int, c: int) -> bool:
    return (
        end - at == 3 and text[at] | _LOWER == a and text[at + 1] | _LOWER == b and text[at + 2] | _LOWER == c
    )


@lean_kernel
def _hash(key: np.uint64, text: Array, at: int, end: int) -> np.uint64:
    for place in range(at, end):
        key = (key ^ np.uint64(text[place])) * _FNV_PRIME
    return key


@lean_kernel
def parse(
    text: Array,
    named: bool,
    largest: float,
    widest: int,
    labels: Array,
    ends: Array,
    keys: Array,
    values: Array,
    spans: Array,
    scratch: Array,
) -> tuple[int, int, int, int]:
    """Fill ``labels`` (NaN where there is none) and the rows' ``ends``, and each entry's key and value.

    In LIBSVM a key is the index, and ``spans[row, 0]`` is where the row ends in the text. In Vowpal Wabbit's
    ``named`` format a key is the FNV-1a hash of NAMESPACE^NAME, and an entry's ``spans`` are where its
    namespace and its name start. Returns the number of rows, 0 or a fault, and the span of the word at fault.
    """
    at = rows = entries = words = start = 0
    label, scale, space, space_key, in_features, bar = np.nan, 1.0, -1, _FNV_START, False, -1
    while at < len(text):
        byte = text[at]
        if byte == _NEWLINE:
            if named and words and not in_features:
                return rows, NO_BAR, start, at
            if words or in_features:
                labels[rows], ends[rows + 1] = label, entries
                if not named:
                    spans[rows, 0] = at
                rows += 1
            at, words, label, in_features = at + 1, 0, np.nan, False
            continue
        if byte <= _SPACE:
            at += 1
            continue
        if byte == _HASH and not (named and (words or in_features)):
            while text[at] != _NEWLINE:
                at += 1
            continue
        if named and byte == _BAR:
            at += 1
            scale, space, space_key, in_features, bar = 1.0, -1, _FNV_START, True, at
            continue
        if words and not named:  # nearly every word is a plain INDEX:VALUE, which takes one pass
            index, colon = _digits(text, at)
            if colon > at and text[colon] == _COLON and index < widest:
                whole, point = _digits(text, colon + 1)
                decimals, end = _digits(text, point + 1) if text[point] == _POINT else (0, point)
                if text[end] <= _SPACE and colon + 1 < point and end - colon <= 16:
                    power = _POWERS[max(end - point - 1, 0)]
                    keys[entries], values[entries] = index, (whole * power + decimals) / power
                    at, words, entries = end + (text[end] == _SPACE), words + 1, entries + 1
                    continue
        start, colon, stop = at, -1, _BAR if named else _HASH
        while text[at] > _SPACE and text[at] != stop:
            if text[at] == _COLON and colon < 0:
                colon = at
            at += 1
        words += 1
        if not in_features and (named or (words == 1 and colon < 0)):
            value = _number(text, start, at, scratch)
            if named and (byte == _QUOTE or (text[at] == _BAR and (words > 1 or value == np.inf))):
                continue  # a tag
            if words > 1:
                if value != (words == 2):  # an importance of 1 and a base of 0 change nothing
                    return rows, WEIGHTED if value < np.inf else BAD_LABEL, start, at
            elif abs(value) <= largest:
                label = value
            elif not _is_word(text, start + int(byte in (_MINUS, _PLUS)), at, _N, _A, _N):
                return rows, BAD_LABEL, start, at
            continue
        name_end = at if colon < 0 else colon
        value = 1.0 if colon < 0 else _number(text, colon + 1, at, scratch)
        if not named:
            if _is_word(text, start, name_end, _Q, _I, _D) and colon > 0:
                continue
            index = 0
            for place in range(start, name_end):
                if not _ZERO <= text[place] <= _ZERO + 9:
                    return rows, BAD_PAIR, start, at
                index = min(index, widest) * 10 + text[place] - _ZERO
            if colon <= start:
                return rows, BAD_PAIR, start, at
            if index >= widest:
                return rows, BAD_INDEX, start, at
            keys[entries] = index
        if not abs(value * scale) <= largest:
            return rows, BAD_VALUE, start, at
        if named and start == bar:
            scale, space = value, start
            space_key = (_hash(_FNV_START, text, start, name_end) ^ np.uint64(_CARET)) * _FNV_PRIME
            continue
        if named:
            keys[entries] = _hash(space_key, text, start, name_end)
            spans[entries, 0], spans[entries, 1] = space, start
        values[entries] = value * scale
        entries += 1
    return rows, 0, 0, 0


@lean_kernel
def number_keys(keys: Array, slots: Array, known: Array, count: int, columns: Array, fresh: Array) -> int:
    """Give each key its column, from 1 in order of appearance. Returns the new ``count`` of ``known`` keys.

    ``slots`` is an open hash table of columns, with room to spare. ``fresh`` gets the entries that were new.
    """
    before, mask = count, len(slots) - 1
    for entry in range(len(keys)):
        key = keys[entry]
        slot = np.intp((key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(32)) & mask
        while slots[slot] and known[slots[slot] - 1] != key:
            slot = (slot + 1) & mask
        if not slots[slot]:
            known[count], fresh[count - before] = key, entry
            count += 1
            slots[slot] = count
        columns[entry] = slots[slot]
    return count
