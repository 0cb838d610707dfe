import math
from collections import Counter

import pytest

import fusion
from benchmarks.synthetic import make_pools
from fusion.metrics.steps import Sentence
from fusion.search.scheduler import Scheduler


class Recorder:
    """A scorer with a neural metric's three steps."""

    def __init__(self, batch_size):
        self.batch_size, self.events, self.batches = batch_size, [], []

    def steps(self, sentences, translations):
        number = len(self.batches)
        self.batches.append([(s.source, t) for s, t in zip(sentences, translations, strict=True)])
        self.events.append(("tokenise", number))
        yield
        self.events.append(("launch", number))
        yield
        self.events.append(("collect", number))
        return [float(len(text)) for text in translations]


def asks(source, *requests):
    sentence, replies = Sentence(source), []
    for request in requests:
        replies.append((yield sentence, request))
    return replies


def test_no_string_is_scored_twice_for_a_sentence_and_none_is_shared_between_sentences():
    scorer = Recorder(100)
    searches = [asks(s, ["a", "bb", "a"], ["bb"], [], ["ccc", "a"]) for s in "xy"]
    tasks = list(Scheduler(scorer).run(searches))
    assert [task.outcome for task in tasks] == [[[1, 2, 1], [2], [], [3, 1]]] * 2
    pairs = Counter(pair for batch in scorer.batches for pair in batch)
    assert pairs == {(s, t): 1 for s in "xy" for t in ("a", "bb", "ccc")}


def test_batches_are_full_and_searches_start_as_others_end():
    scorer, started, most_open = Recorder(10), 0, 0

    def searches():
        nonlocal started
        for n in range(500):
            started += 1
            yield asks(str(n), ["a"], ["b"])

    for finished, _ in enumerate(Scheduler(scorer).run(searches())):
        most_open = max(most_open, started - finished)
    assert {len(batch) for batch in scorer.batches} == {10}
    assert 30 <= most_open <= 50


def test_the_next_batch_is_on_the_device_before_the_last_is_awaited():
    scorer = Recorder(10)
    list(Scheduler(scorer).run(asks(str(n), ["a"]) for n in range(100)))
    at = scorer.events.index
    for batch in range(8):
        assert at(("tokenise", batch + 2)) < at(("launch", batch + 1)) < at(("collect", batch))


POOLS = make_pools(400)


def refine(metric):
    return fusion.refine([p.source for p in POOLS], [p.candidates for p in POOLS], metric=metric)


def length(sources, texts):
    return [len(text) for text in texts]


@pytest.mark.parametrize("bad", [0, 399])
@pytest.mark.parametrize("fault", [lambda: 1 / 0, lambda: math.nan, lambda: math.inf])
def test_one_bad_row_is_flagged_and_leaves_the_others_alone(bad, fault):
    def faulty(sources, texts):
        pairs = zip(sources, texts, strict=True)
        return [fault() if source == POOLS[bad].source else len(text) for source, text in pairs]

    expected, results = refine(length), refine(faulty)
    failed = results.pop(bad)
    del expected[bad]
    assert results == expected
    assert (failed.translation, failed.score) == (POOLS[bad].candidates[0], None)
    assert failed.flags == ["failed"]


def test_a_row_that_fails_during_its_search_is_flagged_and_keeps_what_it_had():
    def faulty(sources, texts):
        return [1 / (text != "x b c") for text in texts]

    _, result = fusion.refine(["s", "t"], [["a"], ["a b c", "x b y"]], metric=faulty)
    assert (result.translation, result.score, result.flags) == ("a b c", 1, ["failed"])


def test_a_metric_that_never_works_raises_its_own_error():
    with pytest.raises(ZeroDivisionError):
        refine(lambda sources, texts: 1 / 0)
    with pytest.raises(fusion.FusionError, match="no finite score"):
        refine(lambda sources, texts: [math.nan] * len(texts))


def test_a_metric_that_stops_working_is_not_blamed_on_the_rows():
    working = iter([True, True])

    def dying(sources, texts):
        if not next(working, False):
            raise RuntimeError("the device is lost")
        return length(sources, texts)

    with pytest.raises(RuntimeError, match="the device is lost"):
        refine(dying)
