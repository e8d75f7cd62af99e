// The table of ops: each is a rule that writes a layer in terms of arrays.
#pragma once

#include <string_view>

#include <fmt/core.h>

#include "vicinal/core/error.hpp"
#include "vicinal/import/algorithms.hpp"
#include "vicinal/import/quantized.hpp"
#include "vicinal/import/schedule.hpp"

namespace vicinal::imported {

/// A layer with its inputs. Its functions throw an InputError for what is missing or malformed.
struct Call {
  const Layer& layer;
  Arrays inputs;
  int opset;
  std::function<Arrays(const Network&, const Arrays& inputs)> run_subgraph;
  /// A scalar of uint64, which is new for each run and each call of this.
  std::function<Array()> draw_seed = {};

  const Array& operator[](std::size_t input) const;
  bool has(std::size_t input) const { return input < inputs.size() && inputs[input]; }
  bool has(std::string_view name) const { return layer.attributes.contains(name); }
  bool wants(std::size_t output) const {
    return output < layer.outputs.size() && !layer.outputs[output].empty();
  }

  const Attribute& attribute(std::string_view name) const;
  Index integer(std::string_view name, std::optional<Index> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  double real(std::string_view name, double fallback) const;
  std::vector<Index> integers(std::string_view name, const std::vector<Index>& fallback = {}) const;
  /// From an input, or in older opsets an attribute; empty if there is neither.
  std::vector<Index> integers(std::size_t input, std::string_view name) const;
  /// The one value of an input.
  Index integer(std::size_t input) const;
  /// One of `choices`, of which the first is the default.
  std::string_view choice(std::string_view name,
                          std::initializer_list<std::string_view> choices) const;
  /// The type that an attribute names.
  DType dtype(std::string_view name, DType fallback) const;
  /// The attribute `axis` of the first input.
  Index axis(Index fallback) const { return axis_in(integer("axis", fallback), (*this)[0].rank()); }

  /// What a run says when one of this layer's indices lies outside an axis.
  std::string outside(Index extent) const;
};

/// Throws an InputError with that cause unless it holds.
template <class... Parts>
void require(bool holds, fmt::format_string<Parts...> cause, Parts&&... parts) {
  if (!holds) throw InputError(fmt::format(cause, std::forward<Parts>(parts)...));
}

/// A layer's outputs.
struct Results {
  Arrays arrays;

  Results(Array one) : arrays{std::move(one)} {}
  Results(Arrays all) : arrays(std::move(all)) {}
};

struct Rule {
  std::string_view attributes;  ///< all that it knows, with spaces between
  std::function<Results(const Call&)> lower;
};

using Rules = std::map<std::string_view, Rule, std::less<>>;

Rules elementwise_rules();
Rules shape_rules();
Rules index_rules();
Rules reduction_rules();
Rules window_rules();
Rules resize_rules();
Rules recurrent_rules();
Rules attention_rules();
Rules einsum_rules();
Rules quantize_rules();
Rules control_rules();
Rules loss_rules();
Rules sampling_rules();
Rules sorting_rules();
Rules signal_rules();
Rules random_rules();

/// By the name of their family, for the manual.
using Families = std::vector<std::pair<std::string_view, Rules>>;
const Families& rule_families();
/// Null if there is none.
const Rule* rule_in(const Families& families, std::string_view type);
const Rule* find_rule(const Layer& layer);
/// In Markdown.
std::string table_of(const Families& families);

/// Adds its type, or its attributes, if no rule knows them.
void note_lacks(const Layer& layer, std::set<std::string>& lacks);

/// The network's outputs, given its inputs. `run_number` gives a scalar that counts the runs.
Arrays lower(const ModelFile& model, Schedules& schedules, const Arrays& inputs,
             const std::function<Array()>& run_number);

/// Each from 0 on. Reading one that lies outside the axis fails the run.
Array checked_indices(const Call& call, const Array& given, Index extent);
/// Of Conv and its like, whose image is the first input. It checks the weights' shape.
Slides convolution_slides(const Call& call, const Shape& weights);

inline constexpr Index most_turns = 1 << 16;
/// The results of a loop's turns, each made from those before it. It ends after `count`, or once
/// the result at `condition` is false.
std::vector<Arrays> unroll(Index count, std::optional<Index> condition,
                           const std::function<Arrays(const std::vector<Arrays>&)>& next);

/// A function of one element by ONNX's name, with up to two parameters that are NaN by default.
std::function<Expr(Expr)> activation(std::string_view type, double alpha, double beta);

}  // namespace vicinal::imported
