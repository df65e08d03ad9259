"""One-machine online learners, and the ways to run them with delayed feedback."""

BASES = {
    "ader": "mpidooco.learners.ader:Ader",
    "cbce": "mpidooco.learners.restarts:CBCE",
    "delayed-ader": "mpidooco.learners.ader:DelayedAder",
    "eflh": "mpidooco.learners.restarts:EFLH",
    "flh": "mpidooco.learners.restarts:FLH",
    "ogd": "mpidooco.learners.ogd:OGD",
}
