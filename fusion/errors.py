"""The one error that users are meant to see."""


class FusionError(Exception):
    """A mistake in the input, the settings or the set-up. The message says how to fix it."""
