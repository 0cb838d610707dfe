"""Words from outside the pool that a mutation may draw on."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fusion.text.words import Words


@dataclass(frozen=True)
class Lexicon:
    words: Sequence[str] = ()
    translations: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """By case-folded source word."""

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(json.dumps([self.words, self.translations]).encode()).hexdigest()[:16]

    def translations_for(self, source: str) -> list[str]:
        if not self.translations:
            return []
        found = (self.translations.get(word.casefold(), ()) for word in Words(source).words)
        return list(dict.fromkeys(entry for entries in found for entry in entries))
