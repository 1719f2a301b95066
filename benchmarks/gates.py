"""How often a gate fails, on simulated scores: for two equal models, and for a second one that is worse."""

from benchmarks.common import publish
from tests.support.simulated_audits import failure_rates

RUNS, CONDITIONS = 400, 29  # A quick audit has so many conditions.
TOLERANCES = (0, 0.01)
SAMPLES = [(30, 5), (110, 1), (300, 1)]  # These are the people, and the probes of each.
LOSS = 0.5  # In deviations of the impostor scores. It adds about ten points of rejections on average.

if __name__ == "__main__":
    results = {}
    for people, probes in SAMPLES:
        for threshold in ("deployed", "sample"):
            sizes, deployed = (people, probes, CONDITIONS), threshold == "deployed"
            equal = failure_rates(RUNS, TOLERANCES, *sizes, deployed=deployed)
            (worse,) = failure_rates(RUNS // 4, [0.01], *sizes, deployed=deployed, loss=LOSS)
            by_tolerance = dict(zip(map(str, TOLERANCES), equal, strict=True))
            results[f"{people} people, {threshold} threshold"] = {"equal": by_tolerance, "worse": worse}
    publish("gates", results)
