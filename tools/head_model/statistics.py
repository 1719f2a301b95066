"""From fitted people to principal components and their joint distribution. No person's coefficients are kept."""

import numpy as np

from faceproof.synth.model import LinearSpace, Population
from tools.head_model.colouring import LUMA

_SHAPE_RANK = 150
_POSTERIOR_SHARE = 0.45  # photos leave much of a shape open, and the fits are all too average there
_TOGETHER = 0.6  # of the sample's covariance between shape and colour, much of which is chance among so few people
_HUE_SHARE = 0.45
_AGE_SPAN = 60  # years that the ageing components stand for


def quantised(mean, rows):
    rows = rows.reshape(len(rows), -1)
    scales = np.maximum(np.abs(rows).max(axis=1), 1e-9) / 127
    return LinearSpace(mean.astype(np.float32), np.rint(rows / scales[:, None]).astype(np.int8), scales)


def _components(rows, weights, rank):
    """Principal components of the covariance rows' × rows, under vertex weights; and each row's coefficients."""
    weighted = (rows * np.sqrt(weights)[:, None]).reshape(len(rows), -1)
    mixtures = np.linalg.eigh(weighted @ weighted.T)[1][:, ::-1][:, :rank]
    mixtures = mixtures * np.sign(mixtures[np.abs(mixtures).argmax(axis=0), np.arange(rank)])
    return np.tensordot(mixtures.T, rows, 1), mixtures


def _root(covariance):
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.where(values > 1e-9, values, 0)) @ vectors.T


def _with_calmer_hues(albedos, design):
    """A Gaussian mirrors every deviation: for each red lipstick it would give green lips."""
    left = albedos - np.tensordot(design @ np.linalg.pinv(design), albedos, 1)
    hue = left - albedos.mean(axis=0) * ((left @ LUMA) / np.maximum(albedos.mean(axis=0) @ LUMA, 1e-3))[..., None]
    return albedos - (1 - _HUE_SHARE) * hue


def learn(fits, prior, shape_weights, shape_ageing, albedos, colour_weights, colour_ageing, tones, sexes):
    """The shape space, the colour space and the population. Ageing comes first in each space."""
    count, shapes = len(fits), np.array([fit.shape for fit in fits])
    brightness = tones @ LUMA
    albedos = _with_calmer_hues(albedos, np.c_[sexes == 0, sexes == 1, brightness])
    open_part = np.tensordot(_root(_POSTERIOR_SHARE * np.mean([fit.posterior for fit in fits], axis=0)), prior, 1)
    rows = np.concatenate([(shapes - shapes.mean(axis=0)) / np.sqrt(count), open_part])
    shape_basis, mixtures = _components(rows, shape_weights, _SHAPE_RANK)
    colour_rows = (albedos - albedos.mean(axis=0)) / np.sqrt(count)
    colour_basis, colour_mixtures = _components(colour_rows, colour_weights, count - 1)
    shape = quantised(shapes.mean(axis=0), np.concatenate([shape_ageing, shape_basis]))
    colour = quantised(albedos.mean(axis=0), np.concatenate([colour_ageing[None], colour_basis]))
    people = np.sqrt(count) * np.c_[np.zeros((count, 2)), mixtures[:count], np.zeros(count), colour_mixtures]
    in_shape = np.arange(people.shape[1]) < shape.rank

    lightest, darkest = np.quantile(brightness, [0.88, 0.04])
    darkness = (brightness - lightest) / (darkest - lightest)
    contrast = np.array([lightest, darkest]) / brightness.mean()
    design = np.c_[sexes == 0, sexes == 1, darkness - 0.5]
    effects = np.linalg.lstsq(design, people, rcond=None)[0]
    left = people - design @ effects
    left[:, ~in_shape] /= np.interp(darkness, (0, 1), contrast)[:, None]

    roots = []
    for sex in (0, 1):
        # Colour varies within the sex alone, or women would get a share of the beards.
        own = np.cov(left[sexes == sex].T)
        covariance = np.where(in_shape[:, None] == in_shape, own, _TOGETHER * own)
        shape_block = np.ix_(in_shape, in_shape)
        covariance[shape_block] = _TOGETHER * own[shape_block] + (1 - _TOGETHER) * np.cov(left.T)[shape_block]
        covariance[2 : shape.rank, 2 : shape.rank] += mixtures[count:].T @ mixtures[count:]
        roots.append(_root(covariance))
    per_year = np.zeros((2, people.shape[1]))
    per_year[0, 0] = per_year[1, 1] = per_year[:, shape.rank] = 1 / _AGE_SPAN
    return shape, colour, Population(effects[:2], np.array(roots), per_year, effects[2], contrast)
