from support.command import BIN
from support.scripts import figures, run


def test_a_layer_from_outside_the_tree_learns_on_the_best_device(dataset):
    accuracy, rows = (figures(line)[0] for line in run(BIN / "own_layer", dataset).splitlines())
    assert (accuracy, rows) == (1, 20)
