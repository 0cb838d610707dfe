import pytest

from fusion.text.literals import literals


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["1,250", "1.250", "1 250", "1\u202f250", "1'250", "1250", "１２５０", "١٢٥٠"], ["1250"]),
        (["1,25", "1.25"], ["1.25"]),
        (["1,250.75", "1.250,75"], ["1250.75"]),
        (["1 25", "25, 1"], ["1", "25"]),
        (["0.125", "0,125"], ["0.125"]),
        (["3-5", "3–5", "3 bis 5"], ["3", "5"]),
        (["(see www.a.org/b).", "见www.a.org/b。"], ["www.a.org/b"]),
        (['<img alt="dog" src="a">', '<img alt="Hund" src="a">'], ['<img src="a">']),
        (["a < b, 50% sicher", "50 % of it"], ["50"]),
    ],
)
def test_a_literal_is_the_same_however_a_language_writes_it(texts, expected):
    assert [literals(text) for text in texts] == [expected] * len(texts)
