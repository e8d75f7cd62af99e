import statistics

import pytest
from chart import DOCS, draw, epochs_of


@pytest.fixture
def epochs():
    return epochs_of((DOCS / "performance.md").read_text())


def test_the_chart_is_that_of_the_page(epochs):
    assert (DOCS / "epochs.svg").read_text() == draw(epochs), "run bench/chart.py"


def test_each_speed_up_is_the_ratio_of_its_times(epochs):
    assert (
        len({(epoch.graph, epoch.model, epoch.precision) for epoch in epochs}) == len(epochs) >= 8
    )
    for epoch in epochs:
        ratio = float(epoch.theirs) / float(epoch.ours)
        assert float(epoch.speedup) == pytest.approx(ratio, rel=0.05)


def test_the_readme_gives_the_means_of_the_table(epochs):
    def mean(precision):
        rows = [epoch for epoch in epochs if epoch.precision == precision]
        return statistics.geometric_mean(float(row.theirs) / float(row.ours) for row in rows)

    readme = " ".join((DOCS.parent / "README.md").read_text().split())
    assert f"{mean('fp32'):.1f} times as fast as PyG's in float32" in readme
    assert f"{mean('bf16'):.1f} times in bf16" in readme
