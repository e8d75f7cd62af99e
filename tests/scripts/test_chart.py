import pytest
from chart import DOCS, draw, epochs_of


@pytest.fixture
def epochs():
    return epochs_of((DOCS / "performance.md").read_text())


def test_the_chart_is_that_of_the_page(epochs):
    assert (DOCS / "epochs.svg").read_text() == draw(epochs), "run bench/chart.py"


def test_each_speed_up_is_the_ratio_of_its_times(epochs):
    assert len({(epoch.graph, epoch.model) for epoch in epochs}) == 9
    for epoch in epochs:
        ratio = float(epoch.theirs) / float(epoch.ours)
        assert float(epoch.speedup) == pytest.approx(ratio, rel=0.05)
