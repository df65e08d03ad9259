"""Losses, domains and the built-in problems."""

#: Each is a class or function ``(request, *, options...) -> Problem``.
PROBLEMS = {
    "drifting-regression": "mpidooco.problems.drifting:drifting_regression",
    "drifting-classification": "mpidooco.problems.drifting:drifting_classification",
    "regression": "mpidooco.problems.regression:regression",
    "kernel-regression": "mpidooco.problems.regression:kernel_regression",
    "target-tracking": "mpidooco.problems.targets:target_tracking",
    "constrained-regression": "mpidooco.problems.regression:ConstrainedRegression",
    "vehicle-charging": "mpidooco.problems.markets:VehicleCharging",
    "target-surrounding": "mpidooco.problems.targets:TargetSurrounding",
    "nash-cournot": "mpidooco.problems.markets:NashCournot",
    "lower-bound": "mpidooco.problems.lower_bound:lower_bound",
    "clicks": "mpidooco.problems.clicks:clicks",
}
