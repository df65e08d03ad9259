"""The compiled half of an exchange: pack the rows, start mpi4py's persistent requests, wait, and average.

The kernels call MPI through addresses passed in ``plan``, so that they can be cached on disk whatever
the library, and a whole stretch of gossip costs one Python call.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mpidooco.arrays import Array, lean_kernel

# The entries of a plan. From OUTGOING on it lists the hosted rows to copy to the head of the wire.
STARTALL, TESTALL, WTIME, YIELD, REQUESTS, HANDLES, STATUSES, STEP, FLAG, DONE, OUTGOING = range(11)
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
def mix(plan: Array, links: Array, wire: Array, mixed: Array, values: Array) -> int:
    """mixed = P @ values. Sums run in the order of the learners, so placement changes no bit."""
    hosted, width = mixed.shape
    if len(values) != hosted:
        return BAD_SHAPE
    if plan[REQUESTS]:
        for k in range(len(plan) - OUTGOING):
            source = plan[OUTGOING + k]
            for j in range(width):
                wire[k, j] = values[source, j]
        failure = _swap(plan)
        if failure != 0:
            return failure
    for i in range(hosted):
        for j in range(width):
            mixed[i, j] = 0.0
    for k in range(len(links)):
        i, source, weight = links[k]["learner"], links[k]["source"], links[k]["weight"]
        if weight == 0:
            continue
        if source < hosted:
            for j in range(width):
                mixed[i, j] += weight * values[source, j]
        else:
            for j in range(width):
                mixed[i, j] += weight * wire[source - hosted, j]
    plan[DONE] += 1
    return 0


@lean_kernel
def gossip(
    plan: Array, links: Array, wire: Array, mixed: Array, z: Array, previous: Array, rows: Array
) -> int:
    """z(k+1) = a P z(k) + b z(k) + c z(k-1), for each row (a, b, c). A failure leaves its k in the plan."""
    if previous.shape != z.shape:
        return BAD_SHAPE
    for k in range(len(rows)):
        failure = mix(plan, links, wire, mixed, z)
        if failure != 0:
            plan[STEP] = k
            return failure
        a, b, c = rows[k, 0], rows[k, 1], rows[k, 2]
        for i in range(z.shape[0]):
            for j in range(z.shape[1]):
                z[i, j], previous[i, j] = a * mixed[i, j] + b * z[i, j] + c * previous[i, j], z[i, j]
    return 0
