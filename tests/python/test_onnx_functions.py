"""Functions that a model defines, and Einsum in forms that ONNX's own tests do not reach."""

import numpy as np
import onnx
import pytest
from onnx import AttributeProto
from onnx.helper import make_attribute, make_function, make_node, make_opsetid
from support.onnx_models import assert_as_in_onnxruntime, save_model

import vicinal

RANDOM = np.random.default_rng(0)
X = {"x": RANDOM.standard_normal((3, 4), np.float32)}
OPSETS = [make_opsetid("", 18), make_opsetid("my", 1)]


def call(name, inputs, outputs, **attributes):
    return make_node(name, inputs, outputs, domain="my", **attributes)


def taking(node, name, of_caller):
    node.attribute.add(name=name, ref_attr_name=of_caller, type=AttributeProto.FLOAT)
    return node


def function(name, inputs, outputs, *nodes, **options):
    return make_function("my", name, inputs, outputs, nodes, OPSETS, **options)


def save_with(path, nodes, *functions):
    model = onnx.load(save_model(path, nodes, X, weights={"top": np.float32(0.5)}))
    model.functions.extend(functions)
    model.opset_import.append(OPSETS[1])
    onnx.save(model, path)
    return path


def test_functions_take_attributes_and_call_each_other(device, tmp_path):
    leak = taking(make_node("LeakyRelu", "a", "x"), "alpha", "slope")
    inner = function(
        "Inner",
        "at",
        "b",
        leak,
        make_node("Clip", ["x", "", "t"], "b"),
        attribute_protos=[make_attribute("slope", 0.3)],
    )
    twice = taking(call("Inner", "at", "x"), "slope", "rate"), call("Inner", "x", "b")
    outer = function("Outer", "at", "bx", *twice, attributes=["rate"])
    nodes = [
        call("Outer", ["x", "top"], "pq", rate=0.7),
        call("Inner", "x", "r"),
        make_node("Sum", "pqr", "y"),
    ]
    path = save_with(tmp_path / "m.onnx", nodes, inner, outer)
    assert_as_in_onnxruntime(vicinal.compile_model(path, device=device.type), path, X)


DOUBLING = [
    function(
        f"F{i}",
        "a",
        "b",
        call(f"F{i + 1}", "a", "c"),
        call(f"F{i + 1}", "c", "b"),
        doc_string=" " * 999,
    )
    for i in range(30)
]
REFUSED = {
    "Vicinal lacks: Det": [function("F0", "a", "b", make_node("Det", "a", "b"))],
    "nest more than": [function("F0", "a", "b", call("F0", "a", "b"))],
    "reads 'x', which it does not define": [function("F0", "a", "b", make_node("Add", "ax", "b"))],
    "more inputs or outputs": [
        function("F0", "", "b", make_node("Constant", "", "b", value_int=1))
    ],
    "called too often": DOUBLING,
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_function_is_refused_at_load_with_the_cause(tmp_path, cause):
    path = save_with(tmp_path / "m.onnx", [call("F0", "x", "y")], *REFUSED[cause])
    with pytest.raises(vicinal.InputError, match=cause):
        vicinal.compile_model(path, device="cpu")


def run_einsum(path, device, equation, shapes):
    inputs = {f"x{i}": RANDOM.standard_normal(shape, np.float32) for i, shape in enumerate(shapes)}
    save_model(path, [make_node("Einsum", inputs, ["y"], equation=equation)], inputs)
    return vicinal.compile_model(path, device=device)(inputs)["y"], inputs.values()


EQUATIONS = {
    "bhqd,bhkd->bhqk": [(2, 3, 5, 4), (2, 3, 6, 4)],
    "ij,jk,kl->li": [(2, 3), (3, 4), (4, 5)],
    "...ij, ...jk": [(2, 1, 3, 4), (5, 4, 2)],
    "i...,i->...": [(3, 2, 4), (1,)],
    "iij,jk->i": [(3, 3, 2), (2, 4)],
    "ba,C": [(2, 3), (4,)],
    ",i->": [(), (3,)],
}


@pytest.mark.parametrize("equation", EQUATIONS)
def test_einsum_is_numpys(device, tmp_path, equation):
    ours, inputs = run_einsum(tmp_path / "m.onnx", device.type, equation, EQUATIONS[equation])
    np.testing.assert_allclose(ours, np.einsum(equation, *inputs), atol=1e-5, strict=True)


@pytest.mark.parametrize(
    ("equation", "cause"),
    [
        ("ij,j", "a term for each"),
        ("i", "does not fit"),
        ("ij->k", "no input has"),
        ("i2", "stray"),
    ],
)
def test_a_wrong_equation_is_refused(tmp_path, equation, cause):
    with pytest.raises(vicinal.InputError, match=cause):
        run_einsum(tmp_path / "m.onnx", "cpu", equation, [(2, 3)])
