"""Draw the README's chart from the table of epochs in docs/performance.md."""

import html
import re
from dataclasses import dataclass
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
TITLE = "Speed of a training epoch, in multiples of PyG's best"
NOTE = "One H100, synthetic graphs, dropout 0.5. PyG is compiled or uses CSR, whichever is faster."
WIDTH, LEFT, LONGEST, TOP, PITCH = 720, 270, 260, 64, 24


@dataclass(frozen=True)
class Epoch:
    graph: str
    model: str
    precision: str
    ours: str
    theirs: str
    speedup: str


def epochs_of(page: str) -> list[Epoch]:
    """Those in which PyG ran. A row without a graph or a model has the one above."""
    table = page.split("\n### Against PyG\n")[1].split("\n| graph |")[1].split("\n\n")[0]
    epochs, graph, model = [], "", ""
    for row in re.findall(r"^\|(.*)\|$", table, re.M)[1:]:
        cells = [cell.strip() for cell in row.split("|")]
        graph, model = cells[0] or graph, cells[1] or model
        if cells[5]:
            epochs.append(Epoch(graph, model, *cells[2:6]))
    return epochs


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" {style}>{html.escape(words)}</text>'


def draw(epochs: list[Epoch]) -> str:
    unit = LONGEST / max(float(epoch.speedup) for epoch in epochs)
    faint = 'fill="#57606a"'
    parts = [text(16, 26, TITLE, 'font-size="16" font-weight="bold"'), text(16, 46, NOTE, faint)]
    y, graph = TOP - PITCH // 2, ""
    for epoch in epochs:
        if epoch.graph != graph:
            y, graph = y + PITCH // 2, epoch.graph
            parts.append(text(16, y + 14, graph))
        length = unit * float(epoch.speedup)
        parts += [
            text(LEFT - 8, y + 14, f"{epoch.model}, {epoch.precision}", 'text-anchor="end"'),
            f'<rect x="{LEFT}" y="{y}" width="{length:.1f}" height="18" fill="#1f6feb"/>',
            text(LEFT + length + 6, y + 14, epoch.speedup, 'font-weight="bold"'),
            text(LEFT + length + 36, y + 14, f"{epoch.ours} against {epoch.theirs} ms", faint),
        ]
        y += PITCH
    size = f'width="{WIDTH}" height="{y + 10}"'
    start = (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">'
    )
    return "\n".join([start, f'<rect {size} fill="white"/>', *parts, "</svg>", ""])


if __name__ == "__main__":
    (DOCS / "epochs.svg").write_text(draw(epochs_of((DOCS / "performance.md").read_text())))
