"""Learning from raw records, each learner at its own pace: for `Learner` and for `mpidooco serve`."""
