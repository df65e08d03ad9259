"""One-machine online learners, and the ways to run them with delayed feedback."""

BASES = {
    "ader": "mpidooco.algorithms.reduction.bases.ader:Ader",
    "cbce": "mpidooco.algorithms.reduction.bases.restarts:CBCE",
    "delayed-ader": "mpidooco.algorithms.reduction.bases.ader:DelayedAder",
    "eflh": "mpidooco.algorithms.reduction.bases.restarts:EFLH",
    "flh": "mpidooco.algorithms.reduction.bases.restarts:FLH",
    "ogd": "mpidooco.algorithms.reduction.bases.ogd:OGD",
}
