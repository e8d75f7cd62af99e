"""Edges and weights that change in place, by ways that torch does not count."""

import gc
import subprocess
import sys

import pytest
import torch
from support.layers import EXAMPLES, pair, plain_sum, random_edges, without_repeated_loops
from support.pyg import assert_close
from torch.utils.flop_counter import FlopCounterMode
from torch_geometric import EdgeIndex
from torch_geometric.utils import softmax

import vicinal
import vicinal.torch as ours
from vicinal.torch import _contents, aggregate, edge_dot, edge_softmax

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

LAYOUTS = ["csr", "csc", "coo", "uncoalesced"]


@pytest.fixture(params=["cpu", "cpu-guessing", "gpu"])
def device(request, monkeypatch):
    """The second takes the GPU's way: it runs an op first, and looks at the fingerprint after."""
    if request.param == "cpu-guessing":
        monkeypatch.setattr(_contents.Reading, "is_under_way", True)
    return request.getfixturevalue("cuda") if request.param == "gpu" else torch.device("cpu")


@pytest.fixture
def graph(device):
    torch.manual_seed(0)
    edges = without_repeated_loops(random_edges(50, 50, 400)).to(device)
    return torch.randn(50, 6, device=device), edges, torch.rand(edges.size(1), device=device) + 0.5


def shift(ids, by=1):
    """Moves both ends of each edge, so that no loop comes to be repeated."""
    ids.data.add_(by).remainder_(50)


def matrix_of(edges, weights, layout):
    """The matrix, and the tensors that hold its sources or targets and its values."""
    adj_t = torch.sparse_coo_tensor(edges.flip(0), weights.clone(), (50, 50))
    if layout == "csr":
        return (adj_t := adj_t.to_sparse_csr()), adj_t.col_indices(), adj_t.values()
    if layout == "csc":
        return (adj_t := adj_t.to_sparse_csc()), adj_t.row_indices(), adj_t.values()
    adj_t = adj_t.coalesce() if layout == "coo" else adj_t
    return adj_t, adj_t._indices()[1], adj_t._values()


def product(adj_t, x):
    return adj_t.cpu().to_dense().to(x.device) @ x


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_layer_and_its_gradient_follow_new_edges_and_weights(device, graph, name):
    x, edges, weights = graph
    mine, theirs = pair(EXAMPLES[name], device)
    theirs = theirs.float().to(device)
    inputs = x.requires_grad_(), edges, *[weights] * (name in ("gcn", "sg", "tag", "appnp"))
    for change in lambda: None, lambda: shift(edges), lambda: weights.data.square_():
        change()
        outs = mine(*inputs), theirs(*inputs)
        assert_close(*outs, 1e-4)
        assert_close(*(torch.autograd.grad(out.square().sum(), x)[0] for out in outs), 1e-4)


def test_the_functional_ops_follow_new_edges(graph):
    x, edges, weights = graph
    heads, learnt = x.view(50, 2, 3), weights.clone().requires_grad_()
    cases = [
        (lambda: edge_dot(edges, x), lambda: (x[edges[0]] * x[edges[1]]).sum(-1)),
        (lambda: edge_dot(edges, heads), lambda: (heads[edges[0]] * heads[edges[1]]).sum(-1)),
        (lambda: edge_softmax(edges, weights, 50), lambda: softmax(weights, edges[1], None, 50)),
        (lambda: aggregate(edges, x, edge_weight=learnt), lambda: plain_sum(edges, x, weights)),
        (lambda: vicinal.aggregate(edges, x), lambda: plain_sum(edges, x)),
    ]
    for found, wanted in cases:
        found()
        shift(edges)
        assert_close(found(), wanted())


def test_a_change_between_two_layers_reaches_the_second(device, graph):
    x, edges, _ = graph
    first, second = (pair(EXAMPLES[name], device) for name in ("gcn", "gat"))
    for _ in range(2):
        for mine, theirs in first, second:
            assert_close(mine(x, edges).cpu(), theirs(x.cpu().double(), edges.cpu()))
            shift(edges)


@pytest.mark.parametrize("mode", [torch.enable_grad, torch.inference_mode])
def test_the_smallest_changes_are_noticed_in_any_form(graph, mode):
    x, *given = graph
    with mode():
        edges, weights = (part.clone() for part in given)
        wider = torch.cat([edges[:, :1], edges], 1)[:, 1:]
        unaligned = torch.cat([weights[:1], weights])[1:]
        forms = [edges, edges.int(), edges.byte(), edges.t().contiguous().t(), wider]
        kinds = [weights, weights.double(), weights.half(), unaligned, weights > 1]
        for ends, values in zip(forms, kinds, strict=True):
            changes = [
                (ends.data[1, -1:], (ends[1, -1:] + 1) % 50),
                (ends.data, ends.roll(1, 1)),
                (values.data[-1:], values[-1:] == 0),
                (values.data, values.flip(0)),
            ]
            for place, new in changes:
                aggregate(ends, x, edge_weight=values)
                place.copy_(new)
                wanted = plain_sum(ends.long(), x, values.float())
                assert_close(aggregate(ends, x, edge_weight=values), wanted)


def test_new_memory_a_new_length_and_an_edge_index_are_noticed(graph):
    x, edges, _ = graph
    for new in edges.flip(0), edges[:, :9]:
        aggregate(edges, x)
        edges.data = new
        assert_close(aggregate(edges, x), plain_sum(new, x))
    aggregate(wrapped := EdgeIndex(edges), x)
    shift(wrapped.as_tensor())
    assert_close(aggregate(wrapped, x), plain_sum(wrapped.as_tensor(), x))


def test_new_weights_on_a_graph_are_noticed(graph):
    x, edges, weights = graph
    fixed = vicinal.Graph(edges, 50)
    for _ in range(3):
        assert_close(aggregate(fixed, x, edge_weight=weights), plain_sum(edges, x, weights))
        weights.data.neg_()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sparse_matrix_is_followed(graph, layout):
    x, edges, weights = graph
    adj_t, ids, values = matrix_of(edges, weights, layout)
    for change in lambda: None, lambda: values.data.neg_(), lambda: shift(ids):
        change()
        assert_close(aggregate(adj_t, x), product(adj_t, x))


def test_traced_and_compiled_code_follows_too(device, graph):
    x, edges, weights = graph
    adj_t, ids, values = matrix_of(edges, weights, "csr")
    torch.compiler.reset()
    backend = "inductor" if device.type == "cuda" else "aot_eager"
    whole = torch.compile(aggregate, fullgraph=True, backend=backend)
    broken = torch.compile(lambda rows: aggregate(adj_t, 2 * rows), backend="aot_eager")
    changes = lambda: (shift(edges), shift(ids)), lambda: (weights.data.neg_(), values.data.neg_())
    for change in lambda: None, *changes:
        change()
        assert_close(whole(edges, x, "sum", weights), plain_sum(edges, x, weights))
        assert_close(broken(x), product(adj_t, 2 * x))
        with FlopCounterMode(display=False):
            out = aggregate(adj_t, x)
        assert_close(out, product(adj_t, x))


def test_an_id_that_turns_stray_is_refused_and_can_be_mended(device, graph):
    x, edges, weights = graph
    gat = ours.GATConv(6, 2).to(device)
    calls = [
        lambda: aggregate(edges, x),
        lambda: aggregate(edges, x, "gcn", weights.clone().requires_grad_()),
        lambda: gat(x, edges, return_attention_weights=True)[0],
    ]
    for call in calls:
        before, source = call(), int(edges[0, -1])
        edges.data[0, -1] = 10**9
        with pytest.raises(vicinal.NodeIdError, match="1000000000"):
            call()
        edges.data[0, -1] = source
        assert torch.equal(call(), before)


def test_a_cached_layer_keeps_the_edges_that_it_first_saw_as_in_pyg(device, graph):
    x, edges, _ = graph
    mine, theirs = pair(lambda nn: nn.GCNConv(6, 4, cached=True), device)
    aggregate(edges, x, "gcn")
    for _ in range(2):
        shift(edges)
        assert_close(mine(x, edges).cpu(), theirs(x.cpu().double(), edges.cpu()))


def test_on_a_gpu_a_kernel_that_is_still_queued_is_waited_for(cuda):
    cupy = pytest.importorskip("cupy")
    torch.manual_seed(0)
    edges, x = random_edges(5000, 5000, 3_000_000).to(cuda), torch.randn(5000, 6, device=cuda)
    weights = torch.rand(3_000_000, device=cuda)
    ids, values = cupy.from_dlpack(edges), cupy.from_dlpack(weights)
    move = cupy.RawKernel('extern "C" __global__ void move(long* id) { id[777] ^= 1; }', "move")
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream), cupy.cuda.ExternalStream(stream.cuda_stream):
        changes = lambda: move((1,), (1,), (ids,)), lambda: values.__imul__(2)
        for change in changes * 2:
            before = aggregate(edges, x, edge_weight=weights)
            torch.cuda._sleep(50_000_000)
            change()
            out = aggregate(edges, x, edge_weight=weights)
            assert not torch.equal(out, before)
            assert torch.equal(out, aggregate(edges.clone(), x, edge_weight=weights.clone()))


@pytest.mark.parametrize("layout", LAYOUTS[:3])
def test_on_a_gpu_a_replay_follows_a_matrixs_values(cuda, layout):
    edges, x = random_edges(50, 50, 400).to(cuda), torch.randn(50, 6, device=cuda)
    adj_t, _, values = matrix_of(edges, torch.rand(400, device=cuda), layout)
    aggregate(adj_t, x)
    with torch.cuda.graph(replay := torch.cuda.CUDAGraph()):
        out = aggregate(adj_t, x)
    values.data.neg_()
    replay.replay()
    assert_close(out, product(adj_t, x))


def test_on_a_gpu_a_replay_outlives_its_edge_index(cuda):
    edges, x = random_edges(50, 50, 40_000).to(cuda), torch.randn(50, 6, device=cuda)
    wanted = aggregate(edges, x)
    with torch.cuda.graph(replay := torch.cuda.CUDAGraph()):
        out = aggregate(edges, x)
    del edges
    gc.collect()
    others = [torch.zeros(2, 40_000, dtype=torch.long, device=cuda) for _ in range(20)]
    replay.replay()
    assert torch.equal(out, wanted)
    del others


REPLAY = """
import torch
from vicinal.torch import aggregate
edges, x = torch.randint(50, (2, 40_000), device="cuda"), torch.ones(50, 6, device="cuda")
weights = torch.ones(40_000, device="cuda")
aggregate(edges, x, "gcn", weights)
with torch.cuda.graph(replay := torch.cuda.CUDAGraph()):
    out = aggregate(edges, x, "gcn", weights)
for _ in range(2):
    replay.replay()
    print(out.sum().item(), flush=True)
    {}
"""


@pytest.mark.parametrize(
    ("change", "cause"),
    [("edges.data[0, 7] ^= 1", "edges have changed"), ("weights.neg_()", "degree negative")],
)
def test_on_a_gpu_a_replay_that_would_be_wrong_fails(cuda, change, cause):
    """In a process of its own, which cannot use the GPU after an assertion."""
    words = [sys.executable, "-c", REPLAY.format(change)]
    done = subprocess.run(words, capture_output=True, text=True, timeout=120, check=False)
    assert done.returncode != 0
    assert len(done.stdout.splitlines()[0].split()) == 1  # the first replay's sum
    assert cause in done.stdout + done.stderr
