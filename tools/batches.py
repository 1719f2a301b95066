"""One job on many items, on every core."""

from faceproof.parallel.progress import progress
from faceproof.parallel.workers import chunked, map_chunks


def on_each(job, items, label):
    """What `job` gives for each item, without None."""
    done = map_chunks(lambda some: [job(one) for one in some], chunked(items, 8), workers=None)
    return [one for one in progress(done, label, total=len(items)) if one is not None]
