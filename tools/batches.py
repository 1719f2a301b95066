"""Run one job on many items, on every core."""

from faceproof.parallel.progress import progress
from faceproof.parallel.workers import chunked, map_chunks


def on_each(job, items, label):
    """Return what `job` gives for each item, in order. Results that are None are left out."""
    results = map_chunks(lambda chunk: [job(item) for item in chunk], chunked(items, 8), workers=None)
    return [result for result in progress(results, label, total=len(items)) if result is not None]
