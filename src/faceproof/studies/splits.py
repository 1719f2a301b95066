"""A bias study's pictures, and which of them each case trains and tests on."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from faceproof.datasets.heads import Heads
from faceproof.datasets.pictures import IDENTITY, Columns, Photos, Pictures, SplitPictures, columns_of, held_out
from faceproof.datasets.pose_and_light import read_posed
from faceproof.errors import ConfigError, DatasetError, warn
from faceproof.storage.settings import merged
from faceproof.studies.options import StudyOptions
from faceproof.studies.rules import copies_per_row, find_axis, matching
from faceproof.studies.settings import BiasStudy
from faceproof.synth.config_files import with_paths_from

GROUP = "group"
_MAX_UNBINNED_VALUES, _BINS = 40, 15
_BACKGROUNDS = {"cpu": (20, 4), "converged": (20, 4), "paper": (50, 50)}  # for training and for tests


@dataclass(frozen=True, eq=False)
class Split:
    columns: Columns  # the pictures' own, and their people's group; an axis of measured values is binned
    axes: list[str]
    training: SplitPictures
    test: SplitPictures
    unreadable_tests: np.ndarray  # the rows of test photos that cannot be read, which count as not recognised


class Splitter:
    """Splits the pictures for each case. Cases that need the same pictures share them."""

    def __init__(self, study: BiasStudy, options: StudyOptions) -> None:
        self._study, self._options = study, options
        training, test = (1, 1) if study.data.photos else _BACKGROUNDS[options.preset]
        self._training_copies = study.data.backgrounds or training
        self._test_copies = study.data.test_backgrounds or test
        self._opened: dict[str, Pictures] = {}

    def split(self, name: str, size: int) -> Split:
        """Return the split of the case `name`, with pictures of `size` pixels."""
        study, case = self._study, self._study.cases[name]
        key = ascii((case.generator, size))
        pictures = self._opened[key] = self._opened.get(key) or self._open(case.generator, size)
        columns = pictures.columns | _groups(study, pictures.columns[IDENTITY])
        axes = list(dict.fromkeys(find_axis(axis, columns) for axis in study.axes))
        tested = matching(study.test, columns) & pictures.for_tests
        allowed = pictures.readable & pictures.for_training
        if isinstance(pictures, Photos):
            tested = tested if study.test else held_out(columns, axes, study.data.test_share)
            duplicates = np.isin(pictures.contents, pictures.contents[tested]) & allowed & ~tested
            if duplicates.any():
                warn(f"Copies of test photos are not trained on: {duplicates.sum():,} found.")
            allowed = allowed & ~tested & ~duplicates
        if not tested.any():
            raise ConfigError("No picture is left to test on. Widen `test`, or add photos.")
        copies = copies_per_row(case.train, columns, allowed, self._training_copies)
        if len(lacking := np.setdiff1d(columns[IDENTITY], columns[IDENTITY][copies > 0])):
            others = f" and {len(lacking) - 1} more" if len(lacking) > 1 else ""
            raise ConfigError(
                f'The case "{name}" leaves {lacking[0]}{others} without training images. Widen its `train` rule'
                + (", or narrow `test`: what it chooses is never trained on." if study.test else ".")
            )
        training = SplitPictures(pictures, copies, for_test=False)
        test = SplitPictures(pictures, tested * self._test_copies, for_test=True)
        columns |= {axis: _binned(columns[axis]) for axis in axes}
        return Split(columns, axes, training, test, np.flatnonzero(tested & ~pictures.readable))

    def _open(self, changes: dict[str, Any], size: int) -> Pictures:
        data = self._study.data
        if data.photos is None:
            settings = with_paths_from(self._options.study_folder, merged(data.generator or {}, changes, 1))
            if "size" in settings:
                raise ConfigError("Pictures are rendered at the networks' size. Set `training.size` instead.")
            return Heads(settings, size, max(self._training_copies, self._test_copies))
        protocol = read_posed(path := self._options.require_data(data.photos, is_main=True))
        if data.layout not in (None, protocol.layout):
            raise DatasetError(f"{path} holds {protocol.layout}, and the study needs the layout of {data.layout}.")
        columns = columns_of(protocol.samples)
        kept = matching(data.only, columns)
        kept &= np.isin(columns[IDENTITY], np.unique(columns[IDENTITY][kept])[: data.identities])
        if not kept.any():
            raise ConfigError(f"`data.only` leaves no photo of {path}.")
        samples = protocol.samples.take(np.flatnonzero(kept))
        return Photos(protocol.name, samples, size, data.crop, self._options.workers)


def _binned(column: np.ndarray) -> np.ndarray:
    """Measured angles differ from photo to photo, so each goes to the nearest of a few round values."""
    if column.dtype.kind == "U" or len(values := np.unique(column[np.isfinite(column)])) <= _MAX_UNBINNED_VALUES:
        return column
    width = np.ptp(values) / _BINS
    step = min(step for step in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(width)) if step >= 0.75 * width)
    return (np.round(column / step) * step).round(10) + 0.0  # Adding zero turns -0.0 into 0.0.


def _groups(study: BiasStudy, identities: np.ndarray) -> Columns:
    """Return the column `group`, if the study has groups.

    Groups that list their people are filled first. Each share then takes the next people, in the order of names.
    """
    people, person_of_row = np.unique(identities, return_inverse=True)
    group_of = dict.fromkeys(people.tolist(), "")
    for name, members in study.groups.items():
        for person in map(str, members if isinstance(members, tuple) else ()):
            if group_of.get(person) != "":
                cause = f'is in "{group_of[person]}" too' if person in group_of else "the data lacks"
                raise ConfigError(f'The group "{name}" names "{person}", who {cause}.')
            group_of[person] = name
    ungrouped, start = [person for person, group in group_of.items() if not group], 0.0
    for name, share in study.groups.items():
        if not isinstance(share, tuple):
            if (end := start + share) > 1 + 1e-9:
                raise ConfigError("The shares in `groups` add up to more than 1.")
            group_of |= dict.fromkeys(ungrouped[round(start * len(people)) : round(end * len(people))], name)
            start = end
    return {GROUP: np.array([group or "others" for group in group_of.values()])[person_of_row]} if study.groups else {}
