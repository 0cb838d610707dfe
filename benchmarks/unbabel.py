"""unbabel-comet, made to import on Python 3.14."""

import functools

# It borrows this private cache key, which Python 3.14 replaced with a plain tuple.
functools._HashedSeq = tuple

from comet import load_from_checkpoint  # noqa: E402
from comet.models import UnifiedMetric  # noqa: E402

__all__ = ["UnifiedMetric", "load_from_checkpoint"]
