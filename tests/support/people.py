"""Made-up "people" for a model that sees only coarse colours: quick, and as error-prone as a test wants."""

import numpy as np

from faceproof.media.images import write_image

PEOPLE = 40  # The fixture `model` of the audit's tests has so many.


def write_people(folder, people=12, photos=3, spread=20):
    """Aligned crops `folder/PERSON/N.png`."""
    for person in range(people):
        rng = np.random.default_rng(person)
        look = rng.integers(30, 220, (7, 7, 3))
        for photo in range(photos):
            cells = np.clip(look + rng.integers(-spread, spread, look.shape), 0, 255).astype(np.uint8)
            write_image(f"{folder}/{person}/{photo}.png", cells.repeat(16, axis=0).repeat(16, axis=1))
