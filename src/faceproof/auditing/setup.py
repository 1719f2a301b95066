"""Describe an audit's data and settings, so that a later audit can tell whether it makes the same comparisons."""

import hashlib
from collections.abc import Iterable, Mapping
from typing import Self

import numpy as np

from faceproof.auditing.keys import Key, key_text
from faceproof.auditing.options import AuditOptions
from faceproof.datasets.protocols import Samples
from faceproof.errors import MediaError
from faceproof.media.opening import content_digest
from faceproof.storage.settings import Section

# These options decide which pairs are compared, and how.
_OPTIONS = ("suite", "quick", "fmr", "unlabelled", "predict", "same_references", "stride", "probes", "seed")
_NAMED_CONDITIONS = 4


class Setup(Section):
    """The checksums depend neither on where the data lies nor on the order of its rows, and they name nobody."""

    data_name: str
    options: dict[str, bool | int | float | str | None]
    conditions: list[str]
    splits: list[str]
    photos: int
    people: int
    photos_sha256: str
    pairs_sha256: str
    groups_sha256: str

    @classmethod
    def of(
        cls,
        name: str,
        options: AuditOptions,
        keys: Iterable[Key],
        samples: Samples,
        roles: Iterable[object],
        splits: Mapping[str, np.ndarray],
    ) -> Self:
        """`roles` holds an item for each probe, reference or pair, and `splits` the groups of each sample."""
        names, people = [samples.key(row) for row in range(len(samples))], stable_people(samples).tolist()
        groups = (
            (split, *item) for split, values in splits.items() for item in zip(names, values.tolist(), strict=True)
        )
        return cls(
            data_name=name,
            options={option: getattr(options, option) for option in _OPTIONS},
            conditions=sorted(map(key_text, keys)),
            splits=sorted(splits),
            photos=len(samples),
            people=len(set(people)),
            photos_sha256=_checksum(zip(names, map(_content, samples.contents or samples.paths), strict=True)),
            pairs_sha256=_checksum([*zip(names, people, strict=True), *roles]),
            groups_sha256=_checksum(groups),
        )

    def setting_changes(self, options: AuditOptions, keys: Iterable[Key]) -> list[str]:
        """Return a sentence for each setting in which a later audit differs from this one."""
        sentences = []
        for option, then in self.options.items():
            if (now := getattr(options, option, then)) != then:
                sentences.append(f"It was made {_flag_words(option, then)}, and this audit {_flag_words(option, now)}.")
        if sentences:  # Those may change the conditions too.
            return sentences
        earlier, later = set(self.conditions), set(map(key_text, keys))
        for owner, names in (("it", sorted(earlier - later)), ("this audit", sorted(later - earlier))):
            if names:
                more = f" and {len(names) - _NAMED_CONDITIONS} more" if len(names) > _NAMED_CONDITIONS else ""
                sentences.append(f"Only {owner} has --condition {', '.join(names[:_NAMED_CONDITIONS])}{more}.")
        return sentences

    def data_changes(self, later: "Setup") -> list[str]:
        """Return a sentence on the first way in which a later audit's data differs from this one's."""
        if self.photos_sha256 != later.photos_sha256:
            then, now = (f"{setup.photos:,} photos of {setup.data_name}" for setup in (self, later))
            return [f"Its data are {then}, and this audit's {now}, which differ in their names or contents."]
        if self.pairs_sha256 != later.pairs_sha256:
            return ["Its data has the same photos, but other identities, roles or pairs."]
        if self.splits != later.splits:
            then, now = ("; ".join(setup.splits) or "nothing" for setup in (self, later))
            return [f"It was split by {then}, and this audit by {now}. Pass the same --by and --metadata."]
        if self.groups_sha256 != later.groups_sha256:
            return [f"Its data has other groups in the columns {'; '.join(self.splits)}."]
        return []


def stable_people(samples: Samples) -> np.ndarray:
    """Return a code (N,) for each row's person, in the order of each person's first file name."""
    order = sorted(range(len(samples)), key=samples.key)
    people = np.empty(len(samples), int)
    people[order] = samples.take(order).people()
    return people


def _content(source: object) -> bytes:
    try:
        return content_digest(source)  # type: ignore[arg-type]
    except MediaError:
        return b""


def _checksum(items: Iterable[object]) -> str:
    return hashlib.sha256("\n".join(sorted(map(ascii, items))).encode()).hexdigest()


def _flag_words(option: str, value: object) -> str:
    flag = "--" + option.replace("_", "-")
    if value is None or value is False:
        return f"without {flag}"
    return f"with {flag}" if value is True else f"with {flag} {value}"
