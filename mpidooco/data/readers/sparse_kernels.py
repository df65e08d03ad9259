"""The compiled parser of LIBSVM and Vowpal Wabbit text. It reads bytes that end in ``END``."""

import numpy as np
from numba import types
from numba.cpython.unsafe.numbers import trailing_zeros

from mpidooco.arrays import Array, lean_kernel, parallel_kernel

BAD_LABEL, BAD_PAIR, BAD_VALUE, BAD_INDEX, BAD_WEIGHT, NO_BAR = range(1, 7)
#: Digits are read eight bytes at a time.
END = b"\n" * 9
_NEWLINE, _SPACE, _HASH, _QUOTE, _PLUS, _MINUS, _POINT, _ZERO, _COLON, _CARET, _BAR = b"\n #'+-.0:^|"
_E, _N, _A, _Q, _I, _D = b"enaqid"
_LOWER = 32
_POWERS = np.array([float(10**power) for power in range(23)])  # all exact
_FNV_START, _FNV_PRIME = np.uint64(0xCBF29CE484222325), np.uint64(0x100000001B3)
#: Python's own float(), which rounds correctly and ignores the locale.
_to_double = types.ExternalFunction(
    "PyOS_string_to_double", types.float64(types.intp, types.intp, types.intp)
)
_take_gil = types.ExternalFunction("PyGILState_Ensure", types.intc())
_drop_gil = types.ExternalFunction("PyGILState_Release", types.void(types.intc))
_EACH_BYTE, _GOLDEN = np.uint64(0x0101010101010101), np.uint64(0x9E3779B97F4A7C15)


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
        held = _take_gil()
        value = _to_double(np.intp(text.ctypes.data) + start, np.intp(scratch.ctypes.data), 0)
        _drop_gil(held)
        return value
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
def _index(text: Array, at: int) -> tuple[int, int]:
    """As :func:`_digits`, up to 8 of them, but with no branch on their number, which is hard to foresee."""
    word = np.uint64(0)
    for k in range(8):
        word |= np.uint64(text[np.uintp(at) + np.uintp(k)]) << np.uint64(8 * k)
    word ^= _EACH_BYTE * np.uint64(_ZERO)
    others = (word + _EACH_BYTE * np.uint64(128 - 10) | word) & _EACH_BYTE * np.uint64(128)
    count = int(np.intp(trailing_zeros(others))) >> 3
    word <<= np.uint64((64 - 8 * count) & 63)
    word = (word * np.uint64(10 << 8 | 1)) >> np.uint64(8) & np.uint64(0x00FF00FF00FF00FF)
    word = (word * np.uint64(100 << 16 | 1)) >> np.uint64(16) & np.uint64(0x0000FFFF0000FFFF)
    return int(np.intp((word * np.uint64(10_000 << 32 | 1)) >> np.uint64(32))), at + count


@lean_kernel
def _plain_value(text: Array, colon: int) -> tuple[float, int]:
    """The short unsigned decimal after a colon, and the end of its word; or an end of 0 if it is none."""
    whole, point = _digits(text, colon + 1)
    decimals, end = _digits(text, point + 1) if text[np.uintp(point)] == _POINT else (0, point)
    if text[np.uintp(end)] > _SPACE or colon + 1 == point or end - colon > 16:
        return 0.0, 0
    if end == point:
        return float(whole), end
    power = _POWERS[end - point - 1]
    return (whole * power + decimals) / power, end


@lean_kernel
def _ends_name(byte: int) -> bool:
    return (byte <= _SPACE) | (byte == _COLON) | (byte == _BAR)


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


@parallel_kernel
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
    """Fill each row's label (or NaN) and weight in ``labels``, its ``ends``, and each entry's key and value.

    In LIBSVM a key is the index, and ``spans[row, 0]`` is where the row ends in the text. In Vowpal Wabbit's
    ``named`` format a key is the FNV-1a hash of NAMESPACE^NAME, and an entry's ``spans`` are where its
    namespace and its name start. Returns the number of rows, 0 or a fault, and the span of the word at fault.
    """
    at = rows = entries = words = start = 0
    weight = 1.0
    label, scale, space, space_key, in_features, bar = np.nan, 1.0, -1, _FNV_START, False, -1
    while at < len(text):
        # Nearly every word is a feature with a plain value, and then a space. Those take one pass.
        while words and not named:
            index, colon = _index(text, at)
            if colon == at or text[np.uintp(colon)] != _COLON or index >= widest:
                break
            value, end = _plain_value(text, colon)
            if not end:
                break
            keys[np.uintp(entries)], values[np.uintp(entries)] = index, value
            at, words, entries = end + (text[np.uintp(end)] == _SPACE), words + 1, entries + 1
        while in_features and at != bar and scale == 1:
            key, end, value = space_key, at, 1.0
            while not _ends_name(text[np.uintp(end)]):
                key, end = (key ^ np.uint64(text[np.uintp(end)])) * _FNV_PRIME, end + 1
            if text[np.uintp(end)] == _COLON:
                value, end = _plain_value(text, end)
            if end <= at:
                break
            entry = np.uintp(entries)
            keys[entry], values[entry], spans[entry, 0], spans[entry, 1] = key, value, space, at
            at, words, entries = end + (text[np.uintp(end)] == _SPACE), words + 1, entries + 1
        byte = text[at]
        if byte == _NEWLINE:
            if named and words and not in_features:
                return rows, NO_BAR, start, at
            if words or in_features:
                labels[rows, 0], labels[rows, 1], ends[rows + 1] = label, weight, entries
                if not named:
                    spans[rows, 0] = at
                rows += 1
            at, words, label, weight, in_features = at + 1, 0, np.nan, 1.0, False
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
            if words == 2 and 0 <= value <= largest:
                weight = value
            elif words > 1:
                if value:  # a base of 0 changes nothing
                    return rows, BAD_WEIGHT, start, at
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
    before, mask = count, np.uint64(len(slots) - 1)
    for entry in range(len(keys)):  # with no branch, so that the waits for memory overlap
        columns[entry] = slots[keys[entry] * _GOLDEN >> np.uint64(32) & mask]
    for entry in range(len(keys)):
        key = keys[entry]
        if columns[entry] and known[np.uintp(columns[entry] - 1)] == key:
            continue
        slot = key * _GOLDEN >> np.uint64(32) & mask
        while slots[slot] and known[slots[slot] - 1] != key:
            slot = slot + np.uint64(1) & mask
        if not slots[slot]:
            known[count], fresh[count - before] = key, entry
            count += 1
            slots[slot] = count
        columns[entry] = slots[slot]
    return count


@lean_kernel
def spell(text: Array, spans: Array, out: Array) -> int:
    """Write the names as lines of NAMESPACE^NAME. Returns their size, even if they do not fit."""
    size = 0
    for name in range(len(spans)):
        for part in range(int(spans[name, 0] < 0), 2):
            at, last = spans[name, part], False
            while not last:
                last = _ends_name(text[at])
                if size < len(out):
                    out[size] = (_NEWLINE if part else _CARET) if last else text[at]
                at, size = at + 1, size + 1
    return size


@lean_kernel
def add_repeats(values: Array, columns: Array, ends: Array, latest: Array) -> int:
    """Merge the entries of a row that share a column, without sorting. Returns how many are left.

    ``latest`` is scratch of -1s, a power of two of them. A long row needs many more than its length.
    """
    end, at, mask = 0, 0, len(latest) - 1
    for row in range(len(ends) - 1):
        first = end
        while at < ends[row + 1]:
            column, value = columns[np.uintp(at)], values[np.uintp(at)]
            slot, at = np.uintp(column & mask), at + 1
            place = np.intp(latest[slot])
            if first <= place < end:  # the same column, or another in its slot
                while place >= first and columns[place] != column:
                    place -= 1
                if place >= first:
                    values[place] += value
                    continue
            values[np.uintp(end)], columns[np.uintp(end)], latest[slot] = value, column, end
            end += 1
        ends[row + 1] = end
    return end
