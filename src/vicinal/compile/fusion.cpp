#include "vicinal/compile/fusion.hpp"

#include <algorithm>

#include "vicinal/ir/elementwise.hpp"
#include "vicinal/ir/epilogue.hpp"
#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/region.hpp"
#include "vicinal/ir/segments.hpp"

namespace vicinal::ir {
namespace {

/// Each brings at most two operands or numbers, so these fit a kernel's arguments.
constexpr int most_inlined = 14;
/// A longer sum would keep all its terms in memory until the last had come.
constexpr int most_sums = 2;

/// A value that any kernel makes for itself.
bool is_generated(Value value) {
  return made_by<Literal>(value) != nullptr || made_by<Mask>(value) != nullptr;
}

bool is_wide_sum(Value value) {
  return is_made_by(rules::add, value) && value.extent() == Extent::column;
}

/// An addend that a region would compute on its way is better left there.
bool takes_addend(Value product, Value addend) {
  const auto* made = made_by<Matmul>(product);
  return made != nullptr && !made->transposes.left && product.type() == addend.type() &&
         !product.producer().inputs.front().is_factor() && !is_on_edges(product) &&
         (!is_rowwise(addend.producer()) || is_wide_sum(addend) ||
          made_by<Epilogue>(addend) != nullptr);
}

bool drops(const Node& node) {
  const auto* epilogue = node.as<Epilogue>();
  return node.as<Mask>() != nullptr || (epilogue != nullptr && epilogue->stages.dropout.rate > 0);
}

}  // namespace

bool is_rowwise(const Node& node) {
  if (node.as<Reshape>() != nullptr) {
    const Type& from = node.inputs.front().type();
    const Type& to = node.outputs.front().type();
    return from.rows == to.rows && from.extent == to.extent && from.array.empty();
  }
  return node.as<Elementwise>() != nullptr || node.as<SumChannels>() != nullptr ||
         node.as<Epilogue>() != nullptr || is_generated(node.outputs.front());
}

bool is_edge_sink(const Node& node) {
  const auto* product = node.as<Matmul>();
  return node.as<SegmentReduce>() != nullptr || node.as<SoftmaxSum>() != nullptr ||
         (product != nullptr && product->transposes.left && is_on_edges(node.inputs.front()));
}

Fusion::Fusion(const std::vector<const Node*>& nodes, const std::vector<Value>& stored)
    : facts_(stored.empty() ? 0 : stored.front().function().value_count()) {
  count(nodes);
  for (const Value value : stored) of(value).must_be_stored = true;
  for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) decide(**node);
}

void Fusion::count(const std::vector<const Node*>& nodes) {
  for (int effects = 0; const Node* node : nodes) {
    int depth = 0;
    for (const Value input : node->inputs) {
      ++of(input).readers;
      depth = std::max(depth, of(input).depth);
    }
    for (const Value output : node->outputs) {
      of(output).depth = depth + (is_edge_sink(*node) ? 1 : 0);
      of(output).effects = effects;
    }
    if (node->primitive->has_effect()) ++effects;
  }
}

void Fusion::note_reader(Value value, Value reader, bool could_compute) {
  Facts& read = of(value);
  read.must_be_stored |= !could_compute || (read.first_reader && read.first_reader != reader);
  if (read.first_reader && read.first_reader.id() < reader.id()) return;
  read.first_reader = reader;
  read.root = could_compute ? reader : Value();
}

void Fusion::decide(const Node& node) {
  const Value output = node.outputs.front();
  Facts& own = of(output);
  if (node.as<Input>() != nullptr) return;
  if (is_edge_sink(node) || (is_on_edges(output) && !is_stored_on_edges(output))) {
    if (is_view(output) && own.must_be_stored) {
      note_reader(node.inputs.front(), output);
    } else if (own.must_be_stored) {
      own.fate = Fate::stored;
    }
    for (const Value input : node.inputs) {
      if (!is_on_edges(input) && !is_generated(input)) note_reader(input, output);
    }
    return;
  }
  if (is_rowwise(node)) return decide_rowwise(node);
  if (!is_view(output) && !own.gives_epilogue) own.fate = Fate::stored;
  for (const Value input : node.inputs) note_reader(input, output);
}

bool Fusion::join_reader(const Node& node) {
  const Value output = node.outputs.front();
  Facts& own = of(output);
  if (!own.root || (is_wide_sum(output) && own.sums_after >= most_sums)) return false;
  Facts& root = of(own.root);
  // A result that came later than its depth says could close a circle of passes over the edges.
  const bool can_be_stored = node.as<Reshape>() == nullptr && !is_generated(output) &&
                             own.depth == root.depth &&
                             std::ssize(root.side_results) + 1 < Region::most_sinks;
  if ((own.must_be_stored && !can_be_stored) || !make_room(root.room, node)) return false;
  own.fate = Fate::inlined;
  if (own.must_be_stored) root.side_results.push_back(&node);
  return true;
}

void Fusion::decide_rowwise(const Node& node) {
  const Value output = node.outputs.front();
  Facts& own = of(output);
  if (own.gives_epilogue || (is_generated(output) && !own.must_be_stored)) return;
  // What is stored anyway is cheapest in the kernel before it.
  if (own.must_be_stored && absorb(node)) return;
  if (!join_reader(node)) {
    if (node.as<Reshape>() != nullptr) return note_reader(node.inputs.front(), output);
    if (absorb(node)) return;
    own.fate = Fate::stored;
    own.root = output;
    own.sums_after = 0;
    make_room(own.room, node);
  }
  for (const Value input : node.inputs) {
    if (is_generated(input)) continue;
    Facts& read = of(input);
    // A constant is computed once, and one row once for all rows.
    note_reader(input, own.root,
                input.rows() == output.rows() && input.is_constant() == output.is_constant() &&
                    read.effects == own.effects);
    if (read.root == own.root) read.sums_after = own.sums_after + (is_wide_sum(output) ? 1 : 0);
  }
}

bool Fusion::leads_only_to(Value value, const Node& reader) const {
  const Facts& read = of(value);
  return read.readers == 1 && !read.must_be_stored && read.effects == effects_before(reader) &&
         value.is_constant() == reader.outputs.front().is_constant();
}

bool Fusion::absorb(const Node& node) {
  const bool is_epilogue = node.as<Epilogue>() != nullptr;
  const Value output = node.outputs.front();
  const Value whole = is_epilogue ? node.inputs.front() : output;
  if (is_epilogue && !leads_only_to(whole, node)) return false;
  const Node& made = whole.producer();
  Absorption found;
  if (is_epilogue && made.primitive->takes_epilogue() && !is_edge_sink(made)) found = {&made};
  for (int side = 0; side < 2 && is_wide_sum(whole); ++side) {
    const Value product = made.inputs[side];
    const Value addend = made.inputs[1 - side];
    if (takes_addend(product, addend) && leads_only_to(product, made)) {
      found = {&product.producer(), addend};
    }
  }
  if (found.kernel == nullptr) return false;
  of(whole).gives_epilogue = is_epilogue;
  of(found.kernel->outputs.front()).gives_epilogue = true;
  of(output).fate = Fate::absorbed;
  of(output).absorption = found;
  for (const Value input : node.inputs) note_reader(input, output);
  if (found.addend) note_reader(found.addend, output);
  return true;
}

bool Fusion::make_room(Room& room, const Node& node) {
  Room grown = room;
  // A kernel has room for few masks.
  grown.nodes += drops(node) ? most_inlined / 4 + 1 : 1;
  std::vector<Value> values = node.inputs;
  values.push_back(node.outputs.front());
  for (const Value value : values) {
    if (value.extent() == Extent::scalar) continue;
    Index& known = value.extent() == Extent::head ? grown.heads : grown.width;
    if (known != 0 && known != value.width()) return false;
    known = value.width();
  }
  if (grown.nodes > most_inlined || (grown.heads != 0 && grown.width % grown.heads != 0)) {
    return false;
  }
  room = grown;
  return true;
}

}  // namespace vicinal::ir
