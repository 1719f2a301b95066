"""Learn principal components and their joint distribution from the fits. No person's coefficients are kept."""

import numpy as np

from faceproof.synth.head_model import LinearSpace, Population
from tools.head_model.albedo import LUMA

_SHAPE_RANK = 150
_POSTERIOR_SHARE = 0.45  # photos leave much of a shape open, and the fits are all too average there
_SHRINKAGE = 0.6  # the share of a covariance that is kept, as much of it is chance among so few people
_HUE_SHARE = 0.45
_AGE_SPAN = 60  # years that the ageing components stand for


def quantised(mean, rows):
    rows = rows.reshape(len(rows), -1)
    scales = np.maximum(np.abs(rows).max(axis=1), 1e-9) / 127
    return LinearSpace(mean.astype(np.float32), np.rint(rows / scales[:, None]).astype(np.int8), scales)


def _components(rows, weights, rank):
    """Return the principal components of rows' × rows under vertex weights, and each row's coefficients."""
    weighted = (rows * np.sqrt(weights)[:, None]).reshape(len(rows), -1)
    mixtures = np.linalg.eigh(weighted @ weighted.T)[1][:, ::-1][:, :rank]
    mixtures = mixtures * np.sign(mixtures[np.abs(mixtures).argmax(axis=0), np.arange(rank)])
    return np.tensordot(mixtures.T, rows, 1), mixtures


def _matrix_root(covariance):
    values, vectors = np.linalg.eigh(covariance)
    return vectors * np.sqrt(np.where(values > 1e-9, values, 0)) @ vectors.T


def _with_damped_hues(albedos, design):
    """Reduce differences in hue, as a Gaussian mirrors them: for each red lipstick it would give green lips."""
    residuals = albedos - np.tensordot(design @ np.linalg.pinv(design), albedos, 1)
    mean = albedos.mean(axis=0)
    hue = residuals - mean * ((residuals @ LUMA) / np.maximum(mean @ LUMA, 1e-3))[..., None]
    return albedos - (1 - _HUE_SHARE) * hue


def learn_spaces(fits, prior, shape_weights, shape_ageing, albedos, colour_weights, colour_ageing, tones, sexes):
    """Return the shape space, the colour space and the population. Ageing comes first in each space."""
    count, shapes = len(fits), np.array([fit.shape for fit in fits])
    brightness = tones @ LUMA
    albedos = _with_damped_hues(albedos, np.c_[sexes == 0, sexes == 1, brightness])
    posterior = _POSTERIOR_SHARE * np.mean([fit.posterior for fit in fits], axis=0)
    posterior_rows = np.tensordot(_matrix_root(posterior), prior, 1)
    rows = np.concatenate([(shapes - shapes.mean(axis=0)) / np.sqrt(count), posterior_rows])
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
    residuals = people - design @ effects
    residuals[:, ~in_shape] /= np.interp(darkness, (0, 1), contrast)[:, None]

    roots = []
    for sex in (0, 1):
        # Colour varies within the sex alone, or women would get a share of the beards.
        within_sex = np.cov(residuals[sexes == sex].T)
        covariance = np.where(in_shape[:, None] == in_shape, within_sex, _SHRINKAGE * within_sex)
        shape_block = np.ix_(in_shape, in_shape)
        pooled = np.cov(residuals.T)[shape_block]
        covariance[shape_block] = _SHRINKAGE * within_sex[shape_block] + (1 - _SHRINKAGE) * pooled
        covariance[2 : shape.rank, 2 : shape.rank] += mixtures[count:].T @ mixtures[count:]
        roots.append(_matrix_root(covariance))
    per_year = np.zeros((2, people.shape[1]))
    per_year[0, 0] = per_year[1, 1] = per_year[:, shape.rank] = 1 / _AGE_SPAN
    return shape, colour, Population(effects[:2], np.array(roots), per_year, effects[2], contrast)
