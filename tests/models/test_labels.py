import pytest
from models.checkpoints import NAMES

from pulsatrix.models import Labels

LABELS = Labels(8, lambda: dict(enumerate([*NAMES, "fox terrier"])))


@pytest.mark.parametrize(
    ("query", "index"), [("3", 3), ("Tabby", 0), ("tabby, tabby cat", 0), ("tiger_cat", 1), ("tiger", 1), ("fox", 4)]
)
def test_find(query, index):
    assert LABELS.find(query) == index


@pytest.mark.parametrize(
    ("query", "advice"),
    [
        ("crane", r"2 \(crane\); 3 \(crane\)"),
        ("cat", r"1 \(tiger cat\)"),
        ("tabbby", "try 'tabby'"),
        ("", "index from 0 to 7"),
        ("8", "0 to 7"),
        ("-1", "out of range"),
    ],
)
def test_a_failed_search_gives_advice(query, advice):
    with pytest.raises(ValueError, match=advice):
        LABELS.find(query)
