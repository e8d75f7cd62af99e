// A cell is a sequence of one step. An IR has the batch first, its gates in another order than
// ONNX, and one bias where ONNX has two.
#include <algorithm>

#include "vicinal/import/openvino/rules.hpp"
#include "vicinal/import/sketch.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported::openvino {
namespace {

struct Kind {
  std::string_view type;
  Index gates;
  std::size_t states;
};

constexpr Kind lstm{"LSTM", 4, 2};
constexpr Kind gru{"GRU", 3, 1};
constexpr Kind rnn{"RNN", 1, 1};

/// Of weights or biases, whose gates follow each other along axis 1.
Array in_onnx_order(const Call& call, const Kind& kind, const Array& all) {
  if (kind.type != "LSTM") return all;
  const std::string_view order =
      call.choice("weights_format", {"fico", "icof", "ifco", "ifoc", "iofc"});
  const Index width = all.shape()[axis_in(1, all.rank())] / kind.gates;
  Arrays gates;
  for (const char gate : std::string_view("iofc")) {
    gates.push_back(slice(all, 1, static_cast<Index>(order.find(gate)) * width, width));
  }
  return concatenate(gates, 1);
}

/// A GRU that resets late has a fourth part: the hidden state's bias for the candidate.
Array both_biases(const Call& call, const Kind& kind, const Array& bias) {
  const auto zeros = [&](Index count) {
    return filled(bias.dtype(), resized(bias.shape(), 1, count), 0);
  };
  const Index extent = bias.shape()[axis_in(1, bias.rank())];
  if (!call.flag("linear_before_reset")) {
    return concatenate({in_onnx_order(call, kind, bias), zeros(extent)}, 1);
  }
  const Index width = extent / 4;
  return concatenate(
      {slice(bias, 1, 0, 3 * width), zeros(2 * width), slice(bias, 1, 3 * width, width)}, 1);
}

Settings settings_of(const Call& call) {
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  Settings settings{{"direction", way},
                    {"input_forget", call.flag("input_forget")},
                    {"layout", 1},
                    {"linear_before_reset", call.flag("linear_before_reset")}};
  if (call.real("clip", 0) > 0) settings.emplace_back("clip", call.real("clip", 0));
  if (!call.has("activations")) return settings;
  // None of these has an alpha or a beta.
  const std::map<std::string, std::string> known{
      {"relu", "Relu"}, {"sigmoid", "Sigmoid"}, {"tanh", "Tanh"}};
  Attribute names;
  for (int direction = 0; direction < (way == "bidirectional" ? 2 : 1); ++direction) {
    for (const std::string& name : call.attribute("activations").texts) {
      require(known.contains(name), "Vicinal lacks the activation {}", quote(name));
      names.texts.push_back(known.at(name));
    }
  }
  if (!names.texts.empty()) settings.emplace_back("activations", names);
  return settings;
}

/// Converters give lengths even where all sequences are whole, and then no step need look at them.
Array lengths_that_matter(const Array& lengths, Index steps) {
  const auto is_whole = [&](Index length) { return length == steps; };
  return Sketch(lengths).stage() == nullptr && std::ranges::all_of(integers_of(lengths), is_whole)
             ? Array()
             : lengths;
}

/// `input` gives each input as a sequence has it. The weights are those from `first` on.
Arrays recur(const Call& call, const Kind& kind, const std::function<Array(std::size_t)>& input,
             std::size_t first, const Array& lengths) {
  const auto optional = [&](std::size_t i) { return call.has(i) ? input(i) : Array(); };
  return onnx_outputs(
      call, kind.type,
      {input(0), in_onnx_order(call, kind, input(first)),
       in_onnx_order(call, kind, input(first + 1)),
       call.has(first + 2) ? both_biases(call, kind, input(first + 2)).store() : Array(), lengths,
       input(1), kind.states == 2 ? input(2) : Array(), optional(first + 3)},
      settings_of(call), 1 + kind.states);
}

Arrays run_sequence(const Call& call, const Kind& kind) {
  const Index steps = call[0].shape()[axis_in(1, call[0].rank())];
  Arrays results = recur(
      call, kind, [&](std::size_t i) { return call[i]; }, 2 + kind.states,
      lengths_that_matter(call[1 + kind.states], steps));
  results[0] = transpose(results[0], {0, 2, 1, 3});
  return results;
}

Arrays run_cell(const Call& call, const Kind& kind) {
  const std::size_t first = 1 + kind.states;
  const auto input = [&](std::size_t i) {
    return onnx(call, "Unsqueeze", {call[i], list_of({i < first ? 1 : 0})});
  };
  const Arrays results = recur(call, kind, input, first, {});
  return {results[1].reshape(call[1].shape()), results[kind.states].reshape(call[1].shape())};
}

Rule recurrence(const Kind& kind, Arrays (*run)(const Call&, const Kind&)) {
  return {kind.type == "LSTM" ? "activations activations_alpha activations_beta clip direction "
                                "hidden_size input_forget weights_format"
          : kind.type == "GRU"
              ? "activations activations_alpha activations_beta clip direction hidden_size "
                "linear_before_reset"
              : "activations activations_alpha activations_beta clip direction hidden_size",
          [=](const Call& call) { return run(call, kind); }};
}

}  // namespace

Rules recurrent_ops() {
  return {
      {"GRUCell", recurrence(gru, run_cell)},   {"GRUSequence", recurrence(gru, run_sequence)},
      {"LSTMCell", recurrence(lstm, run_cell)}, {"LSTMSequence", recurrence(lstm, run_sequence)},
      {"RNNCell", recurrence(rnn, run_cell)},   {"RNNSequence", recurrence(rnn, run_sequence)}};
}

}  // namespace vicinal::imported::openvino
