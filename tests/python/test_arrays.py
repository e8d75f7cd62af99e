"""vicinal.aggregate on each library's arrays."""

import tracemalloc

import numpy as np
import pytest
import torch
from support.pyg import assert_close, on_host, random_data
from support.scripts import python
from torch_geometric.nn import SimpleConv
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import vicinal


@pytest.mark.parametrize("reduce", ["sum", "mean", "max", "min", "gcn"])
def test_results_are_pygs_in_the_callers_library(convert, reduce):
    data = random_data(0, 60, 900, 7, weighted=True)
    edges = data.edge_index, data.edge_weight
    graph = vicinal.Graph(convert(data.edge_index.numpy()), 60, convert(data.edge_weight.numpy()))
    wanted = SimpleConv(reduce.replace("gcn", "sum"))(
        data.x, *(gcn_norm(*edges, num_nodes=60) if reduce == "gcn" else edges)
    )
    for dtype, tolerance in (np.float32, 1e-5), (np.float16, 3e-3):
        x = convert(data.x.numpy().astype(dtype))
        out = vicinal.aggregate(graph, x, reduce)
        assert (type(out), out.dtype, out.device) == (type(x), x.dtype, x.device)
        assert_close(on_host(out), wanted, tolerance)


def test_any_shape_or_strides_and_a_plain_edge_index(convert):
    edges, x = convert(np.array([[0, 1, 1], [2, 2, 0]])), convert(np.arange(48, dtype=np.float32))
    cube = x.reshape(4, 3, 4)
    for rows in x[:4], cube, cube[:, 0], cube[:, :, 1], cube[0].T, cube[:, 0, :0]:
        given = on_host(rows * 1)
        wanted = torch.stack([given[1], 0 * given[0], given[0] + given[1], 0 * given[0]])
        assert torch.equal(on_host(vicinal.aggregate(edges, rows)), wanted)


def test_numpy_is_read_in_place_even_if_it_is_read_only():
    graph, wide = vicinal.Graph([[0], [1]], 1000), np.ones((1000, 2048), np.float32)
    wide.flags.writeable = False
    tracemalloc.start()
    out = vicinal.aggregate(graph, wide[:, :1024])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert out.nbytes <= peak < 1.1 * out.nbytes


def test_numpy_that_runs_backwards_or_is_misaligned():
    x = np.frombuffer(b"." + np.arange(6, dtype=np.float32).tobytes(), np.float32, offset=1)
    assert vicinal.aggregate([[0], [1]], x.reshape(2, 3))[1].tolist() == [0, 1, 2]
    assert vicinal.aggregate([[0], [1]], x.copy().reshape(2, 3)[::-1, ::-1])[1].tolist() == [
        5,
        4,
        3,
    ]


def test_on_a_gpu_cupy_keeps_its_stream_and_its_pool(cuda):
    cupy = pytest.importorskip("cupy")
    graph, x = vicinal.Graph(np.zeros((2, 100_000), int), 4), cupy.zeros((4, 2), cupy.float32)
    before = cupy.get_default_memory_pool().used_bytes()
    with cupy.cuda.Stream(non_blocking=True) as stream:
        vicinal.aggregate(graph, x)
        assert cupy.get_default_memory_pool().used_bytes() - before >= 400_000
        x.fill(0)
        with torch.cuda.stream(torch.cuda.ExternalStream(stream.ptr)):
            torch.cuda._sleep(200_000_000)
        x.fill(1)
        out = vicinal.aggregate(graph, x)
        assert not stream.done
        assert out.get()[0].tolist() == [100_000] * 2


def test_bad_features_are_refused(convert):
    graph, x = vicinal.Graph([[0], [2]]), np.ones((3, 2), np.float32)
    cases = [
        (TypeError, "int32", graph, convert(x.astype(np.int32)), "sum"),
        (TypeError, "float64", graph, x.astype(float), "sum"),
        (TypeError, ">f4", graph, x.astype(">f4"), "sum"),
        (TypeError, "not list", graph, x.tolist(), "sum"),
        (ValueError, "2 rows for 3 nodes", graph, convert(x[:2]), "sum"),
        (IndexError, "2, but there are 2", convert(graph.edge_index), convert(x[:2]), "sum"),
        (ValueError, "no reduce 'prod'", graph, convert(x), "prod"),
        (ValueError, "negative degree", vicinal.Graph([[0], [2]], 3, [-2]), convert(x), "gcn"),
    ]
    for kind, message, *arguments in cases:
        with pytest.raises(kind, match=message):
            vicinal.aggregate(*arguments)


def test_jax_has_bfloat16_and_tracing_is_refused():
    jax = pytest.importorskip("jax")
    x = jax.numpy.full((2, 3), 1.5, jax.numpy.bfloat16)
    assert vicinal.aggregate([[0, 0], [1, 1]], x)[1].tolist() == [3] * 3
    with pytest.raises(TypeError, match=r"outside jax\.jit"):
        jax.jit(lambda rows: vicinal.aggregate([[0], [1]], rows))(x)


def test_nothing_but_numpy_is_imported():
    program = (
        "import sys, numpy, vicinal; vicinal.aggregate([[0], [1]], numpy.ones(2, 'f'));"
        "print(*{'torch', 'scipy', 'jax', 'networkx'} & set(sys.modules))"
    )
    assert python("-c", program) == "\n"
