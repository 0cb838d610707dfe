"""Rows done, rate and time left: a bar on a terminal, and a line now and then in a log."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager

from tqdm import tqdm

from fusion.metrics.base import Progress

_SECONDS_BETWEEN_LINES = 15

log = logging.getLogger(__name__)


@contextmanager
def show_progress(action: str, rows: int) -> Iterator[Progress]:
    # The rate is the whole stage's mean, since rows finish in bursts.
    with tqdm(desc=action, total=rows, unit=" rows", smoothing=0, leave=False, disable=None) as bar:
        yield _logged(action, rows) if bar.disable else bar.update


def _logged(action: str, rows: int) -> Progress:
    start = last_line = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, last_line
        done += count
        if done and (now := time.monotonic()) - last_line >= _SECONDS_BETWEEN_LINES:
            last_line, rate = now, done / (now - start)
            left = tqdm.format_interval((rows - done) / rate)
            log.info(f"{action}: {done:,} of {rows:,} rows, {rate:,.1f} rows/s, {left} left")

    return advance
