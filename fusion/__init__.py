"""Machine translations better than any one candidate."""

from typing import TYPE_CHECKING, Any

from fusion.errors import FusionError

if TYPE_CHECKING:
    from fusion.api import Metric, Result, load_metric, refine

__all__ = ["FusionError", "Metric", "Result", "load_metric", "refine"]


def __getattr__(name: str) -> Any:
    # Imported on use, so that fusion.metrics and fusion.search need no settings library.
    if name in __all__:
        from fusion import api

        return getattr(api, name)
    raise AttributeError(f"module 'fusion' has no attribute {name!r}")
