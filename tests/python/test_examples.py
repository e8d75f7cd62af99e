import runpy

import pytest
import torch
from support.scripts import ROOT, figures

EXAMPLES = ROOT / "examples"


@pytest.fixture
def example(device, capsys, monkeypatch):
    if device.type == "cpu":
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)

    def run(name):
        runpy.run_path(str(EXAMPLES / name))
        return figures(capsys.readouterr().out)

    return run


def test_a_pyg_script_gives_the_same_result_with_one_import_changed(example):
    before, after = (
        set((EXAMPLES / f"pyg_{name}.py").read_text().splitlines()) for name in ("before", "after")
    )
    assert before ^ after == {
        "from torch_geometric.nn import GCNConv",
        "from vicinal.torch import GCNConv",
    }
    assert example("pyg_after.py") == pytest.approx(example("pyg_before.py"), abs=2e-4)


def test_link_prediction_beats_chance(example):
    assert example("link_prediction.py")[0] > 0.8


def test_a_layer_of_ones_own_learns(example):
    assert example("own_layer.py")[0] > 0.9


def test_a_fused_model_learns(example):
    assert example("fuse_pyg.py")[-1] > 0.9


def test_the_small_mode_converter_converts_as_a_layout_too(capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.argv", ["mode_converter.py", str(tmp_path), "--small"])
    runpy.run_path(str(EXAMPLES / "fdtd" / "mode_converter.py"), run_name="__main__")
    first, *_, last, of_layout = (
        figures(line)[-1] for line in capsys.readouterr().out.splitlines()
    )
    assert first < 0.1
    assert min(last, of_layout) > 0.85
    assert (tmp_path / "converter.gds").exists()
