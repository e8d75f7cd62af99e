#include "vicinal/nn/traced.hpp"

#include <algorithm>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "vicinal/compile/fusion.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/gradients.hpp"
#include "vicinal/ir/ops.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::nn {
namespace {

using namespace ir;  // NOLINT(*-using-namespace)
using Json = nlohmann::json;

template <class Op>
using Table = std::map<std::string, Op, std::less<>>;

template <End To, Join By>
Value reduced(GraphRef graph, Value messages) {
  return segment_reduce(graph, To, By, messages);
}

DType dtype_named(const std::string& name) {
  for (const DType dtype : all_dtypes) {
    if (is_float(dtype) && name_of(dtype) == name) return dtype;
  }
  throw InputError("a message function cannot take " + name);
}

class OpReader {
 public:
  explicit OpReader(GraphRef graph) : graph_(graph) {}

  void add(const Json& op) { values.push_back(value_of(op.at(0).get<std::string>(), op)); }

  std::vector<Value> values;
  std::vector<Value> inputs;
  std::vector<Value> wanted;

 private:
  /// From an op's second item on: rows, extent and width.
  Type type_of(const Json& op, DType dtype) const {
    const Table<Rows> named{
        {"sources", graph_.sources()}, {"targets", graph_.targets()}, {"edges", graph_.edges()}};
    const Rows rows =
        op.at(1).is_string() ? named.at(op[1].get<std::string>()) : Rows::fixed(op[1].get<Index>());
    const auto width = op.at(3).get<Index>();
    if (op[2] == "scalar") return Type::scalar(rows);
    return op[2] == "head" ? Type::per_head(rows, width) : Type::matrix(rows, width, dtype);
  }

  Value value_of(const std::string& name, const Json& op) {
    Function& function = *graph_.function;
    if (name == "number") {
      // JSON has no infinity, so a number comes as its bits.
      return number(function, std::bit_cast<float>(op.at(1).get<std::uint32_t>()));
    }
    if (name == "input") {
      inputs.push_back(function.input(type_of(op, dtype_named(op.at(4)))));
      if (op.at(5).get<bool>()) wanted.push_back(inputs.back());
      return inputs.back();
    }
    if (name == "mask") {
      const DropoutRate rate{op.at(4).get<float>(), RandomKey(op.at(5).get<std::uint64_t>())};
      return function.add({std::make_shared<Mask>(rate), {}}, {type_of(op, DType::float32)})
          .front();
    }
    if (name == "broadcast") {
      const Value narrow = values.at(op.back());
      return broadcast(narrow, type_of(op, dtype_named(op.at(4))));
    }
    return applied(name, values.at(op.at(1)), op.back());
  }

  Value applied(const std::string& name, Value a, const Json& last) const {
    static const Table<Value (*)(Value)> of_one{
        {"detach", detach}, {"exp", exp},   {"log", log},         {"log1p", log1p},
        {"sqrt", sqrt},     {"sin", sin},   {"cos", cos},         {"erf", erf},
        {"tanh", tanh},     {"relu", relu}, {"sigmoid", sigmoid}, {"elu", elu}};
    static const Table<Value (*)(Value, Value)> of_two{
        {"add", (operator+)}, {"sub", (operator-)},    {"mul", (operator*)}, {"div", (operator/)},
        {"maximum", maximum}, {"minimum", minimum},    {"greater", greater}, {"equal", equal},
        {"pow", pow},         {"gate", where_positive}};
    static const Table<Value (*)(GraphRef, Value)> along_edges{
        {"at_source", at_source},
        {"at_target", at_target},
        {"softmax", segment_softmax},
        {"sum", reduced<End::target, Join::sum>},
        {"max", reduced<End::target, Join::max>},
        {"min", reduced<End::target, Join::min>},
        {"sum_at_source", reduced<End::source, Join::sum>}};
    if (of_one.contains(name)) return of_one.at(name)(a);
    if (of_two.contains(name)) return of_two.at(name)(a, values.at(last));
    if (along_edges.contains(name)) return along_edges.at(name)(graph_, a);
    if (name == "project") return matmul(a, values.at(last));
    if (name == "leaky_relu") return leaky_relu(a, last.get<float>());
    if (name == "cast") return cast(a, dtype_named(last));
    if (name == "sum_channels") return sum_channels(split_heads(a, last.get<Index>()));
    throw InputError("a message function has the unknown op " + name);
  }

  GraphRef graph_;
};

/// What the passes over the edges give, and what they read that is no input. The backward pass
/// computes all else again. An extreme's gradient needs its messages to the bit, as these make
/// them.
std::vector<Value> values_around_passes(const std::vector<Value>& outputs) {
  std::vector<Value> values;
  for (const Node* node : nodes_behind(outputs)) {
    const bool is_spmm = node->as<Spmm>() != nullptr;
    if (is_spmm || is_edge_sink(*node)) {
      values.insert(values.end(), node->outputs.begin(), node->outputs.end());
    }
    if (!is_spmm && node->as<Gather>() == nullptr) continue;
    const Value read = storage_of(node->inputs.front());
    if (made_by<Input>(read) == nullptr && std::ranges::count(values, read) == 0) {
      values.push_back(read);
    }
  }
  return values;
}

std::set<Index> ids_read_by(const Program& backward, const std::vector<Value>& given) {
  std::set<Index> read;
  for (const Value gradient : backward.outputs()) read.insert(storage_of(gradient).id());
  for (const Step& step : backward.steps()) {
    for (const Value value : step.reads()) read.insert(storage_of(value).id());
  }
  // A second gradient starts from the inputs.
  for (const Value value : given) {
    if (!read.contains(value.id())) continue;
    for (const Node* node : nodes_behind({value})) {
      if (node->as<Input>() != nullptr) read.insert(node->outputs.front().id());
    }
  }
  return read;
}

std::vector<Value> present(std::vector<Value> values) {
  std::erase(values, Value());
  return values;
}

}  // namespace

TracedFunction::TracedFunction(std::string_view json) {
  const Json text = Json::parse(json);
  name = text.at("name");
  // Rows that travel between ranks must be padded; a framework's are not.
  const bool is_distributed = text.at("is_distributed");
  function = std::make_unique<Function>(FunctionOptions{
      .is_distributed = is_distributed, .pads_rows = is_distributed, .has_constants = false});
  const Rows sources = function->rows("sources");
  graph = function->graph(sources, function->rows("targets"));
  OpReader reader(graph);
  for (const Json& op : text.at("ops")) reader.add(op);
  inputs = reader.inputs;
  for (const Json& place : text.at("outputs")) results.push_back(reader.values.at(place));
  add_backward(reader.wanted);
  forward = std::make_unique<Program>(results);
}

Value TracedFunction::value_at(int place) const {
  return place < std::ssize(inputs) ? inputs.at(place) : results.at(place - inputs.size());
}

void TracedFunction::add_backward(const std::vector<Value>& wanted) {
  std::vector<Value> outputs;
  for (const Value output : results) {
    const bool takes_one = std::ranges::any_of(nodes_behind({output}), [&](const Node* node) {
      return std::ranges::count(wanted, node->outputs.front()) > 0;
    });
    output_gradients.push_back(takes_one ? function->input(output.type()) : Value());
    if (takes_one) outputs.push_back(output);
  }
  const std::vector<Value> found = ir::gradients(outputs, present(output_gradients), wanted);
  for (std::size_t next = 0; const Value input : inputs) {
    gradients.push_back(std::ranges::count(wanted, input) > 0 ? found[next++] : Value());
  }

  std::vector<Value> given = values_around_passes(results);
  // An attention that a gradient has added shares the pass of the one that it comes from.
  for (const Node* node : nodes_behind(present(gradients), given)) {
    if (node->as<SoftmaxSum>() != nullptr) given.push_back(node->outputs.front());
  }
  backward = std::make_unique<Program>(present(gradients), given);
  const std::set<Index> read = ids_read_by(*backward, given);
  const auto place_among = [](const std::vector<Value>& values, Value value) {
    return static_cast<int>(std::ranges::find(values, value, storage_of) - values.begin());
  };
  for (const Value input : inputs) {
    if (read.contains(input.id())) kept.push_back(place_among(inputs, input));
  }
  for (const Value value : given) {
    if (!read.contains(value.id())) continue;
    const int place = place_among(results, value);
    if (place == std::ssize(results)) results.push_back(value);
    kept.push_back(static_cast<int>(inputs.size()) + place);
  }
}

}  // namespace vicinal::nn
