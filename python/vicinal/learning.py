"""Training and predicting, as the commands do them."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any, Literal, TypeVar

from vicinal import _dataset, _native
from vicinal._arrays import gpu_of, like
from vicinal.errors import InputError
from vicinal.files import is_files, native_files, spelt
from vicinal.graph import Graph, graph_for
from vicinal.model import Epoch, Model

Result = TypeVar("Result")
Precision = Literal["fp32", "tf32", "bf16", "fp16"]
Exchange = Literal["auto", "direct", "pipelined", "bulk"]

COUNTS = "epochs", "patience", "checkpoint_every", "ranks", "threads", "gpu_memory"
LEAST = dict.fromkeys(COUNTS, 1) | {"seed": 0}


def train(
    data: Any,
    features: Any = None,
    labels: Any = None,
    split: Any = None,
    *,
    edge_features: Any = None,
    model: str = "gcn",
    layers: int | None = None,
    hidden: int | None = None,
    heads: int | None = None,
    hops: int | None = None,
    epsilon: float | None = None,
    alpha: float | None = None,
    theta: float | None = None,
    aggregator: Literal["mean", "sum", "max", "min"] | None = None,
    residual: bool = False,
    norm: Literal["none", "layer", "batch"] = "none",
    dropout: float | None = None,
    attention_dropout: float | None = None,
    lr: float | None = None,
    rate: float | None = None,
    weight_decay: float | None = None,
    epochs: int | None = None,
    patience: int | None = None,
    task: Literal["class", "multilabel", "regression"] | None = None,
    metric: Literal["accuracy", "f1", "roc-auc", "pr-auc", "rmse"] | None = None,
    positive_class: str | int | None = None,
    class_weights: Literal["balanced"] | Sequence[float] | Mapping[Any, float] | None = None,
    seed: int = 0,
    normalize_features: bool = False,
    scale_features: bool | None = None,
    undirected: bool = False,
    directed: bool = False,
    out: str | os.PathLike[str] | None = None,
    overwrite: bool = False,
    resume: bool = False,
    checkpoint_every: int | None = None,
    device: Any = "auto",
    precision: Precision = "fp32",
    threads: int | None = None,
    ranks: int = 1,
    partition: str = "communities",
    exchange: Exchange = "auto",
    gpu_memory: int | None = None,
    progress: bool = False,
    on_epoch: Callable[[Epoch], object] | None = None,
) -> Model:
    """Train a model on a graph's labelled nodes.

    Other Python threads run meanwhile, and Ctrl-C ends it after the epoch in hand. The keywords are
    the options of `vicinal train`, and None leaves one to the model's defaults.

    Args:
        data: A data set's path or `Files`, a PyG `Data`, or a graph in a form that `Graph` takes.
        features: A row for each node, dense or sparse. By default `data.x`; without any, each node
            gets a learned embedding.
        labels: A class for each node, -1 for none; or a row of 0s and 1s, or of numbers. By default
            `data.y`.
        split: For each node 0 (train), 1 (valid), 2 (test) or -1; or a mapping from "train",
            "valid" and "test" to masks or node ids. By default `data`'s masks, or else a stratified
            split drawn by `seed`.
        edge_features: A row for each edge, for a model that reads them. By default
            `data.edge_attr`.
        model: One of those in `vicinal train --help`, such as "gcn", "gat" or "transformer".
        lr: The learning rate, which `rate` names too.
        epochs: 200 by default, or as many as the resumed run was to have.
        positive_class: The class that F1 and the AUCs are of; by default the rarer of two.
        class_weights: In the loss: "balanced", one for each class, or a mapping from some classes.
        scale_features: Whether to standardise the columns; by default those that are far from 1.
        out: A folder for the model, its metrics and checkpoints. A run that is cut short is saved.
        resume: Go on from the last checkpoint there.
        device: "auto", "cpu", "cuda", "cuda:N" or a `torch.device`.
        ranks: Threads to spread the graph over, a GPU to each.
        gpu_memory: The most bytes that a rank may hold.
        progress: Show it on standard error.
        on_epoch: Called after each epoch, on another thread. What it raises ends the run.
    """
    options = checked(dict(locals()))
    if rate is not None:
        if lr is not None:
            raise InputError("lr and rate are the same option; give one")
        options["lr"] = rate
    if isinstance(class_weights, Mapping):
        options["class_weights"] = [f"{name}={weight}" for name, weight in class_weights.items()]
    elif class_weights is not None and not isinstance(class_weights, str):
        options["class_weights"] = [float(weight) for weight in class_weights]
    for name in "positive_class", "class_weights", "scale_features":
        options[name] = None if options[name] is None else spelt(options[name])
    if isinstance(positive_class, bool):
        options["positive_class"] = str(positive_class)

    if is_files(data) and features is None:
        if labels is not None or split is not None:
            raise InputError("a data set's folder has its own labels and split; give features too")
        refuse_beside_files(edge_features)
        source: _native.Data = native_files(data)
    else:
        features = getattr(data, "x", None) if features is None else features
        labels = getattr(data, "y", None) if labels is None else labels
        split = _dataset.split_of_data(data) if split is None else split
        if labels is None:
            raise InputError("there are no labels beside this graph; give labels")
        nodes = len(labels) if features is None else _dataset.count_rows(features)
        graph = graph_for(data, nodes)
        source = (
            graph._rows,
            names_of(graph) if features is None else placed(features, options),
            _dataset.host_labels(labels, nodes),
            None if split is None else _dataset.host_split(split, nodes),
            edge_rows(data, graph, edge_features) if _native.reads_edge_features(options) else None,
        )

    history: list[Epoch] = []
    interrupted = threading.Event()

    def after_epoch(*values: Any) -> None:
        history.append(Epoch(*values))
        if on_epoch is not None:
            on_epoch(history[-1])
        if interrupted.is_set():
            raise KeyboardInterrupt

    report, checkpoint = aside(lambda: _native.train(source, options, after_epoch), interrupted)
    return Model(checkpoint, json.loads(report), history)


def predict(
    data: Any,
    checkpoint: Model | str | os.PathLike[str],
    features: Any = None,
    *,
    edge_features: Any = None,
    embeddings: bool = False,
    normalize_features: bool = False,
    undirected: bool = False,
    directed: bool = False,
    device: Any = "auto",
    precision: Precision = "fp32",
    threads: int | None = None,
    ranks: int = 1,
    partition: str = "communities",
    exchange: Exchange = "auto",
    gpu_memory: int | None = None,
) -> Any:
    """Apply a model to every node of a graph, which need not be the one that it was trained on.

    Args:
        data: As for `train`, and so are `features`, `edge_features` and the keywords.
        checkpoint: What `train` gave, or the path of a `model.safetensors` or its folder.
        embeddings: Give what the last layer reads instead.
        normalize_features: For a model from PyG; one of ours remembers.

    Returns:
        A float32 row for each node: the probability of each class or label, or the values of a
        regression. It is in the features' library and on their device, or else in NumPy.
    """
    options = checked(dict(locals()))
    model = checkpoint if isinstance(checkpoint, Model) else Model.load(checkpoint)
    options["normalize_features"] = normalize_features or model._checkpoint.normalizes_features
    reads_edges = model._checkpoint.reads_edge_features
    if is_files(data) and features is None:
        refuse_beside_files(edge_features)
        source: _native.Data = native_files(data)
    elif model._checkpoint.embeds_nodes:
        if features is not None:
            raise InputError("this model has an embedding for each node; leave out the features")
        graph = data if isinstance(data, Graph) else Graph(data)
        rows = edge_rows(data, graph, edge_features) if reads_edges else None
        source = graph._rows, names_of(graph), None, None, rows
    else:
        features = getattr(data, "x", None) if features is None else features
        if features is None:
            raise InputError("the graph has no features; give features, a row for each node")
        graph = graph_for(data, _dataset.count_rows(features))
        rows = edge_rows(data, graph, edge_features) if reads_edges else None
        source = graph._rows, placed(features, options), None, None, rows
    return like(features, aside(lambda: _native.predict(source, model._checkpoint, options)))


def refuse_beside_files(edge_features: Any) -> None:
    if edge_features is not None:
        raise InputError("a data set's folder has its own edge features; name others in Files")


def edge_rows(data: Any, graph: Graph, given: Any) -> tuple[Any, Any, Any] | None:
    given = getattr(data, "edge_attr", None) if given is None else given
    return None if given is None else _dataset.host_edge_rows(graph.edge_index, given)


def names_of(graph: Graph) -> list[str]:
    """By which an embedding finds its node again. Rows from 0 need none."""
    return [str(name) for name in graph._names or ()]


def checked(options: dict[str, Any]) -> dict[str, Any]:
    for name, least in LEAST.items():
        if hasattr(options.get(name), "__index__") and options[name] < least:
            raise InputError(f"{name} is {options[name]}, but must be at least {least}")
    options["device"], numbered, number = str(options["device"]).partition(":")
    if numbered and (
        options["device"] != "cuda" or not number.isdecimal() or options["ranks"] != 1
    ):
        raise InputError("device must be auto, cpu, cuda or, for one rank, cuda:N")
    if options["undirected"] and options["directed"]:
        raise InputError("undirected and directed exclude each other; give one")
    options["gpu"] = int(number) if numbered else None
    return options


def placed(features: Any, options: dict[str, Any]) -> Any:
    """Features on a GPU stay there if they are used as they are. That GPU does the work."""
    gpu = gpu_of(features)
    if options["gpu"] is None:
        options["gpu"] = gpu
    stays = (
        options["device"] != "cpu"
        and options["gpu"] == gpu
        and options["ranks"] == 1
        and options["precision"] in ("fp32", "tf32")
        and not options["normalize_features"]
    )
    return (stays and _dataset.features_in_place(features)) or _dataset.host_features(features)


def aside(work: Callable[[], Result], interrupted: threading.Event | None = None) -> Result:
    """Run on another thread. This one is then free to take Ctrl-C, and keeps its current GPU and
    its number of OpenMP threads."""
    outcome: Future[Result] = Future()

    def run() -> None:
        if outcome.set_running_or_notify_cancel():
            try:
                outcome.set_result(work())
            except BaseException as error:
                outcome.set_exception(error)

    try:
        threading.Thread(target=run, name="vicinal").start()
        while not outcome.done():
            wait([outcome], 0.1)  # a signal that reaches another thread does not wake this one
        return outcome.result()
    finally:
        if interrupted is not None:
            interrupted.set()
        if not outcome.cancel():
            outcome.exception()  # waits for the work to let go of its memory
