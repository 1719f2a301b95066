"""Which faces each step sees. That follows from the seed and the step alone, so resuming needs no state."""

from typing import NamedTuple

import numpy as np

from faceproof.datasets.crops import Crops
from faceproof.errors import DatasetError
from faceproof.metrics.labels import rows_by_label
from faceproof.training.recipe import MIN_FACES

_PURPOSES = ("order", "faces", "augment", "torch", "held out")
_FACES_PER_PERSON = 10
_PEOPLE_TO_CALIBRATE = 5


def random_for(purpose: str, seed: int, *indices: int) -> np.random.Generator:
    """Return a generator that is independent of those for any other purpose, seed or indices."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_PURPOSES.index(purpose), *indices)))


class Sampler:
    """Draws batches of samples (groups, `per_person`), in which each group shows one person.

    With groups of one, each epoch shows every face once. With larger ones, people take turns, however many photos
    they have, and a person's faces repeat within a group only if there are too few.
    """

    def __init__(self, people: np.ndarray, batch: int, per_person: int, seed: int, stage: int) -> None:
        self._groups = batch // per_person
        self._per_person, self._seed, self._stage = per_person, seed, stage
        self._rows_of = rows_by_label(people) if per_person > 1 else []
        self._count = len(self._rows_of) or len(people)
        self._epoch, self._order = -1, np.empty(0, int)

    def rows(self, step: int) -> np.ndarray:
        chosen = [self._shuffled(position) for position in range(step * self._groups, (step + 1) * self._groups)]
        if self._per_person == 1:
            return np.array(chosen)[:, None]
        rng = random_for("faces", self._seed, self._stage, step)
        return np.array([np.resize(rng.permutation(self._rows_of[person]), self._per_person) for person in chosen])

    def _shuffled(self, position: int) -> int:
        epoch, within = divmod(position, self._count)
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = random_for("order", self._seed, self._stage, epoch).permutation(self._count)
        return int(self._order[within])


class Split(NamedTuple):
    """The rows to train on, and those to validate on."""

    training: np.ndarray
    validation: np.ndarray


def hold_out_people(people: np.ndarray, limit: int, name: str) -> Split:
    """Hold out a fifth of the people, up to `limit`. They are the same for every seed, so runs can be compared."""
    count = len(np.unique(people))
    if count < 4:
        raise DatasetError(
            f"{name} has faces of {count} people. Training needs at least four: two to learn, and two to validate on."
        )
    wanted = max(count // 5, _PEOPLE_TO_CALIBRATE) if count >= _PEOPLE_TO_CALIBRATE + 2 else 2
    validation = validation_rows(people, min(wanted, limit), name)
    return Split(np.flatnonzero(~np.isin(people, people[validation])), validation)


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
    return Split(np.sort(training[: max_faces - count] if max_faces else training), np.sort(held_out))


def validation_rows(people: np.ndarray, limit: int, name: str) -> np.ndarray:
    """Choose up to ten faces each of up to `limit` people. Those who have a genuine pair come first."""
    groups = rows_by_label(people)
    groups = [groups[index] for index in random_for("held out", 0).permutation(len(groups))]
    chosen = sorted(groups, key=lambda rows: len(rows) < 2)[:limit]
    if len(chosen) < 2 or sum(len(rows) - 1 for rows in chosen) < 2:
        raise DatasetError(f"Validation needs two people with several faces each, and {name} has fewer.")
    spread = [rows[np.linspace(0, len(rows) - 1, min(len(rows), _FACES_PER_PERSON)).astype(int)] for rows in chosen]
    return np.sort(np.concatenate(spread))
