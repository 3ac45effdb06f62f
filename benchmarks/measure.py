"""Time one workload in this process: ``python -m benchmarks.measure MODULE.FUNCTION OPTIONS_AS_JSON``."""

import importlib
import json
import resource
import statistics
import sys
import time


def median_seconds(call, budget=1.5):
    """The median time of a call after a warm-up, over at least three calls and about ``budget`` seconds."""
    call()
    times, start = [], time.perf_counter()
    while len(times) < 3 or time.perf_counter() - start < budget:
        before = time.perf_counter()
        call()
        times.append(time.perf_counter() - before)
    return statistics.median(times)


if __name__ == "__main__":
    module, _, function = sys.argv[1].rpartition(".")
    seconds = median_seconds(
        getattr(importlib.import_module(f"benchmarks.{module}"), function)(**json.loads(sys.argv[2]))
    )
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"seconds": seconds, "mib": peak}))
