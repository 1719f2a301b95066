import itertools
import threading

import pytest

from faceproof.parallel.read_ahead import read_ahead
from faceproof.parallel.worker_state import as_worker, in_worker


def test_items_and_then_the_error_come_in_their_order():
    def failing():
        yield from range(5)
        raise ValueError("damaged")

    seen = []
    with pytest.raises(ValueError, match="damaged"):
        seen.extend(read_ahead(failing(), 3))
    assert seen == [0, 1, 2, 3, 4]


def test_a_reader_that_stops_early_closes_the_source_and_ends_the_thread():
    made, threads = [], threading.active_count()

    def endless():
        try:
            for number in itertools.count():
                made.append(number)
                yield number
        finally:
            made.append("closed")

    stream = read_ahead(endless(), 3)
    assert next(stream) == 0
    stream.close()
    assert made[-1] == "closed"
    assert len(made) <= 5
    assert threading.active_count() == threads


def test_the_thread_knows_that_it_belongs_to_a_worker():
    with as_worker():
        assert list(read_ahead((in_worker() for _ in range(2)), 1)) == [True, True]
