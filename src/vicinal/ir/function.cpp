#include "vicinal/ir/function.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/error.hpp"
#include "vicinal/ir/rewrites.hpp"

namespace vicinal::ir {

Function& Value::function() const {
  if (function_ == nullptr) throw InputError("a value was used before it was given one");
  return *function_;
}

const Type& Value::type() const {
  return function().values_[id_].type;
}

bool Value::is_constant() const {
  return function().values_[id_].is_constant;
}

const Node& Value::producer() const {
  return *function().values_[id_].producer;
}

Rows GraphRef::sources() const {
  return function->info(*this).sources;
}

Rows GraphRef::targets() const {
  return function->info(*this).targets;
}

Rows GraphRef::edges() const {
  return function->info(*this).edges;
}

std::string describe(Value value) {
  const Type& type = value.type();
  std::string trailing;
  if (type.extent == Extent::head) trailing = fmt::format(", {} heads", type.heads);
  if (type.extent == Extent::column) {
    trailing = type.heads == 1 ? fmt::format(", {}", type.channels)
                               : fmt::format(", {}, {}", type.heads, type.channels);
  }
  return fmt::format("{} [{}{}]", name_of(type.dtype), value.function().name_of(type.rows),
                     trailing);
}

void refuse(std::string_view op, std::string_view need, const std::vector<Value>& given) {
  std::vector<std::string> types(given.size());
  std::ranges::transform(given, types.begin(), [](Value value) { return describe(value); });
  throw InputError(
      fmt::format("{} needs {}, but was given {}", op, need, fmt::join(types, " and ")));
}

Value Primitive::gradient(const Node& /*node*/, int /*input*/, Value /*gradient*/) const {
  throw InputError(fmt::format("{} has no gradient", name()));
}

Rows Function::rows(std::string name) {
  row_names_.push_back(std::move(name));
  return {static_cast<int>(row_names_.size()) - 1, 0};
}

std::string Function::name_of(Rows rows) const {
  return rows.symbol < 0 ? std::to_string(rows.count) : row_names_.at(rows.symbol);
}

GraphRef Function::graph(Rows sources, Rows targets, bool is_weighted, Coverage coverage) {
  graphs_.push_back({sources, targets, is_weighted, rows("edges"), rows("entries"), -1, coverage});
  return {this, static_cast<int>(graphs_.size()) - 1};
}

GraphRef Function::with_self_loops(GraphRef given) {
  const GraphInfo& plain = info(given);
  if (plain.without_loops >= 0) return given;
  if (plain.sources != plain.targets) throw InputError("a bipartite graph cannot have self loops");
  const auto known = std::ranges::find(graphs_, given.id, &GraphInfo::without_loops);
  if (known != graphs_.end()) return {this, static_cast<int>(known - graphs_.begin())};
  const GraphRef looped = graph(plain.sources, plain.targets, plain.is_weighted, plain.coverage);
  graphs_.back().without_loops = given.id;
  row_names_[looped.edges().symbol] = "edges and self loops";
  return looped;
}

std::optional<GraphRef> Function::graph_of(Rows edges) {
  const auto found = std::ranges::find(graphs_, edges, &GraphInfo::edges);
  if (found == graphs_.end()) return std::nullopt;
  return GraphRef{this, static_cast<int>(found - graphs_.begin())};
}

Value Function::input(const Type& type, InputKind kind) {
  return add({std::make_shared<Input>(kind), {}}, {type}).front();
}

const std::vector<Value>& Function::add(Node node, const std::vector<Type>& outputs) {
  std::string key = node.primitive->key();
  const bool is_unique = key.empty();
  key += '\0';
  const auto append = [&](const auto&... numbers) {
    (key.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  };
  append(node.inputs.size());
  for (const Value input : node.inputs) {
    if (&input.function() != this) {
      throw InputError(
          fmt::format("{}: its inputs belong to different functions", node.primitive->name()));
    }
    append(input.id());
  }
  for (const Type& type : outputs) {
    append(type.dtype, type.rows.symbol, type.rows.count, type.heads, type.channels, type.extent);
    append(type.array.size());
    std::ranges::for_each(type.array, append);
  }
  if (const auto found = known_.find(key); found != known_.end()) return found->second->outputs;

  Node& added = nodes_.emplace_back(std::move(node));
  if (!is_unique) known_[key] = &added;
  const bool is_constant = options_.has_constants && added.primitive->folds() &&
                           std::ranges::all_of(added.inputs, &Value::is_constant);
  for (const Type& type : outputs) {
    added.outputs.push_back({this, value_count()});
    values_.push_back({type, &added, is_constant});
  }
  return added.outputs;
}

std::vector<const Node*> nodes_behind(const std::vector<Value>& values,
                                      const std::vector<Value>& given) {
  if (values.empty()) return {};
  const Function& function = values.front().function();
  std::vector<bool> needed(function.value_count());
  for (const Value value : values) {
    if (&value.function() != &function) throw InputError("the values are of different functions");
    needed[value.id()] = true;
  }
  std::vector<const Node*> nodes;
  const auto is_needed = [&](Value value) {
    return needed[value.id()] && std::ranges::count(given, value) == 0;
  };
  for (auto node = function.nodes().rbegin(); node != function.nodes().rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_needed)) continue;
    for (const Value input : node->inputs) needed[input.id()] = true;
    nodes.push_back(&*node);
  }
  std::ranges::reverse(nodes);
  return nodes;
}

Value emit(std::shared_ptr<const Primitive> primitive, std::vector<Value> inputs,
           const Type& type) {
  Node node{std::move(primitive), std::move(inputs)};
  if (const Value better = rewritten(node, type)) return better;
  Function& function = node.inputs.front().function();
  return function.add(std::move(node), {type}).front();
}

}  // namespace vicinal::ir
