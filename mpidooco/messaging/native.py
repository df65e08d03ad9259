"""The compiled half of an exchange: pack the rows, start mpi4py's persistent requests, wait, and average.

The kernels call MPI through addresses passed in ``plan``, so that they can be cached on disk whatever
the library, and a whole stretch of gossip costs one Python call.
"""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, types
from numba.extending import intrinsic, overload

from mpidooco.arrays import Array, lean_kernel

# The entries of a plan. From OUTGOING on it lists the hosted rows to copy to the head of the wire.
STARTALL, TESTALL, WTIME, YIELD, REQUESTS, HANDLES, STATUSES, STEP, FLAG, DONE = range(10)
WIRE, WIRE_ROWS, SCRATCH, HOSTED, WIDTH, OUTGOING = range(10, 16)
FUNCTIONS = {STARTALL: "MPI_Startall", TESTALL: "MPI_Testall", WTIME: "MPI_Wtime", YIELD: "sched_yield"}
LATE, BAD_SHAPE = -1, -2
#: An entry of P. A source past the hosted rows is a row of the wire.
LINK = np.dtype([("learner", np.uint32), ("source", np.uint32), ("weight", np.float64)])
_EAGER_POLLS = 200
_PATIENT_SECONDS = 0.02


@intrinsic
def _call(typing: Any, result: Any, address: Any, arguments: Any) -> Any:
    """Call the C function at an address. ``result`` is any value of the type that it returns."""

    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        values = [builder.extract_value(operands[2], k) for k in range(len(arguments))]
        kind = ir.FunctionType(operands[0].type, [value.type for value in values])
        return builder.call(builder.inttoptr(operands[1], kind.as_pointer()), values)

    return types.unliteral(result)(result, address, arguments), emit


@intrinsic
def _pointer(typing: Any, address: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
        return builder.inttoptr(operands[0], ir.DoubleType().as_pointer())

    return types.CPointer(types.float64)(address), emit


def _at(address: Any, shape: tuple[int, int]) -> Array:
    """The array of floats at an address. It is free, while each array that Python passes costs time."""
    return np.ctypeslib.as_array(ctypes.cast(int(address), ctypes.POINTER(ctypes.c_double)), shape)


@overload(_at, strict=False, jit_options={"_nrt": True})  # or numba lets no array be returned
def _compiled_at(address: Any, shape: Any) -> Any:
    return lambda address, shape: carray(_pointer(address), shape)


@lean_kernel
def _swap(plan: Array) -> int:
    """Start the requests and poll them. A slow neighbour gets the core, and a late one is left to Python."""
    count, status = np.int32(plan[REQUESTS]), np.int32(0)
    status = _call(status, plan[STARTALL], (count, plan[HANDLES]))
    flag = np.int64(plan.ctypes.data) + 8 * FLAG
    plan[FLAG] = polls = 0
    deadline = 0.0
    while status == 0:
        status = _call(status, plan[TESTALL], (count, plan[HANDLES], flag, plan[STATUSES]))
        if plan[FLAG]:
            break
        polls += 1
        if polls >= _EAGER_POLLS:
            now = _call(0.0, plan[WTIME], ())
            if polls == _EAGER_POLLS:
                deadline = now + _PATIENT_SECONDS
            if now > deadline:
                return LATE
            _call(status, plan[YIELD], ())
    return int(status)


@lean_kernel
def _pack(plan: Array, wire: Array, offset: int, values: Array) -> None:
    for k in range(len(plan) - OUTGOING):
        row, source = wire[k, offset:], plan[OUTGOING + k]
        for j in range(values.shape[1]):
            row[j] = values[source, j]


@lean_kernel
def _sum(links: Array, wire: Array, offset: int, values: Array, mixed: Array) -> None:
    """mixed = P @ values. Sums run in the order of the learners, so placement changes no bit."""
    hosted, width = mixed.shape
    flat = _at(np.int64(mixed.ctypes.data), (1, hosted * width))
    for j in range(hosted * width):
        flat[0, j] = 0.0
    for k in range(len(links)):
        i, source, weight = links[k]["learner"], links[k]["source"], links[k]["weight"]
        if weight == 0:
            continue
        if source < hosted:
            for j in range(width):
                mixed[i, j] += weight * values[source, j]
        else:
            row = wire[source - hosted, offset:]
            for j in range(width):
                mixed[i, j] += weight * row[j]


@lean_kernel
def _recur(z: Array, previous: Array, mixed: Array, a: float, b: float, c: float) -> None:
    """A step of accelerated gossip, given mixed = P z: z(k+1) = a P z(k) + b z(k) + c z(k-1)."""
    for i in range(z.shape[0]):
        for j in range(z.shape[1]):
            z[i, j], previous[i, j] = a * mixed[i, j] + b * z[i, j] + c * previous[i, j], z[i, j]


@lean_kernel
def mix(plan: Array, links: Array, values: Array, mixed: Array) -> int:
    wire = _at(plan[WIRE], (plan[WIRE_ROWS], plan[WIDTH]))
    if plan[REQUESTS]:
        _pack(plan, wire, 0, values)
        failure = _swap(plan)
        if failure != 0:
            return failure
    _sum(links, wire, 0, values, mixed)
    plan[DONE] += 1
    return 0


@lean_kernel
def gossip(plan: Array, links: Array, z: Array, previous: Array, rows: Array) -> int:
    """A step for each row (a, b, c). A failure leaves the number of its row in the plan."""
    mixed = _at(plan[SCRATCH], (plan[HOSTED], plan[WIDTH]))
    if z.shape != mixed.shape or previous.shape != mixed.shape:
        return BAD_SHAPE
    for k in range(len(rows)):
        failure = mix(plan, links, z, mixed)
        if failure != 0:
            plan[STEP] = k
            return failure
        _recur(z, previous, mixed, rows[k, 0], rows[k, 1], rows[k, 2])
    return 0


@lean_kernel
def _swap_fields(plan: Array, wire: Array, hosted: int, table: Array) -> int:
    """The fields of a :class:`Message`'s table travel side by side."""
    if not plan[REQUESTS]:
        return 0
    offset = 0
    for f in range(len(table)):
        _pack(plan, wire, offset, _at(table[f, 0], (hosted, table[f, 2])))
        offset += table[f, 2]
    return _swap(plan)


@lean_kernel
def mix_fields(plan: Array, links: Array, table: Array) -> int:
    wire, hosted = _at(plan[WIRE], (plan[WIRE_ROWS], plan[WIDTH])), plan[HOSTED]
    failure, offset = _swap_fields(plan, wire, hosted, table), 0
    if failure != 0:
        return failure
    for f in range(len(table)):
        source, out, shape = table[f, 0], table[f, 1], (hosted, table[f, 2])
        if source == out:
            source, whole = plan[SCRATCH], (1, shape[0] * shape[1])
            copy, original = _at(source, whole), _at(out, whole)
            for j in range(whole[1]):
                copy[0, j] = original[0, j]
        _sum(links, wire, offset, _at(source, shape), _at(out, shape))
        offset += shape[1]
    plan[DONE] += 1
    return 0


@lean_kernel
def gossip_fields(plan: Array, links: Array, table: Array, previous: Array, rows: Array) -> int:
    wire, hosted = _at(plan[WIRE], (plan[WIRE_ROWS], plan[WIDTH])), plan[HOSTED]
    if len(previous) != len(table):
        return BAD_SHAPE
    for f in range(len(table)):
        if previous[f, 2] != table[f, 2]:
            return BAD_SHAPE
    for k in range(len(rows)):
        failure, offset = _swap_fields(plan, wire, hosted, table), 0
        if failure != 0:
            plan[STEP] = k
            return failure
        for f in range(len(table)):
            shape = hosted, table[f, 2]
            z, mixed = _at(table[f, 0], shape), _at(plan[SCRATCH], shape)
            _sum(links, wire, offset, z, mixed)
            _recur(z, _at(previous[f, 0], shape), mixed, rows[k, 0], rows[k, 1], rows[k, 2])
            offset += shape[1]
        plan[DONE] += 1
    return 0
