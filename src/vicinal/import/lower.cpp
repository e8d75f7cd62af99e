// Goes through a network's layers, and decides which of their results to store.
#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "vicinal/import/rules.hpp"
#include "vicinal/import/sketch.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported {
namespace {

const Rule* find_rule(const Layer& layer) {
  return layer.rule != nullptr ? layer.rule : rule_in(rule_families(), layer.type);
}

bool reads_only_shape(const Layer& layer) {
  return layer.type == "Shape" || layer.type == "Size";
}

/// Those that read elements, and not only a shape.
std::map<std::string, int> count_readers(const Network& network) {
  std::map<std::string, int> readers;
  for (const Port& output : network.outputs) ++readers[output.name];
  for (const Layer& layer : network.layers) {
    if (reads_only_shape(layer)) continue;
    const std::vector<std::string> names = layer.reads();
    for (const std::string& name : std::set(names.begin(), names.end())) ++readers[name];
  }
  return readers;
}

/// The values that lead to two scatters, or to one and past it to an output.
std::set<std::string> values_of_several_uses(const Network& network) {
  const auto is_scatter = [](const Layer& layer) { return layer.type.starts_with("Scatter"); };
  if (std::ranges::none_of(network.layers, is_scatter)) return {};
  // The first two that each value leads to. Null stands for the outputs.
  std::map<std::string, std::set<const Layer*>> ends;
  for (const Port& output : network.outputs) ends[output.name] = {nullptr};
  for (const Layer& layer : std::views::reverse(network.layers)) {
    if (reads_only_shape(layer)) continue;
    std::set<const Layer*> own;
    for (const std::string& name : layer.outputs) own.insert(ends[name].begin(), ends[name].end());
    if (is_scatter(layer)) own = {&layer};
    for (const std::string& name : layer.reads()) {
      if (!name.empty() && ends[name].size() < 2) ends[name].insert(own.begin(), own.end());
    }
  }
  std::set<std::string> names;
  for (const auto& [name, all] : ends) {
    if (all.size() > 1) names.insert(name);
  }
  return names;
}

void mark_other_uses(const Array& array) {
  const Sketch sketch(array);
  for (const Expr load : sketch.loads()) sketch.memory_of(load)->has_other_uses = true;
}

/// So that a result is the same whether it is stored or fused into its readers.
Array rounded(const Array& array) {
  if (!is_16_bit(array.dtype()) || !Sketch(array).has_arithmetic()) {
    return array;
  }
  return map(array, [dtype = array.dtype()](Expr value) { return fit(value, dtype); })
      .named(array.name());
}

/// So that none of several readers takes one for itself.
void run_pending_ops(const Sketch& sketch) {
  for (const Expr load : sketch.loads()) sketch.memory_of(load)->buffer();
}

void store_if_it_pays(const Array& array, int readers) {
  constexpr Index small_constant = 1 << 12;
  const Sketch sketch(array.absorb());
  const Expr value = sketch.value();
  if (value.made().code == Code::constant) return;
  const bool is_constant = sketch.is_constant(value);
  const bool is_repeated = sketch.has_arithmetic() && (readers > 1 || is_constant);
  if (sketch.is_large() || is_repeated || (is_constant && array.size() <= small_constant)) {
    array.store();
  } else if (readers > 1) {
    run_pending_ops(sketch);
  }
}

class Scope {
 public:
  Scope(int opset, std::function<Array()> draw_seed, const Scope* outer)
      : opset_(opset), draw_seed_(std::move(draw_seed)), outer_(outer) {}

  Arrays run(const Network& network, const Arrays& inputs) {
    require(inputs.size() == network.inputs.size(), "its subgraph has the wrong number of inputs");
    for (std::size_t i = 0; i < inputs.size(); ++i) values_[network.inputs[i].name] = inputs[i];
    for (const auto& [name, weight] : network.weights) values_[name] = Array(weight);
    std::map<std::string, int> readers = count_readers(network);
    shared_ = values_of_several_uses(network);
    for (const Layer& layer : network.layers) {
      try {
        run_layer(layer, readers);
      } catch (const RangeError&) {
        throw;  // which names its layer
      } catch (const InputError& error) {
        throw InputError(fmt::format("{}: {}", layer.title(), error.what()));
      }
    }
    Arrays outputs;
    for (const Port& output : network.outputs) outputs.push_back(find(output.name));
    return outputs;
  }

 private:
  const Array& find(const std::string& name) const {
    const auto found = values_.find(name);
    if (found != values_.end()) return found->second;
    if (outer_ == nullptr) {
      throw InputError(fmt::format("the value {} is not defined", quote(name)));
    }
    return outer_->find(name);
  }

  void run_layer(const Layer& layer, std::map<std::string, int>& readers) {
    Call call{layer, {}, opset_, [this](const Network& subgraph, const Arrays& inputs) {
                return Scope(opset_, draw_seed_, this).run(subgraph, inputs);
              }};
    call.draw_seed = draw_seed_;
    for (const std::string& name : layer.inputs) {
      call.inputs.push_back(name.empty() ? Array() : find(name));
      const auto source = sources_.find(name);
      call.sources.push_back(source == sources_.end() ? nullptr : &source->second);
    }
    const Rule* rule = find_rule(layer);
    if (rule == nullptr) throw InputError("Vicinal lacks this op");
    const auto [results, source] = rule->lower(call);
    for (std::size_t i = 0; i < layer.outputs.size(); ++i) {
      if (!call.wants(i)) continue;
      require(i < results.size(), fmt::format("Vicinal lacks its output {}", i + 1));
      const Array& result = values_[layer.outputs[i]] = rounded(results[i]);
      // Its readers may well take the integers instead.
      if (source && !Sketch(result).is_large()) {
        sources_.emplace(layer.outputs[i], *source);
        if (readers[layer.outputs[i]] > 1) run_pending_ops(Sketch(result));
      } else {
        store_if_it_pays(result, readers[layer.outputs[i]]);
      }
      if (shared_.contains(layer.outputs[i])) mark_other_uses(result);
    }
  }

  int opset_;
  std::function<Array()> draw_seed_;
  const Scope* outer_;
  std::map<std::string, Array> values_;
  std::map<std::string, Quantized> sources_;
  std::set<std::string> shared_;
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

Arrays lower(const ModelFile& model, const Arrays& inputs,
             const std::function<Array()>& run_number) {
  Index draws = 0;
  const auto draw_seed = [&] {
    return map({run_number()}, DType::uint64, [draw = draws++](auto of) {
      return convert(of[0] * (Index{1} << 24) + draw, Number::u64);
    });
  };
  return Scope(model.opset, draw_seed, nullptr).run(model.network, inputs);
}

}  // namespace vicinal::imported
