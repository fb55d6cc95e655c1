"""Benchmarks. `docs/benchmarks.md` has their commands and figures."""

import os

# Every contender gets one thread for its linear algebra, unless the caller says otherwise.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
