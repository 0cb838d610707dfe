import sys

import numpy as np
import pytest
import sacrebleu
from conftest import run_process

import fusion


def length(sources, texts):
    return np.array([len(text) for text in texts])


@pytest.mark.parametrize(
    ("sources", "candidates", "settings", "message"),
    [
        ("abc", [["a"]] * 3, {}, "sources must be a list, not str"),
        (["a"], ["one candidate"], {}, r"candidates\[0\] must be a list, not str"),
        (["a", "b"], [["x"]], {}, "candidates has 1 rows, but sources has 2"),
        (["a"], [["x", None]], {}, r"candidates\[0\]\[1\] must be a string, not NoneType"),
        (["a"], [["x"]], {"beam": 0}, "Bad beam 0"),
        (["a"], [["x"]], {"method": "magic"}, "'fusion' or 'genetic'"),
        (["a"], [["x"]], {"bean": 2}, "Unknown setting bean. Did you mean beam?"),
        (["a"], [["x"]], {"lang": "german"}, "such as en-de"),
        (["a"], [["x"]], {"metric": {"chrf": -1}}, "must be a number above 0"),
        (["a"], [["x"]], {"metric": {}}, "at least one metric"),
        (["a"], [["x"]], {"metric": ["chrf"]}, "A metric is a name"),
        (["a"], [["x"]], {"metric": lambda s, t: [1, 2]}, "returned 2 scores for 1 translations"),
    ],
)
def test_mistakes_are_named(sources, candidates, settings, message):
    with pytest.raises(fusion.FusionError, match=message):
        fusion.refine(sources, candidates, **{"metric": length, **settings})


def test_the_objective_is_a_weighted_sum_with_reference_metrics_scored_against_the_pool(kiwi):
    pool = ["der Hund bellt laut", "der Hund bellt laut", "ein Hund bellt", "der Köter kläfft laut"]
    neural = fusion.load_metric(kiwi)
    weights = {neural: 2, "chrf": 0.5, "ter": 0.25, length: 0.001}
    (result,) = fusion.refine(["the dog barks"], [pool], metric=weights)
    text = result.translation
    assert result.score == pytest.approx(
        2 * neural.score(["the dog barks"], [text])[0]
        + 0.5 * np.mean([sacrebleu.sentence_chrf(text, [r]).score / 100 for r in pool])
        + 0.25 * np.mean([1 - sacrebleu.sentence_ter(text, [r]).score / 100 for r in pool])
        + 0.001 * len(text),
        abs=1e-5,
    )


def test_progress_counts_every_row():
    counts = []
    fusion.refine(["a", "", "c"], [["x"]] * 3, metric=length, progress=counts.append)
    assert sum(counts) == 3


@pytest.mark.parametrize(
    ("code", "absent"),
    [
        ("import fusion.cli", "pydantic"),
        ("import fusion.commands", "torch ray pyarrow transformers sacrebleu numpy"),
        ("import fusion; fusion.refine(['a'], [['b']], metric='chrf')", "torch ray transformers"),
        (
            "import fusion.metrics.comet, fusion.metrics.objective, fusion.search.rows",
            "ray pyarrow transformers sacrebleu pydantic cyclopts fsspec huggingface_hub",
        ),
    ],
)
def test_heavy_libraries_load_only_where_needed(code, absent):
    outcome = run_process(sys.executable, "-c", f"{code}; import sys; print(*sys.modules)")
    assert outcome.status == 0, outcome.err
    assert not set(absent.split()) & set(outcome.out.split())
