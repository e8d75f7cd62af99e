// Goes through a network's layers, and decides which of their results to store.
#include <algorithm>

#include <fmt/format.h>

#include "vicinal/import/rules.hpp"
#include "vicinal/import/sketch.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported {
namespace {

void mark_other_uses(const Array& array) {
  const Sketch sketch(array);
  for (const Expr load : sketch.loads()) sketch.memory_of(load)->has_other_uses = true;
}

/// So that a result is the same whether it is stored or fused into its readers.
Array rounded(const Array& array) {
  if (!is_16_bit(array.dtype()) || !Sketch(array).has_arithmetic()) return array;
  return map(array, [dtype = array.dtype()](Expr value) { return fit(value, dtype); })
      .named(array.name());
}

void store_if_it_pays(const Array& array, int readers) {
  constexpr Index small_constant = 1 << 12;
  if (array.is_whole_memory()) {
    if (readers > 1) array.store();
    return;
  }
  const Sketch sketch = array.absorb();
  const Expr value = sketch.value();
  if (value.made().code == Code::constant) return;
  const bool is_constant = sketch.is_constant(value);
  const bool is_repeated = sketch.has_arithmetic() && (readers > 1 || is_constant);
  const bool pays = is_repeated || (is_constant && array.size() <= small_constant);
  // The readers of dequantised bytes may well take the bytes instead.
  if (sketch.is_large() || (pays && !as_dequantized(sketch))) {
    array.store(sketch);
  } else if (readers > 1) {
    // No one reader may take a pending op for itself.
    for (const Expr load : sketch.loads()) sketch.memory_of(load)->buffer();
  }
}

/// What the scopes of one plan share.
struct Lowering {
  int opset;
  std::function<Array()> draw_seed;
  Schedules* schedules;
};

class Scope {
 public:
  Scope(const Lowering& lowering, const Network& network, const Scope* outer)
      : lowering_(&lowering),
        network_(&network),
        schedule_(&lowering.schedules->try_emplace(&network, network).first->second),
        outer_(outer),
        values_(schedule_->slots.size()) {}

  Arrays run(const Arrays& inputs) && {
    require(inputs.size() == network_->inputs.size(),
            "its subgraph has the wrong number of inputs");
    const auto give = [&](std::string_view name, const Array& array) {
      values_[schedule_->numbers.at(name)] = array;
    };
    for (std::size_t i = 0; i < inputs.size(); ++i) give(network_->inputs[i].name, inputs[i]);
    for (const auto& [name, weight] : network_->weights) give(name, Array(weight));
    for (const Schedule::Step& step : schedule_->steps) {
      try {
        run_step(step);
      } catch (const RangeError&) {
        throw;  // which names its layer
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {}", step.layer->title(), error.what()));
      }
    }
    Arrays outputs;
    for (const Port& output : network_->outputs) outputs.push_back(find(output.name));
    return outputs;
  }

 private:
  Array find(std::string_view name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->outer_) {
      const auto known = scope->schedule_->numbers.find(name);
      if (known == scope->schedule_->numbers.end()) continue;
      if (const std::optional<Array>& value = scope->values_[known->second]) return *value;
    }
    throw InputError(fmt::format("the value {} is not defined", quote(name)));
  }

  Array value_in(int slot) const {
    if (slot == Schedule::left_out) return {};
    const std::optional<Array>& value = values_[slot];
    return value ? *value : find(schedule_->slots[slot].name);
  }

  void run_step(const Schedule::Step& step) {
    Call call{
        *step.layer, {}, lowering_->opset, [this](const Network& subgraph, const Arrays& inputs) {
          return Scope(*lowering_, subgraph, this).run(inputs);
        }};
    call.draw_seed = std::cref(lowering_->draw_seed);
    for (const int slot : step.inputs) call.inputs.push_back(value_in(slot));
    if (step.rule == nullptr) throw InputError("Vicinal lacks this op");
    const Arrays results = step.rule->lower(call).arrays;
    for (std::size_t i = 0; i < step.outputs.size(); ++i) {
      if (!call.wants(i)) continue;
      if (i >= results.size()) throw InputError(fmt::format("Vicinal lacks its output {}", i + 1));
      const Schedule::Slot& slot = schedule_->slots[step.outputs[i]];
      const Array& result = values_[step.outputs[i]].emplace(rounded(results[i]));
      store_if_it_pays(result, slot.readers);
      if (slot.has_several_uses) mark_other_uses(result);
    }
  }

  const Lowering* lowering_;
  const Network* network_;
  const Schedule* schedule_;
  const Scope* outer_;
  std::vector<std::optional<Array>> values_;  ///< by slot
};

}  // namespace

const std::vector<std::pair<std::string_view, Rules>>& rule_families() {
  static const std::vector<std::pair<std::string_view, Rules>> families{
      {"elementwise", elementwise_rules()},
      {"shapes", shape_rules()},
      {"control", control_rules()},
      {"indices", index_rules()},
      {"reductions, norms and products", reduction_rules()},
      {"windows", window_rules()},
      {"resizing", resize_rules()},
      {"sampling", sampling_rules()},
      {"sorting", sorting_rules()},
      {"recurrent", recurrent_rules()},
      {"attention", attention_rules()},
      {"contraction", einsum_rules()},
      {"quantization", quantize_rules()},
      {"signals", signal_rules()},
      {"losses", loss_rules()},
      {"random", random_rules()}};
  return families;
}

const Rule* find_rule(const Layer& layer) {
  return layer.rule != nullptr ? layer.rule : rule_in(rule_families(), layer.type);
}

void note_lacks(const Layer& layer, std::set<std::string>& lacks) {
  const Rule* rule = find_rule(layer);
  if (rule == nullptr) {
    lacks.insert(printable(layer.type));
    return;
  }
  const std::string known = fmt::format(" {} ", rule->attributes);
  for (const auto& [name, attribute] : layer.attributes) {
    if (known.find(fmt::format(" {} ", name)) == std::string::npos) {
      lacks.insert(fmt::format("{} with {}", layer.type, printable(name)));
    }
  }
}

Arrays lower(const ModelFile& model, Schedules& schedules, const Arrays& inputs,
             const std::function<Array()>& run_number) {
  Index draws = 0;
  const auto draw_seed = [&] {
    return map({run_number()}, DType::uint64, [draw = draws++](auto of) {
      return convert(of[0] * (Index{1} << 24) + draw, Number::u64);
    });
  };
  const Lowering lowering{model.opset, draw_seed, &schedules};
  return Scope(lowering, model.network, nullptr).run(inputs);
}

}  // namespace vicinal::imported
