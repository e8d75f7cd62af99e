"""Each task in PyG, on the layers that a checkpoint describes: its loss, steps and metric."""

import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.io import mmread
from scipy.stats import mannwhitneyu
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus
from torch_geometric import nn
from torch_geometric.nn.conv.gcn_conv import gcn_norm
from torch_geometric.utils import negative_sampling, scatter, subgraph, to_torch_csr_tensor

sys.path.append(str(Path(__file__).parents[1] / "examples"))
from pyg_network import Network

Recipe = Mapping[str, Any]
PARTS = "train", "valid", "test"


def ends_of(table: Any, first: Any = "source", second: Any = "target") -> Tensor:
    return torch.tensor(table[[first, second]].to_numpy(np.int64).T).contiguous()


def mirrored(edges: Tensor) -> Tensor:
    return torch.cat([edges, edges.flip(0)], 1)


def area(truths: Tensor, scores: Tensor) -> float:
    positives, negatives = (scores[truths == answer].cpu() for answer in (1, 0))
    return float(mannwhitneyu(positives, negatives).statistic / (len(positives) * len(negatives)))


class Peer:
    """It is made on the device that is the default."""

    forms: tuple[str, ...] = ("edge_index", "compiled", "csr")
    has_validation = True

    def __init__(self, settings: Mapping[str, str], recipe: Recipe, form: str) -> None:
        self.recipe, self.form = recipe, form
        self.network: Any = Network(settings, dropout=recipe.get("dropout", 0))

    def graph(self, edges: Tensor, nodes: int) -> tuple[Tensor, Tensor | None]:
        """Normalised beforehand."""
        weights = None
        if self.network.kind in ("gcn", "lightgcn"):
            edges, weights = gcn_norm(edges, None, nodes, False, self.network.kind == "gcn")
            for conv in self.network.convs:
                conv.normalize = False
        if self.form == "csr":
            return to_torch_csr_tensor(edges.flip(0), weights, (nodes, nodes)), None
        return edges, weights

    def loss(self, step: int) -> Tensor:
        raise NotImplementedError

    def steps(self) -> int:
        return 1

    def score(self, part: str) -> float:
        raise NotImplementedError


class NodePeer(Peer):
    """On a file of the heterophilous data sets."""

    def load(self, path: Path, run: Path, number: int) -> None:
        arrays = {name: torch.tensor(array) for name, array in np.load(path).items()}
        names = dict(zip(PARTS, ["train", "val", "test"], strict=True))
        self.rows = {part: arrays[f"{names[part]}_masks"][number].nonzero()[:, 0] for part in PARTS}
        x, self.labels = arrays["node_features"], arrays["node_labels"]
        training = x[self.rows["train"]]
        self.x = (x - training.mean(0)) / training.std(0).clamp(min=1e-6)
        self.edges = self.graph(mirrored(arrays["edges"].T), len(x))

    def logits(self) -> Tensor:
        logits: Tensor = self.network(self.x, *self.edges)
        return logits

    def loss(self, step: int) -> Tensor:
        return cross_entropy(self.logits()[self.rows["train"]], self.labels[self.rows["train"]])

    def score(self, part: str) -> float:
        return area(self.labels[self.rows[part]], self.logits().softmax(1)[self.rows[part], 1])


class RelationPeer(NodePeer):
    """Without features, the first layer's weights are looked up by node."""

    forms = ("edge_index", "fast", "fast, compiled")
    has_validation = False

    def load(self, path: Path, run: Path, number: int) -> None:
        edges = pd.read_csv(path / "edges.csv.gz")
        nodes = pd.read_csv(path / "labels.csv").merge(pd.read_csv(path / "split.csv"))
        self.rows = {part: torch.tensor(nodes.node[nodes.split == part].values) for part in PARTS}
        self.labels = torch.zeros(int(ends_of(edges).max()) + 1, dtype=torch.long)
        self.labels[torch.tensor(nodes.node.values)] = torch.tensor(nodes.label.values)
        types = torch.tensor(edges.relation.factorize()[0])
        self.edges = mirrored(ends_of(edges)), torch.cat([types, types + types.max() + 1])
        if "fast" in self.form:
            self.network.convs = torch.nn.ModuleList(
                nn.FastRGCNConv(conv.in_channels, conv.out_channels, conv.num_relations)
                for conv in self.network.convs
            )

    def logits(self) -> Tensor:
        first, second = self.network.convs
        logits: Tensor = second(first(None, *self.edges).relu(), *self.edges)
        return logits

    def score(self, part: str) -> float:
        rows = self.rows[part]
        return float((self.logits()[rows].argmax(1) == self.labels[rows]).float().mean())


class GraphPeer(Peer):
    """Its mini-batches are collated once and stay on the device, as ours do."""

    def load(self, path: Path, run: Path, number: int) -> None:
        nodes, graphs = pd.read_csv(path / "nodes.csv.gz"), pd.read_csv(path / "graphs.csv")
        kinds = nodes.kind[nodes.graph.isin(graphs.graph[graphs.split == "train"])].unique()
        x = torch.tensor(nodes.kind.to_numpy()[:, None] == np.array(kinds)).float()
        edges, owners = (
            ends_of(pd.read_csv(path / "edges.csv.gz")),
            torch.tensor(nodes.graph.values),
        )
        self.batches: dict[str, list[Any]] = {}
        for part in PARTS:
            own = graphs[graphs.split == part].sample(frac=1, random_state=number)
            count = -(-len(own) // 128) if part == "train" else 1
            self.batches[part] = []
            for rows in np.array_split(own[["graph", "label"]].to_numpy(), count):
                ids, labels = torch.tensor(rows[rows[:, 0].argsort()].T)
                kept = torch.isin(owners, ids)
                graph = self.graph(subgraph(kept, edges, relabel_nodes=True)[0], int(kept.sum()))
                batch = torch.searchsorted(ids.contiguous(), owners[kept])
                self.batches[part].append((x[kept], graph[0], batch, labels.contiguous()))

    def logits(self, x: Tensor, edges: Tensor, batch: Tensor, labels: Tensor) -> Tensor:
        logits: Tensor = self.network(x, edges, batch=batch, graphs=len(labels))
        return logits

    def batch_loss(self, *batch: Tensor) -> Tensor:
        return cross_entropy(self.logits(*batch), batch[-1])

    def steps(self) -> int:
        return len(self.batches["train"])

    def loss(self, step: int) -> Tensor:
        return self.batch_loss(*self.batches["train"][step])

    def score(self, part: str) -> float:
        [batch] = self.batches[part]
        return float((self.logits(*batch).argmax(1) == batch[-1]).float().mean())


class PairPeer(Peer):
    """Links in Cora, on the split that our run drew."""

    def load(self, path: Path, run: Path, number: int) -> None:
        self.x = torch.tensor(mmread(path / "features.mtx").toarray(), dtype=torch.float32)
        split = pd.read_csv(run / "drawn_split.csv")
        self.links = {part: ends_of(split[split.split == part]) for part in PARTS}
        self.edges = self.graph(self.links["train"], len(self.x))
        self.others = {
            part: negative_sampling(ends_of(split), len(self.x), links.size(1))
            for part, links in self.links.items()
        }

    def loss(self, step: int) -> Tensor:
        z, links = self.network(self.x, *self.edges), self.links["train"]
        drawn = torch.randint(
            len(z), (2, self.recipe["negatives"] * links.size(1)), device=z.device
        )
        own, others = ((z[sources] * z[targets]).sum(1) for sources, targets in (links, drawn))
        return softplus(-own).mean() + softplus(others).mean()

    def score(self, part: str) -> float:
        z, pairs = self.network(self.x, *self.edges), [self.links[part], self.others[part]]
        truths = torch.cat([torch.ones(pairs[0].size(1)), torch.zeros(pairs[1].size(1))])
        return area(truths, z[torch.cat(pairs, 1)].prod(0).sum(1))


class RankingPeer(Peer):
    """A query's links share its negatives. `links` has rows of queries' nodes, their relations,
    which way they ask, and answers."""

    links: dict[str, Tensor]
    first_candidate = 0

    def prepare(self, nodes: int) -> None:
        self.nodes = nodes
        table = self.network.lins[0].weight
        table.data = table.data.T.contiguous()  # a row for each node, as in an Embedding
        _, self.query, counts = self.links["train"][:3].unique(
            dim=1, return_inverse=True, return_counts=True
        )
        self.counts = counts.float()

    def embeddings(self) -> Tensor:
        raise NotImplementedError

    def asking(self, z: Tensor, links: Tensor) -> Tensor:
        return z[links[0]]

    def loss(self, step: int) -> Tensor:
        z, links, queries = self.embeddings(), self.links["train"], len(self.counts)
        asking, shape = self.asking(z, links), (links.size(1), self.recipe["negatives"])
        others = (
            asking[:, None]
            * z[torch.randint(self.first_candidate, self.nodes, shape, device=z.device)]
        ).sum(2)
        top = scatter(others.detach().amax(1), self.query, 0, queries, "max")
        total = scatter((others - top[self.query, None]).exp().sum(1), self.query, 0, queries)
        rival = top + (total / self.counts).log()
        return softplus(rival[self.query] - (asking * z[links[3]]).sum(1)).mean()

    def ranked(self, part: str) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
        """Some of its links, their scores, and those of their queries' unknown candidates."""
        z, known = self.embeddings(), torch.cat(list(self.links.values()), 1)
        keys = (known[0] * 1024 + known[1]) * 2 + known[2]
        for links in self.links[part].split(4096, 1):
            own, rows = ((links[0] * 1024 + links[1]) * 2 + links[2]).unique(return_inverse=True)
            scores = self.asking(z, links) @ z.T
            truths = scores[torch.arange(len(rows)), links[3]]
            hidden = torch.zeros(len(own), self.nodes, dtype=torch.bool)
            asked = torch.isin(keys, own)
            hidden[torch.searchsorted(own, keys[asked]), known[3, asked]] = True
            yield links, truths, scores.masked_fill(hidden[rows], -torch.inf)


class TriplePeer(RankingPeer):
    forms = ("edge_index", "compiled")

    def load(self, path: Path, run: Path, number: int) -> None:
        parts = {
            part: pd.read_csv(path / f"{part}.txt.gz", sep="\t", header=None) for part in PARTS
        }
        every = pd.concat(parts.values())
        nodes, relations = pd.Index(every[[0, 2]].stack().unique()), pd.Index(every[1].unique())
        self.links = {}
        for part, table in parts.items():
            heads, tails = (torch.tensor(nodes.get_indexer(table[end])) for end in (0, 2))
            types = torch.tensor(relations.get_indexer(table[1]))
            ways = [[heads, types, 0 * types, tails], [tails, types, 0 * types + 1, heads]]
            self.links[part] = torch.cat([torch.stack(way) for way in ways], 1)
        self.prepare(len(nodes))

    def embeddings(self) -> Tensor:
        rows: Tensor = self.network.lins[0].weight + self.network.lins[0].bias
        return rows

    def asking(self, z: Tensor, links: Tensor) -> Tensor:
        rows: Tensor = z[links[0]] * self.network.decoder["rel_emb"][links[1]]
        return rows

    def score(self, part: str) -> float:
        ranks = [1 + (others > own[:, None]).sum(1) for _, own, others in self.ranked(part)]
        return float((1 / torch.cat(ranks)).mean())


class PlaysPeer(RankingPeer):
    """PyG's LightGCN on users and artists."""

    has_validation = False

    def load(self, path: Path, run: Path, number: int) -> None:
        table = pd.read_csv(next((path / "edges").iterdir()))
        users, artists = (torch.tensor(table.iloc[:, end].factorize()[0]) for end in (0, 1))
        self.first_candidate = int(users.max()) + 1
        links = torch.stack([users, 0 * users, 0 * users, artists + self.first_candidate])
        self.links = {part: links[:, torch.tensor((table.split == part).values)] for part in PARTS}
        self.prepare(int(links.max()) + 1)
        self.edges = self.graph(mirrored(self.links["train"][[0, 3]]), self.nodes)
        table = self.network.lins[0].weight
        self.model = nn.LightGCN(*table.shape, len(self.network.convs), normalize=False)
        torch.nn.init.xavier_uniform_(table)
        self.model.embedding.weight = table

    def embeddings(self) -> Tensor:
        rows: Tensor = self.model.get_embedding(*self.edges)
        return rows

    def score(self, part: str) -> float:
        z, users = self.embeddings(), self.first_candidate
        scores = z[:users] @ z.T
        scores[:, :users] = scores[self.links["train"][0], self.links["train"][3]] = -torch.inf
        listed = torch.zeros_like(scores).scatter_(1, scores.topk(20).indices, 1)
        asking, *_, answers = self.links[part]
        return float(
            scatter(listed[asking, answers], asking, reduce="mean")[asking.unique()].mean()
        )
