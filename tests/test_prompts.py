"""What an LLM is told, and what is kept of its reply."""

import pytest

from fusion import FusionError
from fusion.formats.examples import read_examples
from fusion.recipe import Sampling
from fusion.sampling.cleaning import clean
from fusion.sampling.prompts import Prompt


def prompt(model="model", can_chat=True, examples=(), **settings):
    return Prompt.choose(Sampling(**{"lang": "en-de", **settings}), examples, model, can_chat)


@pytest.mark.parametrize(
    ("model", "text", "is_chat"),
    [
        (
            "haoranxu/ALMA-7B-R",
            "Translate this from English to German:\nEnglish: Hi\nGerman:",
            False,
        ),
        ("haoranxu/X-ALMA", "Translate this from English to German:\nEnglish: Hi\nGerman:", True),
        (
            "Unbabel/TowerInstruct-7B-v0.2",
            "Translate the following text from English into German.\nEnglish: Hi\nGerman:",
            True,
        ),
        (
            "utter-project/EuroLLM-9B-Instruct",
            "Translate the following English source text to German:\nEnglish: Hi \nGerman: ",
            True,
        ),
    ],
)
def test_a_known_model_gets_its_own_prompt(model, text, is_chat):
    assert (prompt(model).text("Hi"), prompt(model).is_chat) == (text, is_chat)


def test_translategemma_takes_the_languages_as_fields():
    (message,) = prompt("google/translategemma-4b-it", lang="eng_Latn-pt_BR").messages("Hi")
    fields = {"source_lang_code": "en", "target_lang_code": "pt-BR"}
    assert message["content"] == [{"type": "text", **fields, "text": "Hi"}]


@pytest.mark.parametrize(
    ("lang", "names", "bare"),
    [
        ("en-de", "English>German", ("en", "de")),
        ("EN_DE", "English>German", ("en", "de")),
        ("en-pt-BR", "English>Portuguese (Brazil)", ("en", "pt")),
        ("pt-BR-en", "Portuguese (Brazil)>English", ("pt", "en")),
        ("zh-Hant-deu_Latn", "Chinese (Traditional)>German", ("zh", "de")),
        ("eng_Latn-zho_Hans", "English>Chinese (Simplified)", ("en", "zh")),
    ],
)
def test_languages_are_named(lang, names, bare):
    template = "{source_language}>{target_language} {other} {source}"
    assert prompt(lang=lang, template=template).text("{source}") == names + " {other} {source}"
    assert Sampling(lang=lang).languages == bare


def test_few_shot_is_the_papers_format(write):
    tabs = read_examples([write("pairs", ["a\tA", "", "b {x}\tB", "c\tC"])], 2)
    assert tabs == read_examples([write("en", ["a", "b {x}"]), write("de", "AB")], 8)
    assert prompt(examples=tabs).text("Hi") == "a = A\nb {x} = B\nHi ="
    with pytest.raises(FusionError, match="en, line 1: expected a source and its translation"):
        read_examples(["en"], 8)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"can_chat": False}, "needs --examples"),
        ({"lang": None}, "needs --lang"),
        ({"lang": "en-xx"}, "xx is not a known language"),
        ({"template": "Translate"}, "must have {source}"),
        ({"prompt": "alma", "examples": [("a", "A")]}, "takes no --examples"),
    ],
)
def test_a_prompt_that_cannot_work_is_refused(settings, message):
    with pytest.raises(FusionError, match=message):
        prompt(**settings)


@pytest.mark.parametrize(
    ("source", "reply", "kept"),
    [
        ("Hi.", "Here is the German translation:\n\nHallo.\n\nNote: this is informal.", "Hallo."),
        ("Hi.", "Hier ist die Übersetzung:\nHallo.\n(Informell.)", "Hallo."),
        ("Hi.", 'Sure! Here is the translation: "Hallo."', "Hallo."),
        ("Hi.", "<think>\nA greeting: easy.\n</think>\n\nHallo.", "Hallo."),
        ("Hi.", "A greeting.</think>Hallo.", "Hallo."),
        ("Hi.", "<think>A greeting, so", ""),
        ("Hi.", "```text\nHallo.\n```", "Hallo."),
        ("Hi.", "German: Hallo.\n\n---\nLet me know if you need more!", "Hallo."),
        ("Tip: rest.", "**Translation:**\nTipp: Ruh dich aus.", "Tipp: Ruh dich aus."),
        # What belongs to the translation stays.
        ("Hi. Bye.", "Hallo.\n\nTschüss.", "Hallo. Tschüss."),
        ("He said: go.", "Er sagte:\nGeh.", "Er sagte: Geh."),
        ('"Hi."', "„Hallo.“", "„Hallo.“"),
        ("Hinweis: nein.", "Note: no.", "Note: no."),
        ("Die Übersetzung: gut.", "The translation: good.", "The translation: good."),
        ("---", "---", "---"),
    ],
)
def test_only_the_translation_is_kept(source, reply, kept):
    assert clean(reply, source, "German") == kept
