"""The peer of sampled training draws a sample, and computes a SAGE on it."""

from argparse import Namespace

import pytest
import torch
from peers import Data
from sampled import Peer

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


@pytest.mark.parametrize("form", ["edge_index", "embedding_bag"])
def test_with_all_neighbours_it_is_the_whole_graphs_sage(cpu, tmp_path, form):
    cpu("generate", "arxiv", tmp_path, "--scale", 0.002)
    peer = Peer(tmp_path, Namespace(device="cpu", hidden=8, fanout=[400, 400], dropout=0.0))
    data, seeds = Data.load(tmp_path, torch.device("cpu")), torch.tensor([7, 3, 100])
    whole = peer.convs[1](peer.convs[0](data.features, data.edges).relu(), data.edges)
    torch.testing.assert_close(peer.logits(seeds, form), whole[seeds])
    counts, sources = peer.hop(seeds, 3)
    assert counts.equal(peer.offsets.diff()[seeds].clamp(max=3))
    assert all(len(own.unique()) == len(own) for own in sources.split(counts.tolist()))
