from pathlib import Path

import pytest
from support.scripts import ROOT, figures, python

PROGRAM = Path(__file__).with_name("ranks_program.py")


def test_every_layer_on_three_ranks_matches_the_whole_graph(device):
    assert python(PROGRAM, device, "gloo", ranks=3, device=device).count("agrees") == 3


def test_on_a_gpu_halos_also_go_by_nccl(cuda):
    assert python(PROGRAM, cuda, "nccl", ranks=2, device=cuda).count("agrees") == 2


def test_the_example_trains_alike_on_one_rank_and_on_three(device):
    example = ROOT / "examples" / "torchrun_gcn.py"
    one, three = (figures(python(example, ranks=ranks, device=device)) for ranks in (1, 3))
    assert three == pytest.approx(one, abs=1e-3)
    assert one[1] > 0.9
