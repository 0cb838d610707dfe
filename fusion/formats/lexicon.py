"""A word list and a bilingual dictionary, for the genetic algorithm's mutations."""

from fusion.errors import FusionError
from fusion.formats.lines import LineFile
from fusion.text.lexicon import Lexicon


def read_lexicon(word_list: str | None, dictionary: str | None) -> Lexicon:
    words = [line.strip() for line in LineFile(word_list) if line.strip()] if word_list else []
    translations: dict[str, list[str]] = {}
    for number, line in enumerate(LineFile(dictionary) if dictionary else (), start=1):
        fields = [
            field.strip() for field in (line.split("\t") if "\t" in line else line.split(None, 1))
        ]
        if not any(fields):
            continue
        if len(fields) != 2 or not all(fields):
            raise FusionError(
                f"{dictionary}, line {number}: expected a source word, a tab or space, and one "
                "translation."
            )
        translations.setdefault(fields[0].casefold(), []).append(fields[1])
    return Lexicon(words, translations)
