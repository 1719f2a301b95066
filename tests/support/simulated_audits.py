"""Ledgers of made-up models, from scores that are drawn and not computed, to count how often a comparison errs."""

import numpy as np

from faceproof.auditing.comparison import compare
from faceproof.auditing.keys import CLEAN_KEY
from faceproof.auditing.tallies import Contender, Ledger, Trials
from faceproof.metrics.paired import ThresholdNoise
from faceproof.metrics.verification import is_supported, threshold_at

FMR, DEPLOYED_THRESHOLD = 1e-3, 3.1
GROUPS = 3


def simulated_pair(rng, people, probes, conditions, *, deployed, correlation=0.7, loss=0):
    """Return two models whose scores have the same distribution, except that the second's genuine ones lose `loss`.

    Impostor scores are standard normal. Some people are hard and some resemble many, partly for both models alike.
    """
    person = np.repeat(np.arange(people), probes)
    rows, others = np.nonzero(person[:, None] != np.arange(people))

    def draw(*shape):
        shared, own = rng.standard_normal(shape), rng.standard_normal((2, *shape))
        return correlation**0.5 * shared + (1 - correlation) ** 0.5 * own

    lambs = draw(people)
    impostors = 0.25 * (lambs[:, person[rows]] + lambs[:, others]) + 0.935 * draw(len(rows))
    hardness = draw(people)[:, person] + 0.5 * draw(len(person))
    genuines = np.linspace(6, 2.5, conditions)[:, None] + hardness[:, None] + 0.7 * draw(conditions, len(person))
    genuines[1] -= loss
    models = []
    for name, impostor, genuine in zip("ab", impostors, genuines, strict=True):
        strangers = Trials(impostor, (person[rows], others))
        ledger = Ledger(DEPLOYED_THRESHOLD, ThresholdNoise(0, np.zeros(people)))
        if not deployed:
            rate = FMR if is_supported(FMR, len(impostor)) else 0
            ledger = Ledger(threshold_at(impostor, rate), ThresholdNoise.of(impostor, *strangers.people, rate, people))
        nobody = Trials(np.zeros(0), (np.zeros(0, int),) * 2)
        for index, scores in enumerate(genuine):
            key = ("noise", "", index) if index else CLEAN_KEY
            ledger.add(key, Trials(scores, (person,)), nobody if index else strangers)
            for group in range(GROUPS):
                members = person % GROUPS == group
                ledger.add(key, Trials(scores[members], (person[members],)), nobody, "group", str(group))
        models.append(Contender(name, ledger, "", None, None))
    return tuple(models)


def failure_rates(runs, tolerances, *arguments, **options):
    """Return the share of gates that fail at each tolerance."""
    rng, failures = np.random.default_rng(0), np.zeros(len(tolerances))
    for _ in range(runs):
        pair = simulated_pair(rng, *arguments, **options)
        (comparison,) = compare([pair], list(pair[0].ledger.counts))
        failures += [bool(comparison.worse(tolerance)) for tolerance in tolerances]
    return (failures / runs).tolist()
