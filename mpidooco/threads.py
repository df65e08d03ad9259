"""One BLAS thread a rank. The libraries read these when they load, so this module imports nothing."""

ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
