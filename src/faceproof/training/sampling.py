"""Which faces each step sees. That follows from the seed and the step alone, so resuming needs no state."""

import itertools
from collections.abc import Iterator

import numpy as np

from faceproof.datasets.crops import Crops
from faceproof.errors import DatasetError
from faceproof.metrics.labels import rows_by_label
from faceproof.parallel.workers import chunked
from faceproof.training.recipe import MIN_FACES, Recipe

_PURPOSES = ("order", "faces", "augment", "torch", "held out")
_FACES_PER_PERSON = 10
_PEOPLE_TO_CALIBRATE = 5

Split = tuple[np.ndarray, np.ndarray]  # The rows to train on, and those to validate on.


def random_for(purpose: str, seed: int, *indices: int) -> np.random.Generator:
    """Return a generator that is independent of those for any other purpose, seed or indices."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_PURPOSES.index(purpose), *indices)))


def sample_batches(people: np.ndarray, stage: Recipe, number: int, first_step: int) -> Iterator[np.ndarray]:
    """Yield the samples (groups, `per_person`) of each step of stage `number`. Each group shows one person.

    With groups of one, each epoch shows every face once. With larger ones, people take turns, however many photos
    they have, and a person's faces repeat within a group only if there are too few.
    """
    rows_of = rows_by_label(people) if stage.per_person > 1 else []
    epoch_size, groups = len(rows_of) or len(people), stage.batch // stage.per_person
    first_epoch, skipped = divmod(first_step * groups, epoch_size)
    rngs = (random_for("order", stage.seed, number, epoch) for epoch in itertools.count(first_epoch))
    order = (index for rng in rngs for index in rng.permutation(epoch_size))
    for step, chosen in enumerate(chunked(itertools.islice(order, skipped, None), groups), first_step):
        if stage.per_person == 1:
            yield np.array(chosen)[:, None]
        else:
            rng = random_for("faces", stage.seed, number, step)
            yield np.array([np.resize(rng.permutation(rows_of[person]), stage.per_person) for person in chosen])


def hold_out_people(people: np.ndarray, limit: int, name: str) -> Split:
    """Hold out a fifth of the people, up to `limit`. They are the same for every seed, so runs can be compared."""
    count = len(np.unique(people))
    if count < 4:
        raise DatasetError(
            f"{name} has faces of {count} people. Training needs at least four: two to learn, and two to validate on."
        )
    wanted = max(count // 5, _PEOPLE_TO_CALIBRATE) if count >= _PEOPLE_TO_CALIBRATE + 2 else 2
    validation = validation_rows(people, min(wanted, limit), name)
    return np.flatnonzero(~np.isin(people, people[validation])), validation


def hold_out_faces(crops: Crops, limit: int, max_faces: int | None) -> Split:
    """Hold out a fifth of the faces, up to `limit`, for a task without labels. Both parts total at most `max_faces`.

    Where enough people are named, the held-out faces are one each of people who are not trained on.
    """
    if len(crops) < MIN_FACES:
        left_out = f" {len(crops.failures)} more images gave none. {crops.failures[0].error}" if crops.failures else ""
        raise DatasetError(
            f"{crops.name} has {len(crops)} faces. At least {MIN_FACES} are needed, and thousands to do well.{left_out}"
        )
    people = crops.people if len(np.unique(crops.people)) >= MIN_FACES else np.arange(len(crops))
    order = random_for("held out", 0).permutation(len(crops))
    first_faces = np.unique(people[order], return_index=True)[1]
    count = min(limit, len(first_faces) // 5, (max_faces or len(crops)) // 5)
    held_out = order[random_for("held out", 2).permutation(first_faces)[:count]]
    training = order[~np.isin(people[order], people[held_out])]
    return np.sort(training[: max_faces - count] if max_faces else training), np.sort(held_out)


def validation_rows(people: np.ndarray, limit: int, name: str) -> np.ndarray:
    """Choose up to ten faces each of up to `limit` people. Those who have a genuine pair come first."""
    groups = rows_by_label(people)
    groups = [groups[index] for index in random_for("held out", 0).permutation(len(groups))]
    chosen = sorted(groups, key=lambda rows: len(rows) < 2)[:limit]
    if len(chosen) < 2 or sum(len(rows) - 1 for rows in chosen) < 2:
        raise DatasetError(f"Validation needs two people with several faces each, and {name} has fewer.")
    spread = [rows[np.linspace(0, len(rows) - 1, min(len(rows), _FACES_PER_PERSON)).astype(int)] for rows in chosen]
    return np.sort(np.concatenate(spread))
