"""OpenVINO's IR as a file: these need no OpenVINO."""

import numpy as np
import pytest
from support.scripts import ROOT

SEEDS = ROOT / "tests" / "fuzz" / "seeds" / "openvino"
PRODUCT = (SEEDS / "product").read_text()
ITERATOR = (SEEDS / "iterator").read_text()
X = np.arange(12, dtype=np.float32).reshape(4, 3)
W = np.arange(6, dtype=np.float16).reshape(2, 3) / 4


@pytest.fixture
def x(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "x.npy"


@pytest.fixture
def save(tmp_path):
    def write(text, name="m.xml"):
        (tmp_path / "m.bin").write_bytes(b"skip" + W.tobytes())
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


SPELLINGS = {
    "plain": PRODUCT,
    "from Windows": "\ufeff" + PRODUCT.replace("\n", "\r\n"),
    "one line": PRODUCT.replace("\n", "").replace('"', "'").replace("=", " = "),
    "entities": PRODUCT.replace("7,y", "7,&#x79;").replace("<dim>2", "<dim><![CDATA[2]]> "),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_model_of_version_10_runs_with_compressed_weights(cpu, tmp_path, save, x, spelling):
    cpu("run", save(SPELLINGS[spelling]), "--input", f"x={x}", "--out", tmp_path / "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "y.npy"), X @ W.T.astype("f"))


def test_the_format_is_known_by_what_the_file_holds(vicinal, tmp_path, save, x):
    vicinal("run", save(ITERATOR, "m.model"), "--input", x, "--out", tmp_path / "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out" / "sums.0.npy"), X.cumsum(0))


def test_info_gives_the_ports_without_the_state(cpu, save):
    info = cpu("info", save(PRODUCT.replace("7,y", r"7,&#233;\,&#x1F600;")))
    assert info["inputs"] == [{"name": "x", "type": "float32", "shape": [None, 3]}]
    assert info["outputs"] == [{"name": "é,😀", "type": "float32", "shape": [None, 2]}]
    assert (info["weights"], info["lacks"]) == (6, [])
    info = cpu("info", save(ITERATOR))
    assert [port["name"] for port in info["inputs"] + info["outputs"]] == ["x", "sums.0"]


def test_all_that_is_lacking_is_listed_at_once(cpu, save, x):
    text = PRODUCT.replace('"f16"', '"nf4"').replace('"Convert"', '"Cast"')
    path = save(text.replace("transpose_a", "alpha"))
    lacks = ["Cast", "MatMul with alpha", "the type nf4"]
    assert cpu("info", path)["lacks"] == lacks
    assert ", ".join(lacks) in cpu.refuses("run", path, "--input", x)
    path = save(ITERATOR.replace('"Add" version="opset1"', '"Add" version="extension"'))
    assert cpu("info", path)["lacks"] == ["Add of extension"]


def test_a_layer_is_named_as_the_file_names_it(cpu, tmp_path, save, x):
    cause = cpu.refuses("run", save(PRODUCT.replace('"True"', '"False"')), "--input", x)
    assert "MatMul 'x & w': float32 [4, 3] and float32 [2, 3] cannot be multiplied" in cause


DAMAGE = [
    ('version="10"', 'version="7"', "version 7"),
    ("net", "svg", "no OpenVINO model"),
    ("<net", "<!DOCTYPE net [<!ENTITY a 'b'>]><net", "no document type"),
    ("</edges>", "</layers>", "line 30: start-end tags mismatch"),
    ("<edges>", "<a>" * 99 + "</a>" * 99 + "<edges>", "nest over"),
    ("</net>", "</net><net/>", "follows the model's end"),
    (
        'offset="4"',
        'offset="5"',
        "line 10: the weight 'w' takes 12 bytes, but is said to be 12 at 5",
    ),
    ('offset="4"', 'offset="-4"', "in m.bin, which has 16"),
    ('offset="4"', f'offset="{2**63 - 1}"', "which has 16"),
    ('offset="4"', 'offset="four"', "the offset 'four' is no integer"),
    ('size="12"', 'size="8"', "takes 12 bytes"),
    ('"2, 3"', '"2, ?"', "must be fixed"),
    ('"?,3"', '"n,3"', "'n,3' is no shape"),
    ('"0" from-port="0" to-layer="3"', '"3" from-port="2" to-layer="3"', "its own output"),
    ('from-layer="1"', 'from-layer="9"', "a layer or a port that is not there"),
    ('to-layer="3" to-port="1"', 'to-layer="3" to-port="0"', "two edges lead to one input"),
    ('<edge from-layer="0"', '<other from-layer="0"', "no edge leads to an input of 'x & w'"),
    ('<layer id="2"', '<layer id="1"', "two layers have the id 1"),
    ('"Result"', '"Abs"', "no Result"),
]


@pytest.mark.parametrize(("old", "new", "cause"), DAMAGE, ids=[row[2] for row in DAMAGE])
def test_a_damaged_model_is_refused_with_the_cause(cpu, save, x, old, new, cause):
    said = cpu.refuses("run", save(PRODUCT.replace(old, new)), "--input", x)
    assert "m.xml: " in said
    assert cause in said


def test_a_file_that_is_cut_or_missing_is_refused(cpu, tmp_path, save, x):
    def cause(path):
        return cpu.refuses("run", path, "--input", x)

    for length in 0, 1, 30, len(PRODUCT) // 2, len(PRODUCT) - 8, len(PRODUCT) - 2:
        assert "cut short" in cause(save(PRODUCT[:length]))
    assert "UTF-8" in cause(save(PRODUCT.encode("utf-16")))
    path, weights = save(PRODUCT), tmp_path / "m.bin"
    assert f"give {path}" in cause(weights)
    weights.write_bytes(bytes(15))
    assert "which has 15" in cause(path)
    weights.unlink()
    assert f"put them in {weights}" in cause(path)
