# The compiled module. An Array is a DLPack capsule, or anything that gives one, and a Stream is the
# address of a CUDA stream.

from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

from numpy.typing import NDArray

Array: TypeAlias = Any
Stream: TypeAlias = int
# What counts the rows, their count if that is fixed, the width and the dtype.
Form: TypeAlias = tuple[str, int, int, str]
Data: TypeAlias = Files | tuple[Graph, Any, Array, Array, tuple[Array, Array, Array] | None]

version: str

def require_device(name: str) -> None: ...
def why_no_gpu() -> str: ...

class Fingerprint:
    def wait(self) -> int: ...

class Runtime:
    def __init__(self, gpu: int | None, allocate: Callable[[int], Array] | None = None) -> None: ...
    def empty_like(self, stream: Stream, like: Array, /) -> Array: ...
    @property
    def has_wgmma(self) -> bool: ...
    def multiply(
        self,
        stream: Stream,
        left: Array,
        right: Array,
        turns_left: bool,
        turns_right: bool,
        addend: Array | None,
        bias: Array | None,
        finish: tuple[float, Array] | None,
        output: Array,
    ) -> None: ...
    def sum_columns(self, stream: Stream, rows: Array, sums: Array, /) -> None: ...
    def synchronize(self, stream: Stream, /) -> None: ...
    def start_fingerprint(self, stream: Stream, array: Array, /) -> Fingerprint: ...
    def write_fingerprint_terms(self, stream: Stream, array: Array, terms: Array, /) -> None: ...

class Files:
    def __init__(
        self,
        path: str | PathLike[str],
        options: list[tuple[str, bytes]],
        directed: bool,
        mgg_weights: bool,
        staged: PathLike[str],
        /,
    ) -> None: ...

class Graph:
    nodes: int
    edges: int
    weighted: bool
    @staticmethod
    def of(
        nodes: int, sources: Array, targets: Array, weights: Array, undirected: bool
    ) -> Graph: ...
    @staticmethod
    def read(files: Files, undirected: bool, nodes: int | None) -> tuple[Graph, list[str], int]: ...
    def edge_list(self) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any] | None]: ...

def owners(graph: Graph, ranks: int, by_community: bool, /) -> NDArray[Any]: ...

class Aggregator:
    def __init__(
        self, runtime: Runtime, stream: Stream, graph: Graph, reduce: str, tuned: bool, /
    ) -> None: ...
    def run(self, stream: Stream, input: Array, output: Array, /) -> None: ...

class Function:
    results: list[Form]
    output_gradients: list[Form | None]
    gradients: list[Form | None]
    kept: list[int]
    def __init__(self, runtime: Runtime, json: str, /) -> None: ...

Parts: TypeAlias = list[tuple[int, Array]]
Post: TypeAlias = Callable[[Parts, Parts, Stream], Callable[[], None]]

class PartedDataset:
    def __init__(
        self, files: Files, undirected: bool, rank: int, size: int, post: Post, /
    ) -> None: ...
    def offsets(self) -> NDArray[Any]: ...
    def owners(self, by_community: bool, /) -> NDArray[Any]: ...
    def edges_into(self, nodes: Array, /) -> tuple[NDArray[Any], NDArray[Any] | None]: ...
    def values_of(self, nodes: Array, /) -> tuple[NDArray[Any] | None, ...]: ...
    def ids_of(self, nodes: Array, /) -> list[str]: ...
    def class_names(self) -> list[str]: ...

class Topology:
    edges: int
    has_transpose: bool
    @staticmethod
    def of(
        runtime: Runtime,
        stream: Stream,
        ends: Array,
        sources: int,
        targets: int,
        renews_loops: bool,
        halo: tuple[int, int, Post, bool, Array] | None,
    ) -> Topology: ...
    def entries(self, transposed: bool, /) -> int: ...
    def has_blocks(self, stream: Stream, /) -> bool: ...
    def tuned(self, stream: Stream, with_blocks: bool, /) -> Topology: ...
    def plan_transpose(self, stream: Stream, /) -> None: ...
    def write_ends(self, stream: Stream, ends: Array, /) -> None: ...
    def to_entries(
        self, stream: Stream, transposed: bool, of_edges: Array, of_entries: Array, /
    ) -> None: ...
    def write_factors(
        self, stream: Stream, transposed: bool, is_gcn: bool, factors: Array, /
    ) -> None: ...
    def spmm(
        self,
        stream: Stream,
        transposed: bool,
        input: Array,
        output: Array,
        weights: Array,
        input_scales: Array,
        output_scales: Array,
        extra: Array,
        bias: Array,
        finish: tuple[float, Array] | None,
    ) -> None: ...
    def apply(
        self,
        stream: Stream,
        function: Function,
        is_backward: bool,
        read: Sequence[Array],
        written: Sequence[Array],
        seed: Array,
    ) -> None: ...

class Sampler:
    def __init__(
        self,
        runtime: Runtime,
        stream: int,
        offsets: Array,
        sources: Array,
        relations: Array | None,
        weights: Array | None,
        times: Array | None,
        replaces: bool,
        takes_latest: bool,
        /,
    ) -> None: ...
    def draw(
        self,
        stream: int,
        seeds: Array,
        times: Array | None,
        is_disjoint: bool,
        fanouts: list[list[int]],
        key: int,
        threads: int,
        /,
    ) -> tuple[list[int], list[int], Any, Any, Any, Any, Any, Any]: ...

class Checkpoint:
    weights: dict[str, NDArray[Any]]
    class_names: list[str]
    normalizes_features: bool
    reads_edge_features: bool
    embeds_nodes: bool
    @staticmethod
    def read(path: PathLike[str], /) -> Checkpoint: ...
    def save(self, path: PathLike[str], /) -> None: ...

def reads_edge_features(options: dict[str, Any], /) -> bool: ...
def train(
    data: Data, options: dict[str, Any], on_epoch: Callable[..., None], poll: Callable[[], None], /
) -> tuple[str, Checkpoint]: ...
def predict(data: Data, checkpoint: Checkpoint, options: dict[str, Any], /) -> NDArray[Any]: ...

class Profile:
    def json(self) -> str: ...
    def text(self) -> str: ...
    def save(self, page: PathLike[str], /) -> None: ...

class Profiler:
    def __init__(self, device: str, counters: bool, name: str, /) -> None: ...
    def note(self, sentence: str, /) -> None: ...
    def finish(self, title: str, /) -> Profile: ...
    def close(self) -> None: ...

class Region:
    def __init__(
        self, profiler: Profiler, name: str, flops: int, bytes: int, arithmetic: int, /
    ) -> None: ...
    def end(self) -> None: ...

def check_report_files(page: PathLike[str], overwrites: bool, /) -> None: ...

class CompiledModel:
    inputs: list[tuple[str, str]]
    outputs: list[tuple[str, str]]
    gpu: int | None
    streams: int
    def plans_made(self) -> int: ...
    def weight_bytes(self) -> int: ...
    def reset_state(self) -> None: ...
    def run(self, inputs: dict[str, Array], on_device: bool, /) -> list[Any]: ...
    def run_into(
        self, inputs: dict[str, Array], make: Callable[[list[int], str], Array], /
    ) -> None: ...

def compile_model(
    path: PathLike[str],
    device: str,
    gpu: int,
    precision: str,
    mode: str,
    streams: int,
    tune: bool,
    /,
) -> CompiledModel: ...
def lacks_by_layer(path: PathLike[str]) -> dict[str, set[str]]: ...
def describe_ops() -> str: ...
def describe_ir_ops() -> str: ...

class GridRun:
    def __init__(
        self,
        device: str,
        gpu: int,
        ranks: int,
        is_half: bool,
        progress: Callable[[int, float, float], object] | None,
    ) -> None: ...
    @property
    def is_on_gpu(self) -> bool: ...

class Outcome:
    taps: list[NDArray[Any]]
    texts: dict[str, str]
    notes: str
    warnings: list[str]
    def summary(self) -> str: ...
    def values(self, monitor: int, /) -> NDArray[Any] | None: ...
    def times(self, monitor: int, /) -> NDArray[Any]: ...
    def save(self, folder: PathLike[str], /) -> None: ...

class Ruler:
    edges: list[float]
    layer: int
    wavevector: float
    is_flat: bool
    is_periodic: bool
    has_walls: bool
    def reach(self, cell: int, is_midway: bool, /) -> list[float]: ...

class Guide:
    role: str
    name: str
    center: list[float]
    size: list[float]
    normal: int
    direction: int
    mode: int
    component: int | None
    amplitude: float
    wavelengths: list[float]

class Current:
    def __init__(
        self,
        component: int,
        first: Sequence[int],
        densities: Array,
        waveform: Array,
        is_projected: bool,
        /,
    ) -> None: ...

class Tap:
    def __init__(
        self, first: Sequence[int], size: Sequence[int], wavelengths: Sequence[float], /
    ) -> None: ...

class Scene:
    guides: list[Guide]
    def mesh(self) -> list[Ruler]: ...
    def time_step(self) -> float: ...
    def spectra(self) -> list[tuple[str, list[int], list[int], list[int], list[float]]]: ...
    def permittivities(
        self, first: Sequence[int], size: Sequence[int], omegas: Sequence[float], /
    ) -> NDArray[Any]: ...
    def with_patch(
        self, center: Sequence[float], size: Sequence[float], first: Sequence[int], /
    ) -> Scene: ...
    def patched(self, added: Array, /) -> Scene: ...
    def adjoint(self, wavelengths: Sequence[float], more_time: float, /) -> Scene: ...
    def run(
        self,
        currents: list[Current],
        taps: list[Tap],
        has_monitors: bool,
        draws: bool,
        run: GridRun,
        /,
    ) -> Outcome: ...

_LayerReader = Callable[[Path, str, list[int]], list[Any]]

def read_scene(path: PathLike[str], read_layer: _LayerReader, /) -> tuple[Scene, list[Path]]: ...
def parse_scene(json: str, arrays: dict[str, Array], read_layer: _LayerReader, /) -> Scene: ...
def check_results_folder(folder: Path, overwrites: bool, inputs: list[Path], /) -> None: ...
def draw_spectra(
    wavelengths: list[float], charts: list[tuple[str, list[tuple[str, list[float]]]]], /
) -> str: ...
def pulse(wavelengths: Sequence[float], dt: float, /) -> NDArray[Any]: ...
def fdtdz_handlers() -> dict[str, object]: ...
def fdtdz(arrays: list[Array], numbers: list[float], stays: bool, run: GridRun, /) -> Any: ...
