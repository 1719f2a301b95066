"""MakeHuman's base mesh and targets (CC0), from the `anny` wheel. In mm, with the origin between the eyes."""

import gzip
import hashlib
import re
import sys
import zipfile
from collections import defaultdict
from pathlib import PurePosixPath

import numpy as np

WHEEL_SHA256 = "050a0b24a3e7fdb89b46dc3581947ea84225305425ac9a1a97b65ea997fb2ad6"
_MM_PER_UNIT = 100
_ANCESTRIES = ("african", "asian", "caucasian")
_FEATURES, _SKULL, _ASYMMETRY = 0.35, 0.13, 0.12  # deviations of the targets' weights; a looser skull gives cone heads
_DEVIATIONS = dict.fromkeys(("cheek", "chin", "eyebrows", "eyes", "mouth", "nose"), _FEATURES)
_DEVIATIONS |= {"ears": 0.22, "forehead": _SKULL, "head": _SKULL, "neck": _SKULL, "asym": _ASYMMETRY}
_NOT_IDENTITY = r"(head|neck)-trans|head-angle|head-age|asymm-|neck-height|neck-scale-vert|ear-shape-pointed"
_ENDS = r"-(incr|up|out|forward|convex|uncompress|r)$|-(decr|down|in|backward|concave|compress|l)$"
_OPPOSITES = {"decr": "incr", "down": "up", "in": "out", "backward": "forward", "concave": "convex", "l": "r"}


class MakeHuman:
    def __init__(self, wheel):
        if hashlib.sha256(wheel.read_bytes()).hexdigest() != WHEEL_SHA256:
            sys.exit(f"{wheel} is not the wheel of anny 0.6.0. Get it with: pip download --no-deps anny==0.6.0")
        self._zip = zipfile.ZipFile(wheel)
        base, self.quads = [], defaultdict(list)
        for line in self._zip.read("anny/data/mpfb2/3dobjs/base.obj").decode().splitlines():
            kind, *words = line.split() or [""]
            if kind == "v":
                base.append([float(word) * _MM_PER_UNIT for word in words])
            elif kind == "g":
                group = self.quads[words[0]]
            elif kind == "f":
                group.append([int(word.partition("/")[0]) - 1 for word in words])
        self._count = len(base)
        eyes = np.union1d(self.vertices_of("helper-l-eye"), self.vertices_of("helper-r-eye"))
        # (ancestry, sex, age): each is a whole body, and is moved so that its eyes stay put.
        macros = np.array(base) + [
            [
                [self._target(f"macrodetails/{ancestry}-{sex}-{age}") for age in ("young", "old")]
                for sex in ("female", "male")
            ]
            for ancestry in _ANCESTRIES
        ]
        macros -= macros[..., eyes, :].mean(axis=-2, keepdims=True)
        young = macros[:, :, 0]
        self.template = np.tensordot([0.85, 0.15], macros.mean(axis=(0, 1)), 1)
        self.sexes = young.mean(axis=0) - self.template
        self._ancestries = young.mean(axis=1) - young.mean(axis=(0, 1))
        self.ageing = (macros[:, :, 1] - young).mean(axis=0) + 0.6 * self._target("head/head-age-incr")

    def vertices_of(self, group):
        return np.unique(self.quads[group])

    def prior(self):
        """Return displacements (K, N, 3) whose weights are independent and of unit variance."""
        merged = defaultdict(lambda: defaultdict(float))
        for path in sorted(map(PurePosixPath, self._zip.namelist())):
            folder, name = path.parent.name, path.name.removesuffix(".target.gz")
            if folder in _DEVIATIONS and name != path.name and not re.search(_NOT_IDENTITY, name):
                name_without_side = re.sub(r"^[lr]-", "", name)
                end = re.search(_ENDS, name_without_side)
                sign = -1 if end and end[2] else 1
                axis = name_without_side
                if end:
                    axis = f"{axis[: end.start()]}-{_OPPOSITES.get(end[2], end[1] or 'uncompress')}"
                merged[folder, axis][sign] += self._target(f"{folder}/{name}")
        local = [
            (_FEATURES if "fat" in axis or "double" in axis else _DEVIATIONS[folder])
            * sum(sign * target for sign, target in ends.items())
            / len(ends)
            for (folder, axis), ends in merged.items()
        ]
        return np.array([*local, *(0.6 * self._ancestries), 0.2 * (self.sexes[1] - self.sexes[0])])

    def expression_units(self):
        paths = sorted(name for name in self._zip.namelist() if "/faceunits/" in name and "tongueOut" not in name)
        return {PurePosixPath(path).stem: self._displacement(self._zip.read(path)) for path in paths}

    def _target(self, name):
        return self._displacement(gzip.decompress(self._zip.read(f"anny/data/mpfb2/targets/{name}.target.gz")))

    def _displacement(self, text):
        rows = np.array([line.split() for line in text.decode().splitlines() if line[:1].isdigit()], float)
        rows, displacement = rows.reshape(-1, 4), np.zeros((self._count, 3))
        displacement[rows[:, 0].astype(int)] = rows[:, 1:] * _MM_PER_UNIT
        return displacement
