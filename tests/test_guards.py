"""Each metric here prefers the wrong answer, as real QE models do."""

import pytest
from scorers import arbitrary, closeness_to, each, refine_one, wanting


@pytest.fixture(params=[{"beam": 5}, {"budget": 60}])
def fusing(request):
    return request.param


@pytest.fixture(params=[{"method": "rerank"}, {}, {"beam": 5}])
def search(request):
    return request.param


SOURCE = "The old dog sleeps in the garden every afternoon."
SOUND = [
    "Der alte Hund schläft jeden Nachmittag im Garten.",
    "Der alte Hund schläft nachmittags immer im Garten.",
    "Jeden Nachmittag schläft der alte Hund im Garten.",
]


@pytest.mark.parametrize(
    ("unsound", "flag"),
    [
        ("", "empty"),
        (" \u00a0", "empty"),
        (SOURCE, "untranslated"),
        (SOURCE.lower().rstrip("."), "untranslated"),
        ("Der alte Hund schläft", "cut_off"),
        ("Der alte Hund " + "schläft im Park und " * 12, "looping"),
        ("Der alte Hund schl" + "ä" * 80, "looping"),
        ("Le vieux chien dort dans le jardin chaque après-midi.", "wrong_language"),
        ("An elderly dog is sleeping in the yard each afternoon.", "wrong_language"),
        ("老狗每天下午都在花园里睡觉。", "wrong_language"),
        (f"Here is the German translation:\n\n{SOUND[0]}\n\nNote: I kept it short.", "overlong"),
        (f"Here is the translation: {SOUND[0]}", "overlong"),
    ],
)
@pytest.mark.parametrize("lang", [None, "en-de"])
def test_an_unsound_candidate_is_neither_base_nor_donor(unsound, flag, lang, search):
    pool, scored = [unsound, *SOUND], []

    def fooled(sources, texts):
        scored.extend(texts)
        return closeness_to(unsound)(sources, texts)

    result = refine_one(pool, fooled, SOURCE, lang=lang, **search)
    assert f"{flag}_candidate" in result.flags
    assert unsound not in scored
    assert {span.candidate for span in result.origins} <= {1, 2, 3}
    assert refine_one(pool, fooled, SOURCE, guards=False, **search).translation == unsound


@pytest.mark.parametrize(
    ("source", "translated"),
    [("Angela Merkel", "Engel Merkel"), ("https://example.org/help", "https://example.org/hilfe")],
)
def test_what_most_candidates_copy_is_right_as_it_is(source, translated, search):
    result = refine_one([translated, source, source], closeness_to(translated), source, **search)
    assert result.translation == source


def test_a_source_that_repeats_itself_may_be_translated_so(search):
    pool = ["Nein, " * 9 + "nein!", "Nein, " * 9 + "nie!"]
    assert refine_one(pool, arbitrary, "No, " * 9 + "no!", **search).flags == []


def test_a_row_of_empty_candidates_stays_and_is_flagged(search):
    result = refine_one(["", ""], arbitrary, **search)
    assert (result.translation, result.flags) == ("", ["empty_candidate", "no_sound_candidate"])


KEPT = [
    ("The fee is 1,250 euros.", "Die Gebühr ist {} Euro.", "1.250", "1.520"),
    ("The fee is 1,250 euros.", "Die Gebühr ist {} Euro.", "1\u00a0250", "1,25"),
    ("It was -5 degrees.", "Die Kälte lag bei {} Grad.", "-5", "5"),
    (
        "See https://example.org/help/start.",
        "Die Seite ist {}.",
        "https://example.org/help/start",
        "https://example.org/hilfe/start",
    ),
    ("Write to help@example.org.", "Die Post geht an {}.", "help@example.org", "hilfe@example.org"),
    ("Click <b>Save</b>, {name}.", "Die Taste <b>Sichern{}, {{name}}.", "</b>", ""),
    ("Click <b>Save</b>, {name}.", "Die Taste <b>Sichern</b>, {}.", "{name}", "{Name}"),
    ("%s files are left.", "Die Liste hat {} Dateien.", "%s", "%d"),
]


@pytest.mark.parametrize(("source", "frame", "right", "wrong"), KEPT)
def test_a_candidate_that_loses_a_literal_is_not_the_base(source, frame, right, wrong, search):
    good, bad = frame.format(right), frame.format(wrong)
    pool = [bad, good, good.replace("Die", "Eine")]
    result = refine_one(pool, closeness_to(bad), source, **search)
    assert (result.base, result.translation) == (good, good)
    assert "incomplete_candidate" in result.flags


def fused(source, pool, target, fusing, **settings):
    """The result under a metric that wants the target, and what that metric was asked."""
    scored = []
    metric = wanting(target, pool)
    spy = lambda sources, texts: scored.extend(texts) or metric(sources, texts)  # noqa: E731
    return refine_one(pool, spy, source, **fusing, **settings), scored


@pytest.mark.parametrize(
    ("source", "base", "donor", "target", "flag"),
    [
        *(
            (s, f.format(r), f.format(w).replace("Die", "Eine"), f.format(w), "literal")
            for s, f, r, w in KEPT
        ),
        (
            "Many came",
            "Es kamen viele Leute",
            "Da kamen 300 Leute",
            "Es kamen 300 Leute",
            "literal",
        ),
        ("He (Max) came", "Er (der Max) kam", "Er, der Max, kam", "Er (der Max, kam", "pairing"),
        ("He said so", "Er sagt „ja gut“.", 'Er sagt "ja gut".', 'Er sagt „ja gut".', "pairing"),
    ],
)
def test_a_harmful_edit_is_vetoed_and_costs_no_call(source, base, donor, target, flag, fusing):
    result, scored = fused(source, [base, donor], target, fusing)
    assert target not in scored
    assert f"vetoed_{flag}" in result.flags
    assert fused(source, [base, donor], target, fusing, guards=False)[0].translation == target


def test_no_word_is_doubled_at_a_seam(fusing):
    pool = ["wir gehen jetzt nach Hause", "ihr geht heute nach Hause", "wir gehen jetzt heute Haus"]
    doubled = each(lambda text: (text == pool[0]) + 9 * ("heute heute" in text))
    assert "heute heute" not in refine_one(pool, doubled, **fusing).translation
    assert "heute heute" in refine_one(pool, doubled, beam=99, guards=False).translation


def test_no_part_of_a_compound_is_doubled():
    pool = ["Im Onlineladen ist es", "Im Online Laden ist das"]
    target = "Im Onlineladen Laden ist es"
    assert target not in fused("In the shop", pool, target, {"budget": 60})[1]
    assert target in fused("In the shop", pool, target, {"budget": 60}, guards=False)[1]


def test_an_edit_may_restore_a_number(fusing):
    pool = ["Es kamen viele Leute", "Da kamen 300 Leute", "Es kamen einige Leute"]
    result, _ = fused("300 people came", pool, "Es kamen 300 Leute", fusing)
    assert (result.base, result.translation) == (pool[0], "Es kamen 300 Leute")
