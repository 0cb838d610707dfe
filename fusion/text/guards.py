"""Which candidates a search may start from and borrow from."""

from collections.abc import Sequence


def screen(candidates: Sequence[str], cut_off: Sequence[bool]) -> tuple[list[int], list[str]]:
    """The positions of the candidates to use, and flags for what was wrong with the others."""
    written = [i for i, text in enumerate(candidates) if text.strip()]
    sound = [i for i in written if not cut_off[i]]
    findings = {
        "empty_candidate": len(written) < len(candidates),
        "cut_off_candidate": len(sound) < len(written),
        "no_sound_candidate": not sound,
    }
    usable = sound or written or list(range(len(candidates)))
    return usable, [flag for flag, found in findings.items() if found]
