"""Each op of OpenVINO's IR, against its CPU plugin."""

import re
from functools import partial

import numpy as np
import pytest
import torch
from support.ir_models import assert_as_in_openvino, ov, parameters_like, request_for, save_ir
from torch.nn import functional

import vicinal

RANDOM = np.random.default_rng(0)
new, old = ov.opset16, ov.opset1
CASES = {}
# For the cases in which the plugin reads memory that it has not written, or ignores an attribute.
EXPECTED = {}


def normal(*shape):
    return RANDOM.standard_normal(shape, np.float32)


def whole(low, high, *shape):
    return RANDOM.integers(low, high, shape, np.int32)


def const(values, dtype=None):
    return new.constant(np.array(values, dtype))


def real(values):
    return const(values, np.float32)


def case(name, inputs, build, *arguments, **named):
    """`build` takes the inputs, and then the arguments."""
    assert name not in CASES
    CASES[name] = inputs, lambda *parameters: build(*parameters, *arguments, **named)


def layer(kind, opset, *inputs, **attributes):
    """For the forms that have no function."""
    return ov.utils.node_factory.NodeFactory(f"opset{opset}").create(kind, list(inputs), attributes)


def each(names, *arguments):
    """One model for several ops, since a model takes longer to load than to run."""
    return lambda *xs: [getattr(new, name)(*xs, *arguments).output(0) for name in names.split()]


X, IMAGE = normal(3, 4, 5), normal(2, 4, 7, 6)
WHOLES = [whole(-20, 20, 3, 4, 5), whole(1, 6, 4, 1) * np.array([1, -1, 1, -1, 1], np.int32)]
TRUTHS = [X > 0, normal(5) > 0]
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0, 1], np.float32)

case(
    "of one", [3 * X], each("abs asinh atan ceiling cos cosh erf exp floor negative sign sin sinh")
)
case("activations", [3 * X], each("hsigmoid hswish mish relu sigmoid softplus softsign swish tanh"))
case("within one", [np.tanh(X) * 0.9], each("acos asin atanh tan identity"))
case("over one", [1 + abs(X)], each("acosh log sqrt"))
case("special values", [SPECIAL], each("is_finite is_inf is_nan"))
case("one infinity", [SPECIAL], new.is_inf, {"detect_negative": False})
ARITHMETIC = "add subtract multiply divide maximum minimum mod floor_mod squared_difference"
case("arithmetic", [X, normal(4, 1)], each(ARITHMETIC))
case("whole arithmetic", WHOLES, each(ARITHMETIC))
case("truncated", WHOLES, partial(layer, "Divide", 1), m_pythondiv=False)
case("no broadcast", [X, -X], new.subtract, "NONE")
case("power", [abs(X), normal(5)], new.power)
case("comparisons", WHOLES, each("equal not_equal less less_equal greater greater_equal"))
case("logic", TRUTHS, each("logical_and logical_or logical_xor bitwise_xor"))
case("not", TRUTHS[:1], each("logical_not bitwise_not"))
case("bits", WHOLES, each("bitwise_and bitwise_or bitwise_xor"))
case("inverted bits", WHOLES[:1], new.bitwise_not)
case("shifts", [abs(x) for x in WHOLES], each("bitwise_left_shift bitwise_right_shift"))
case("select", [normal(4, 1) > 0, X, normal(5)], new.select)
case("elu", [X], new.elu, 0.7)
case("selu", [X], new.selu, real([1.5]), real([1.1]))
case("swish", [X], new.swish, real(0.6))
case("hard sigmoid", [3 * X], new.hard_sigmoid, real(0.3), real(0.4))
case("first gelu", [X], ov.opset2.gelu)
case("clamp", [X], new.clamp, -0.3, 0.8)
case("whole clamp", WHOLES[:1], new.clamp, -3.5, 7.5)
case("open clamp", WHOLES[:1], new.clamp, 1, 3e38)
case("convert like", [5 * X, WHOLES[0]], new.convert_like)
for mode in "erf", "tanh":
    case(f"gelu {mode}", [3 * X], new.gelu, mode)
for mode in "half_to_even", "half_away_from_zero":
    case(f"round {mode}", [np.arange(-3, 3, 0.25, np.float32)], new.round, mode)
for shape in (1,), (4,), (5,), (4, 1):
    case(f"prelu {shape}", [X, normal(*shape)], new.prelu)
for kind in "i32", "i8", "f16", "boolean":
    case(f"convert {kind}", [(5 * X).round(0 if kind == "boolean" else 1)], new.convert, kind)
for levels in 2, 256:
    limits = real(-1), real(1 + abs(normal(1, 4, 1, 1))), real(-2), real(3)
    case(f"fake quantize {levels}", [IMAGE], new.fake_quantize, *limits, levels)
for ranges in (-1, 1, -1, 1), (0, 2, 0, 2), (-1, 2, -3, 12), (-2, 1, 0, 255), (-1, 1, 1, 256):
    case(f"fake quantize {ranges}", [IMAGE], new.fake_quantize, *map(real, ranges), 256)

case("broadcast", [normal(4, 1)], new.broadcast, [2, 4, 3])
case("both ways", [normal(4, 1)], new.broadcast, [2, 1, 3], broadcast_spec="BIDIRECTIONAL")
case("placed", [normal(2, 3)], old.broadcast, [2, 4, 3], [0, 2], "EXPLICIT")
case("concat", [X, normal(3, 2, 5)], lambda *parts: new.concat(list(parts), -2))
case("reshape", [X], new.reshape, [0, -1, 2], True)
case("reshape no rows", [normal(0, 2)], new.reshape, [0, -1], True)
case("reshape nothing", [normal(2, 0)], new.reshape, [0, 7], False)
case("squeeze", [normal(1, 3, 1)], old.squeeze, [-1])
case("squeeze all", [normal(1, 3, 1)], new.squeeze)
case("squeeze what can be", [normal(1, 3, 1)], new.squeeze, [0, 1], True)
case("unsqueeze", [X], new.unsqueeze, [-1, 1])
case("transpose", [X], new.transpose, [2, 0, 1])
case("reverse axes", [X], new.transpose, const([], np.int64))
case("split", [X], new.split, -2, 2)
case("uneven split", [X], new.variadic_split, 2, [1, -1, 2])
case("slice", [X], new.slice, [-1, 1], [-9, 9], [-2, 2], [2, 0])
case("slice first axes", [X], new.slice, [1], [2**31 - 1], [1])
case("slice scatter", [X, normal(3, 2, 5)], new.slice_scatter, [3], [0], [-2], [1])
case("tile", [X], new.tile, [2, 3])
case("tile more axes", [X], new.tile, [2, 1, 1, 2])
case("shape", [X], new.shape_of, "i32")
case("first shape", [X], old.shape_of)
case("range", [np.array(x, np.float32) for x in (7, 1, -1.5)], new.range, "f32")
case("whole range", [np.array(x, np.float32) for x in (1, 9, 2)], new.range, "i32")
case("first range", [np.array(x, np.int32) for x in (1, 9, 3)], old.range)
case("roll", [X], new.roll, const([2, -7, 1]), const([1, 2, 1]))
case("shuffle", [IMAGE], new.shuffle_channels, -1, 2)
for mode in "blocks_first", "depth_first":
    case(f"to space {mode}", [normal(2, 8, 3, 2)], new.depth_to_space, mode, 2)
    case(f"to depth {mode}", [normal(2, 3, 4, 6)], new.space_to_depth, mode, 2)
for mode in "constant", "edge", "reflect", "symmetric":
    case(f"pad {mode}", [X], old.pad, [0, 2, 1], [2, 0, 3], mode)
    case(f"pad and cut {mode}", [X], new.pad, [-1, 2, 0], [1, -1, -2], mode)
case("pad with a value", [X], new.pad, [0, 2, 1], [2, 0, 3], "constant", real(7))
for name, lists in {
    "plain": ([1, -1], [3, 0], [1, -2], [], []),
    "open ends": ([1, 1, 1], [2, 2, 2], [1, -1, 2], [1, 1, 0], [0, 1, 1]),
    "new and shrunk": ([0, -2, 1], [0, -1, 3], [1, 1, 1], [0] * 3, [0] * 3, [1, 0, 0], [0, 1, 0]),
    "ellipsis": (
        [1, 0, 0, 2],
        [2, 0, 0, 6],
        [1] * 4,
        [0] * 4,
        [0] * 4,
        [0, 0, 1, 0],
        [],
        [0, 1, 0, 0],
    ),
}.items():
    case(f"strided slice {name}", [IMAGE], new.strided_slice, *lists)
EXPECTED["strided slice new and shrunk"] = [IMAGE[None, -2, 1:3]]
case("shrunk", [IMAGE], new.strided_slice, [0, -2], [0, -1], [1, 1], [1, 0], [1, 0], [0, 0], [0, 1])

case("gather", [X, whole(-4, 4, 2, 6)], new.gather, 1)
case("first gather", [X, whole(0, 5)], old.gather, -1)
for batches in 1, -1:
    case(f"gather in {batches}", [IMAGE, whole(0, 7, 2, 3)], ov.opset7.gather, 2, batches)
case("gather elements", [X, whole(0, 4, 3, 7, 5)], new.gather_elements, 1)
for opset in ov.opset5, new:
    case(f"gather tuples {opset.__name__}", [IMAGE, whole(0, 6, 2, 4, 3, 1)], opset.gather_nd, 2)
case("non-zero", [X > 0.5], new.non_zero, "i32")
case("one hot", [whole(-2, 6, 3, 2)], old.one_hot, 4, real(2), real(-1), 1)
case("one hot from the end", [whole(-4, 4, 9)], new.one_hot, 4, real(2), real(-1), -1, "normalize")
case("cumulate", [X], new.cum_sum, const(-1), True, True)
case("scatter slices", [X, np.array([[3], [0]]), normal(3, 2, 1, 5)], new.scatter_update, const(1))
case("scatter tuples", [X, np.array([[2, 1], [0, 3]]), normal(2, 5)], ov.opset4.scatter_nd_update)
case(
    "scatter elements",
    [X, np.array([[[3], [1]]]), normal(1, 2, 1)],
    ov.opset3.scatter_elements_update,
    const(1),
)
for how in "sum", "sub", "prod", "min", "max":
    case(f"tuples {how}", [X, whole(0, 3, 9, 2), normal(9, 5)], new.scatter_nd_update, how)
for how in "sum", "prod", "min", "max", "mean":
    for first in True, False:
        # The plugin rounds a negative mean up, against its specification.
        wholes = abs(WHOLES[0]), whole(0 if how == "mean" else -9, 9, 3, 6, 5)
        for data, updates in (X, normal(3, 6, 5)), wholes:
            inputs = [data, whole(-4, 4, 3, 6, 5), updates]
            case(
                f"scatter {how} {first} {data.dtype}",
                inputs,
                new.scatter_elements_update,
                const(1),
                how,
                first,
            )
case("first top k", [X], old.topk, 2, 1, "min", "value")
case("top k by place", [X], ov.opset3.topk, 3, -1, "max", "index", "i64")
case("top k with ties", [X.round()], new.topk, 3, 1, "max", "value", stable=True)

REDUCTIONS = "reduce_l1 reduce_l2 reduce_max reduce_mean reduce_min reduce_prod reduce_sum"
case("reductions", [X], each(REDUCTIONS, [0, -1]))
case("reductions that keep axes", [X], each(REDUCTIONS, 1, True))
case("no reduction", [X], new.reduce_sum, const([], np.int64))
case("all and any", TRUTHS[:1], each("reduce_logical_and reduce_logical_or", [0]))
case("softmax", [X], each("softmax log_softmax", -2))
case("first softmax", [X], old.softmax, 1)
case("product", [normal(2, 1, 5, 3), normal(4, 6, 5)], new.matmul, True, True)
case("einsum", [X, normal(5, 3, 2)], lambda *xs: new.einsum(list(xs), "aAb,bac->cA"))
case("product of a vector", [normal(4), X], new.matmul, True, False)
for axes in [-1], [0, 2]:
    for mode in "inside_sqrt", "outside_sqrt":
        case(f"mvn {axes} {mode}", [X], new.mvn, const(axes), True, 0.3, mode)
case("centre", [X], new.mvn, const([1]), False, 0.3, "inside_sqrt")
for across in True, False:
    case(f"first mvn {across}", [IMAGE], ov.opset2.mvn, across, True, 0.3)
for mode in "add", "max":
    case(f"unit length {mode}", [IMAGE], new.normalize_l2, const([1]), 2.0, mode)
CHANNELS = [real(1 + RANDOM.random(4)) for _ in range(4)]
case("batch norm", [IMAGE], new.batch_norm_inference, *CHANNELS, 0.1)
case(
    "first batch norm",
    [IMAGE],
    lambda x: layer("BatchNormInference", 1, *CHANNELS[:2], x, *CHANNELS[2:], epsilon=0.1),
)
case("group norm", [IMAGE], new.group_normalization, *CHANNELS[:2], 2, 0.1)
case("response norm", [IMAGE], new.lrn, const([1]), 0.5, 0.75, 2.0, 3)
HEADS = [normal(2, 3, 5, 8), normal(2, 3, 6, 8), normal(2, 3, 6, 8)]
case("attention", HEADS, new.scaled_dot_product_attention)
case(
    "causal attention",
    [x[:, :, :5].copy() for x in HEADS],
    new.scaled_dot_product_attention,
    causal=True,
)
case("masked attention", [*HEADS, normal(2, 1, 5, 6) > -1], new.scaled_dot_product_attention)
case("scaled attention", [*HEADS, normal(5, 6)], new.scaled_dot_product_attention, real(0.7))

ODD = normal(2, 3, 7, 5)
for pad in "explicit", "valid", "same_upper", "same_lower":
    slide = {"strides": [2, 1], "pads_begin": [1, 0], "pads_end": [2, 1], "auto_pad": pad}
    spread = slide | {"dilations": [1, 3]}
    case(f"convolution {pad}", [IMAGE], new.convolution, normal(3, 4, 2, 2), **spread)
    case(f"groups {pad}", [IMAGE], new.group_convolution, normal(2, 3, 2, 2, 2), **spread)
    for size in None, const([12, 8]):
        named = spread | {"output_shape": size, "output_padding": [1, 0]}
        name = f"{pad}{'' if size is None else ' to a size'}"
        case(
            f"backward {name}", [IMAGE], new.convolution_backprop_data, normal(4, 3, 2, 2), **named
        )
        case(
            f"backward groups {name}",
            [IMAGE],
            new.group_convolution_backprop_data,
            normal(2, 2, 3, 2, 2),
            **named,
        )
    for rounding in "floor", "ceil", "ceil_torch":
        pool = slide | {"strides": [2, 2], "pads_end": [0, 1], "dilations": [1, 1]}
        pool |= {"kernel_shape": [3, 2], "rounding_type": rounding}
        case(f"max pool {pad} {rounding}", [ODD], new.max_pool, axis=2, **pool)
        for excludes in True, False:
            case(
                f"average {pad} {rounding} {excludes}",
                [ODD],
                new.avg_pool,
                exclude_pad=excludes,
                **pool,
            )
LATE = {
    "strides": [3],
    "pads_begin": [1],
    "pads_end": [1],
    "kernel_shape": [2],
    "rounding_type": "ceil",
}
ROW = np.arange(1, 6, dtype=np.float32)[None, None]
case("late average", [ROW], old.avg_pool, exclude_pad=False, **LATE)
case("late max", [ROW], new.max_pool, dilations=[1], **LATE)
EXPECTED["late average"] = [[[[0.5, 3.5, 0]]]]
EXPECTED["late max"] = [[[[1, 4, np.finfo(np.float32).min]]], [[[0, 3, 0]]]]
case("first max pool", [X], old.max_pool, [2], [0], [1], [3])
case("dilated max pool", [IMAGE], ov.opset8.max_pool, [1, 2], [2, 1], [0, 0], [0, 0], [2, 3])
case("convolution in 1d", [X], new.convolution, normal(2, 4, 3), [1], [1], [1], [1])
case("convolution in 3d", [IMAGE[None]], new.convolution, normal(3, 2, 2, 2, 2), *[[1] * 3] * 4)
for size in [1, 1], [3, 4], [9, 2]:
    case(f"adaptive average {size}", [IMAGE], new.adaptive_avg_pool, const(size))
    case(f"adaptive max {size}", [IMAGE], new.adaptive_max_pool, const(size), "i32")

PLANE = {"axes": const([2, 3])}
for mode in "nearest", "linear", "linear_onnx", "cubic":
    for way in (
        "half_pixel",
        "pytorch_half_pixel",
        "asymmetric",
        "tf_half_pixel_for_nn",
        "align_corners",
    ):
        case(
            f"{mode} {way}",
            [IMAGE],
            new.interpolate,
            const([4, 11]),
            mode,
            "sizes",
            coordinate_transformation_mode=way,
            **PLANE,
        )
    named = {
        "mode": mode,
        "shape_calculation_mode": "scales",
        "pads_begin": [0, 0, 1, 0],
        "pads_end": [0, 0, 0, 2],
    }
    scales = const([1, 1]), real([1.7, 0.6]), PLANE["axes"]
    case(f"{mode} by scales", [IMAGE], partial(layer, "Interpolate", 4), *scales, **named)
for mode in "round_prefer_ceil", "floor", "ceil", "simple":
    case(
        f"nearest {mode}",
        [IMAGE],
        new.interpolate,
        const([2, 4, 4, 11]),
        "nearest",
        "sizes",
        nearest_mode=mode,
    )
for mode in "linear", "bilinear_pillow", "bicubic_pillow":
    case(
        f"smooth {mode}",
        [IMAGE],
        new.interpolate,
        const([3, 4]),
        mode,
        "sizes",
        antialias=True,
        cube_coeff=-0.5,
        **PLANE,
    )
EXPECTED["smooth linear"] = [
    functional.interpolate(torch.tensor(IMAGE), (3, 4), mode="bilinear", antialias=True).numpy()
]
for mode in "nearest", "linear", "cubic":
    for aligns in True, False:
        named = {"axes": [2, 3], "mode": mode, "align_corners": aligns}
        case(f"first {mode} {aligns}", [IMAGE], old.interpolate, const([4, 12]), named)


def planes(*shapes):
    return [RANDOM.uniform(0, 255, (2, *shape)).astype(np.float32) for shape in shapes]


case("one plane", planes((9, 8, 1)), each("nv12_to_rgb nv12_to_bgr i420_to_rgb i420_to_bgr"))
case(
    "one plane of bytes",
    [x.astype(np.uint8) for x in planes((6, 4, 1))],
    each("nv12_to_rgb i420_to_bgr"),
)
case("two planes", planes((6, 8, 1), (3, 4, 2)), each("nv12_to_rgb nv12_to_bgr"))
case("three planes", planes((6, 8, 1), (3, 4, 1), (3, 4, 1)), each("i420_to_rgb i420_to_bgr"))


def detection(name, opset=new, refines=False, **changed):
    named = {"keep_top_k": [40], "top_k": 70, "nms_threshold": 0.3, "confidence_threshold": 0.2}
    named |= {"normalized": True, "code_type": "caffe.PriorBoxParameter.CENTER_SIZE"} | changed
    corners = RANDOM.uniform(0, 0.7, (90, 2))
    priors = [np.hstack([corners, corners + RANDOM.uniform(0.1, 0.4, (90, 2))])]
    if not named["normalized"]:
        priors = [np.hstack([np.zeros((90, 1)), priors[0] * [30, 20, 30, 20]])]
    if not named.get("variance_encoded_in_target"):
        priors.append(RANDOM.uniform(0.1, 0.2, (90, 4)))
    moves = 0.3 * normal(2, 360 * (1 if named.get("share_location", True) else 3))
    inputs = [moves, RANDOM.random((2, 270), np.float32)]
    inputs.append(np.array([priors] * 2, np.float32).reshape(2, len(priors), -1))
    inputs += [RANDOM.random((2, 180), np.float32), 0.3 * normal(2, 360)] if refines else []
    case(name, inputs, lambda *xs: opset.detection_output(*xs[:3], named, *xs[3:]))


detection("detections")
detection("first detections", old, num_classes=3, keep_top_k=[200], clip_after_nms=True)
detection("all detections", keep_top_k=[-1], top_k=-1, background_label_id=-1)
detection("no detections", confidence_threshold=2.0)
detection("corners", code_type="caffe.PriorBoxParameter.CORNER", clip_before_nms=True)
detection("boxes for each class", share_location=False, background_label_id=1)
detection(
    "pixels", normalized=False, input_width=30, input_height=20, variance_encoded_in_target=True
)
detection("best class", decrease_label_id=True, top_k=50)
detection("refined", refines=True, objectness_score=0.4)


GRID = const([3, 2]), const([60, 50])
PRIORS = {
    "min_size": [8.0, 20.0],
    "max_size": [14.0, 40.0],
    "aspect_ratio": [2.0, 1.0, 3.0],
    "offset": 0.3,
}
CLUSTERS = {"width": [9.0, 30.0], "height": [12.0, 7.0], "offset": 0.3}
for name, make, named in [
    ("first priors", old.prior_box, PRIORS | {"flip": True, "variance": [0.1, 0.1, 0.2, 0.2]}),
    (
        "priors",
        new.prior_box,
        PRIORS | {"step": 16.0, "clip": True, "min_max_aspect_ratios_order": False},
    ),
    ("clusters", new.prior_box_clustered, CLUSTERS | {"variance": [0.3]}),
    (
        "spaced clusters",
        new.prior_box_clustered,
        CLUSTERS | {"step_w": 9.0, "step_h": 14.0, "clip": False},
    ),
]:
    case(name, [normal(1)], lambda x, make=make, named=named: x + make(*GRID, named))


def recurrent(kind, gates, biases, name="", **named):
    states = 2 if kind == "lstm" else 1
    weights = [normal(2, 4 * gates, 5), normal(2, 4 * gates, 4), normal(2, 4 * biases)]
    inputs = [normal(3, 5)] + [normal(3, 4) for _ in range(states)]
    cell = getattr(new, f"{kind}_cell")
    case(f"{kind} cell{name}", inputs, cell, *(const(x[0]) for x in weights), 4, **named)
    for way, count in ("forward", 1), ("reverse", 1), ("bidirectional", 2):
        lengths = const([4, 4, 4] if way == "forward" else [2, 4, 1], np.int32)
        inputs = [X] + [normal(3, count, 4) for _ in range(states)]
        own = (const(x[:count]) for x in weights)
        sequence = getattr(new, f"{kind}_sequence")
        case(f"{kind} {way}{name}", inputs, sequence, lengths, *own, 4, way, **named)


recurrent("lstm", 4, 4)
recurrent("lstm", 4, 4, " clipped", clip=0.7, activations=["sigmoid", "relu", "tanh"])
recurrent("gru", 3, 3)
recurrent("gru", 3, 4, " reset late", linear_before_reset=True)
recurrent("rnn", 1, 1, activations=["tanh"], activations_alpha=[], activations_beta=[])


def branch(condition, x, y):
    made = new.if_op(condition.output(0))
    (a, b), (c,) = parameters_like([X, X]), parameters_like([X])
    then = [new.result(a * b), new.result(a - b)]
    otherwise = [new.result(new.abs(c)), new.result(new.exp(c))]
    made.set_then_body(ov.Model(then, [a, b]))
    made.set_else_body(ov.Model(otherwise, [c]))
    made.set_input(x.output(0), b, None)
    made.set_input(y.output(0), a, c)
    return [made.set_output(then[i], otherwise[1 - i]) for i in (0, 1)]


def iterator(x, start, factor, *slicing):
    made = new.tensor_iterator()
    part, state, fixed = parameters_like([X[:, : slicing[2]]] * 3)
    result = new.result(new.tanh(state * fixed + part))
    made.set_body(ov.Model([result], [part, state, fixed]))
    made.set_sliced_input(part, x.output(0), *slicing)
    made.set_merged_input(state, start.output(0), result.output(0))
    made.set_invariant_input(fixed, factor.output(0))
    return [
        made.get_iter_value(result.output(0), -1),
        made.get_concatenated_slices(result.output(0), *slicing),
    ]


def loop(count, x):
    made = new.loop(count.output(0), const(True).output(0))
    turn, state = parameters_like([np.array([0]), X])
    value = state * real(2) + new.convert(turn, "f32")
    results = [new.result(value), new.result(new.less(new.reduce_max(value, [0, 1, 2]), real(99)))]
    made.set_function(ov.Model(results, [turn, state]))
    made.set_special_body_ports([0, 1])
    made.set_merged_input(state, x.output(0), results[0].output(0))
    return [
        made.get_iter_value(results[0].output(0), -1),
        made.get_concatenated_slices(results[0].output(0), 0, 1, 1, -1, 0),
    ]


for holds in True, False:
    case(f"if {holds}", [np.array(holds), X, normal(3, 4, 5)], branch)
for slicing in (0, 1, 1, -1, 1), (-1, -1, 1, 0, 1), (0, 2, 2, -1, 1):
    case(f"iterator {slicing}", [X, *normal(2, 3, slicing[2], 5)], iterator, *slicing)
for count in 0, 3, -1:
    case(f"loop {count}", [np.array(count), X], loop)
    turns = [X]
    while len(turns) - 1 != count and turns[-1].max() < 99:
        turns.append(2 * turns[-1] + len(turns) - 1)
    EXPECTED[f"loop {count}"] = [turns[-1], np.concatenate(turns)[len(X) :]]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ir")
    return {
        name: save_ir(folder / f"{i}.xml", build, inputs)
        for i, (name, (inputs, build)) in enumerate(CASES.items())
    }


@pytest.mark.parametrize("name", CASES)
def test_an_op_gives_what_openvino_gives(device, files, name):
    model = vicinal.compile_model(files[name], device=device.type)
    inputs = CASES[name][0]
    if name not in EXPECTED:
        assert_as_in_openvino(model, request_for(files[name]), inputs)
        return
    for ours, expected in zip(model(*inputs).values(), EXPECTED[name], strict=True):
        assert ours.shape == np.shape(expected)
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-5)


def test_every_op_has_a_case(files):
    text = "".join(path.read_text() for path in files.values())
    tested = {kind.lower() for kind in re.findall(r'type="(\w+)" version', text)}
    rows = vicinal._native.describe_ir_ops().lower().splitlines()[2:]
    listed = {kind for row in rows for kind in row.split(" | ")[1].strip(" |").split(", ")}
    # The first two are tested with state, and the last is an old name of LogicalXor.
    assert listed - tested == {"assign", "readvalue", "xor"}
