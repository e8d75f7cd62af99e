// ONNX's Attention, written out as products and a softmax, which are then fused as any others are.
#include <cmath>

#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

/// As [batch, head, place, column].
Array by_heads(const Call& call, std::size_t input, const char* attribute) {
  const Array& x = call[input];
  require(x.rank() == call[0].rank() && (x.rank() == 3 || x.rank() == 4),
          "its queries, keys and values must all have three axes or four");
  if (x.rank() == 4) return x;
  const Index heads = call.integer(attribute);
  require(heads > 0, "its numbers of heads must be positive");
  const Shape& shape = x.shape();
  return transpose(x.reshape({shape[0], shape[1], heads, shape[2] / heads}), {0, 2, 1, 3});
}

/// Each head of keys or values serves a run of the queries' heads.
Array for_each_head(const Array& x, Index heads) {
  const Shape& shape = x.shape();
  require(shape[1] > 0 && heads % shape[1] == 0, "its keys' heads do not divide its queries'");
  return broadcast(x.reshape({shape[0], shape[1], 1, shape[2], shape[3]}),
                   {shape[0], shape[1], heads / shape[1], shape[2], shape[3]})
      .reshape(resized(shape, 1, heads));
}

Array as_bias(const Array& allowed, DType dtype) {
  return map({allowed}, dtype, [dtype](std::span<const Expr> of) {
    return select(of[0], of[0].builder->real(0, ir::number_for(dtype)), -HUGE_VAL);
  });
}

/// What is added to the scores; empty if nothing is.
Array attention_bias(const Call& call, Index queries, Index keys) {
  const DType dtype = widened(call[0]).dtype();
  Array bias;
  const auto add = [&](const Array& more) { bias = bias ? bias + more : more; };
  const Array key = counting({1, 1, 1, keys}, 3);
  const auto allow = [&](const Array& other, const std::function<Expr(Expr, Expr)>& holds) {
    add(as_bias(map(key, other, holds), dtype));
  };
  if (call.has(3)) {
    const Array& mask = call[3];
    const Index given = mask.shape()[axis_in(-1, mask.rank())];
    const Array own = mask.dtype() == DType::boolean ? as_bias(mask, dtype) : cast(mask, dtype);
    const Shape rest = resized(mask.shape(), mask.rank() - 1, keys - given);
    add(concatenate({own, filled(dtype, rest, -HUGE_VAL)}, mask.rank() - 1));
  }
  Array before =
      filled(DType::int64, {}, call.has(4) ? static_cast<double>(call[4].shape()[2]) : 0);
  if (call.has(6)) {
    const Array lengths = cast(along(call[6], 0, 4), DType::int64);
    allow(lengths, [](Expr place, Expr length) { return place < length; });
    before = map(lengths, [queries](Expr length) { return length - queries; });
  }
  const Array query = counting({1, 1, queries, 1}, 2) + before;
  if (const Index back = call.integer("left_window_size", -1); back >= 0) {
    allow(query, [back](Expr place, Expr own) { return own - place <= back; });
  }
  if (const Index ahead = call.flag("is_causal") ? 0 : call.integer("right_window_size", -1);
      ahead >= 0) {
    allow(query, [ahead](Expr place, Expr own) { return place - own <= ahead; });
  }
  return bias;
}

Arrays attention_layer(const Call& call) {
  const Array queries = by_heads(call, 0, "q_num_heads");
  const auto with_past = [&](std::size_t input) {
    const Array now = by_heads(call, input, "kv_num_heads");
    return call.has(input + 3) ? concatenate({call[input + 3], now}, 2) : now;
  };
  const Array keys = with_past(1);
  const Array values = with_past(2);
  const Shape& shape = queries.shape();
  const double scale = call.real("scale", 1 / std::sqrt(static_cast<double>(shape[3])));
  const double cap = call.real("softcap", 0);

  Arrays stages{map(product(widened(queries), transpose(for_each_head(widened(keys), shape[1]))),
                    [scale](Expr score) { return score * scale; })};
  stages.push_back(cap == 0 ? stages[0] : map(stages[0], [cap](Expr score) {
    return cap * apply(Code::tanh, score / cap);
  }));
  const Array bias = attention_bias(call, shape[2], keys.shape()[2]);
  stages.push_back(bias ? stages[1] + bias : stages[1]);
  stages.push_back(stages[2].size() == 0 ? stages[2] : softmax_of_rows(stages[2]));
  // A query that may see no key gets zeros.
  const auto unless_blind = [&](const Array& x) {
    if (!bias) return x;
    return map(x, cast(reduce(bias, {bias.rank() - 1}, Join::max), x.dtype()),
               [](Expr value, Expr most) { return select(equal(most, -HUGE_VAL), 0, value); });
  };
  Array y =
      unless_blind(product(stages[3], for_each_head(cast(values, stages[3].dtype()), shape[1])));
  if (call[0].rank() == 3) {
    y = transpose(y, {0, 2, 1, 3}).reshape({shape[0], shape[2], shape[1] * y.shape()[3]});
  }
  if (!call.wants(3)) return {cast(y, queries.dtype()), keys, values};
  const Index shown = call.integer("qk_matmul_output_mode", 0);
  require(shown >= 0 && shown < 4, "its qk_matmul_output_mode must be from 0 to 3");
  return {cast(y, queries.dtype()), keys, values,
          cast(shown == 3 ? unless_blind(stages[3]) : stages[shown], queries.dtype())};
}

Array rotate_pairs(const Call& call) {
  const Array x = widened(by_heads(call, 0, "num_heads"));
  const Shape& shape = x.shape();
  const Index stated = call.integer("rotary_embedding_dim", 0);
  const Index turned = stated == 0 ? shape[3] : stated;
  require(turned >= 0 && turned <= shape[3] && turned % 2 == 0,
          "it must turn an even number of a head's columns");
  const Index pairs = turned / 2;
  const auto table = [&](const Array& all) {
    const Array own =
        call.has(3)
            ? take(all, checked_indices(call, call[3], all.shape()[axis_in(0, all.rank())]), 0)
            : all;
    return broadcast(widened(own), {shape[0], shape[2], pairs})
        .reshape({shape[0], 1, shape[2], pairs});
  };
  const Array cosines = table(call[1]);
  const Array sines = table(call[2]);
  const bool is_interleaved = call.flag("interleaved");
  const Array a = slice(x.make_cheap(), 3, 0, pairs, is_interleaved ? 2 : 1);
  const Array b = slice(x, 3, is_interleaved ? 1 : pairs, pairs, is_interleaved ? 2 : 1);
  const Shape half =
      joined(part_of(shape, 0, 3), is_interleaved ? Shape{pairs, 1} : Shape{1, pairs});
  const Array both = concatenate(
      {(cosines * a - sines * b).reshape(half), (sines * a + cosines * b).reshape(half)},
      is_interleaved ? 4 : 3);
  const Array y = concatenate(
      {both.reshape(resized(shape, 3, turned)), slice(x, 3, turned, shape[3] - turned)}, 3);
  return cast(call[0].rank() == 3 ? swapped(y, 1, 2).reshape(call[0].shape()) : y, call[0].dtype());
}

}  // namespace

Rules attention_rules() {
  return {{"RotaryEmbedding", {"interleaved num_heads rotary_embedding_dim", rotate_pairs}},
          {"Attention",
           {"is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
            "right_window_size scale softcap softmax_precision",
            attention_layer}}};
}

}  // namespace vicinal::imported
