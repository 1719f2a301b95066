"""Seeded image degradations, for audits, training and the generator.

To add a condition, write a function `(image, frame, level, region, rng) -> image` in the module of its family, and give
it a `Kind` in `conditions.KINDS`. The function takes and returns RGB uint8 (H, W, 3), leaves its input unchanged, and
takes all randomness from `rng`. An occluder is drawn with `frame.paint`.
"""
