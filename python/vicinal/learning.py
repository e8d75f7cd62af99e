"""Training and predicting, as the commands do them."""

import json
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any, Literal, TypeVar

from vicinal import _native
from vicinal._arrays import like
from vicinal._frames import read_like
from vicinal._sources import (
    file_of_nodes,
    file_of_pairs,
    predicting_arrays,
    tables_in,
    training_arrays,
)
from vicinal.errors import InputError
from vicinal.files import first_frame, native_files, scratch, spelt
from vicinal.model import Epoch, Model

Result = TypeVar("Result")
Precision = Literal["fp32", "tf32", "bf16", "fp16"]
Exchange = Literal["auto", "direct", "pipelined", "bulk"]

COUNTS = "epochs patience checkpoint_every ranks threads gpu_memory negatives batch_size runs top"
LEAST = dict.fromkeys(COUNTS.split(), 1) | {"seed": 0, "warmup": 0, "search": 0}


def train(
    data: Any,
    features: Any = None,
    labels: Any = None,
    split: Any = None,
    *,
    edge_features: Any = None,
    model: str | None = None,
    layers: int | None = None,
    hidden: int | None = None,
    heads: int | None = None,
    hops: int | None = None,
    blocks: int | None = None,
    epsilon: float | None = None,
    alpha: float | None = None,
    theta: float | None = None,
    aggregator: Literal["mean", "sum", "max", "min"] | None = None,
    residual: bool = False,
    norm: Literal["none", "layer", "batch"] | None = None,
    activation: Literal["relu", "elu", "gelu"] | None = None,
    input_map: bool = False,
    output_map: bool = False,
    feed_forward: bool = False,
    jump: bool = False,
    pooling: Literal["mean", "sum", "max"] | None = None,
    dropout: float | None = None,
    attention_dropout: float | None = None,
    lr: float | None = None,
    rate: float | None = None,
    embedding_lr: float | None = None,
    weight_decay: float | None = None,
    optimizer: Literal["adam", "adamw"] = "adam",
    schedule: Literal["constant", "linear", "cosine"] = "constant",
    warmup: int = 0,
    epochs: int | None = None,
    patience: int | None = None,
    fanout: Sequence[int] | None = None,
    batch_size: int | None = None,
    task: Literal["class", "multilabel", "regression", "link"] | None = None,
    decoder: Literal["dot", "distmult"] | None = None,
    link_loss: Literal["logistic", "softmax"] | None = None,
    negatives: int | None = None,
    metric: str | None = None,
    positive_class: str | int | None = None,
    class_weights: Literal["balanced"] | Sequence[float] | Mapping[Any, float] | None = None,
    seed: int = 0,
    runs: int = 1,
    search: int = 0,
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
    """Train a model of labels on nodes, edges or whole graphs, or of links.

    Other Python threads run meanwhile, and Ctrl-C ends it after the epoch in hand. The keywords are
    the options of `vicinal train`, and None leaves one to the model's defaults.

    Args:
        data: A data set's path or `Files`; frames under the names of a data set's files, such as
            `{"nodes": accounts, "edges": payments}`; a PyG `Data`; or a graph in a form that
            `Graph` takes.
        features: A row for each node, dense or sparse, or beside files or frames a frame of nodes.
            By default `data.x`; without any, each node gets a learned embedding.
        labels: A class for each node, -1 for none; or a row of 0s and 1s, or of numbers. By default
            `data.y`.
        split: For each node 0 (train), 1 (valid), 2 (test) or -1; or a mapping from "train",
            "valid" and "test" to masks or node ids. By default `data`'s masks, or else a stratified
            split drawn by `seed`.
        edge_features: A row for each edge, for a model that reads them. By default
            `data.edge_attr`.
        model: One of those in `vicinal train --help`, such as "gat" or "transformer". By default
            "gcn", or as suits the types and the task.
        lr: The learning rate, which `rate` names too.
        epochs: 200 by default, or as many as the resumed run was to have.
        fanout: Train on samples, with up to this many neighbours in each hop; -1 for all.
        metric: What chooses the best epoch, such as "accuracy", "pr-auc" or "mrr".
        runs: How many to train, each with the next seed. The report then has their means, and the
            model is the best on validation.
        search: Trials of the options that are left open, before training with the best.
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
    options["fanout"] = None if fanout is None else [int(each) for each in fanout]
    for name in "positive_class", "class_weights", "scale_features", "fanout":
        options[name] = None if options[name] is None else spelt(options[name])
    if isinstance(positive_class, bool):
        options["positive_class"] = str(positive_class)

    history: list[Epoch] = []
    interrupted = threading.Event()

    def poll() -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt

    def after_epoch(*values: Any) -> None:
        history.append(Epoch(*values))
        if on_epoch is not None:
            on_epoch(history[-1])
        poll()

    with scratch() as folder:
        source: _native.Data
        if files := tables_in(data, features, edge_features, labels=labels, split=split):
            source = native_files(files, folder)
        else:
            source = training_arrays(data, features, labels, split, edge_features, options)
        report, checkpoint = aside(
            lambda: _native.train(source, options, after_epoch, poll), interrupted
        )
    return Model(checkpoint, json.loads(report), history)


def predict(
    data: Any,
    checkpoint: Model | str | os.PathLike[str],
    features: Any = None,
    *,
    edge_features: Any = None,
    embeddings: bool = False,
    nodes: Any = None,
    pairs: Any = None,
    top: int | None = None,
    table: bool = False,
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
    """Apply a model to a data set, which need not be the one that it was trained on.

    Args:
        data: As for `train`, and so are `features`, `edge_features` and the keywords.
        checkpoint: What `train` gave, or the path of a `model.safetensors` or its folder.
        embeddings: Give what the last layer reads instead.
        nodes: Those to predict, in place of all: their ids, a frame or a file.
        pairs: For a model of links, those to score: a file, a frame, or an `edge_index`.
        top: For a model of links, how many new ones to propose for each node. It implies `table`.
        table: Give the table that the command writes, with ids and names, as a frame of the data's
            library or else of pandas.
        normalize_features: For a model from PyG; one of ours remembers.

    Returns:
        A float32 row for each node, listed edge or graph: the probability of each class or label,
        or the values of a regression; or a score for each pair. It is in the features' library and
        on their device, or else in NumPy.
    """
    options = checked(dict(locals()))
    model = checkpoint if isinstance(checkpoint, Model) else Model.load(checkpoint)
    options["normalize_features"] = normalize_features or model._checkpoint.normalizes_features
    with scratch() as folder:
        source: _native.Data
        if files := tables_in(data, features, edge_features):
            source, features = native_files(files, folder), None
        else:
            if features is None and not model._checkpoint.embeds_nodes:
                features = getattr(data, "x", None)
            source = predicting_arrays(data, model, features, edge_features, options)
        options["nodes"] = None if nodes is None else file_of_nodes(nodes, folder)
        options["pairs"] = None if pairs is None else file_of_pairs(pairs, folder)
        options["table"] = folder / "predicted.arrow" if table or top else None
        array = aside(lambda: _native.predict(source, model._checkpoint, options))
        if options["table"]:
            return read_like(options["table"], first_frame(files))
    return like(features, array)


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
