#include "vicinal/compile/joins.hpp"

#include <algorithm>
#include <ranges>
#include <span>

#include "vicinal/ir/linear.hpp"
#include "vicinal/ir/segments.hpp"
#include "vicinal/ir/training.hpp"

namespace vicinal::ir {
namespace {

/// Dense rows times a weight.
bool is_tall(const Step& step) {
  const auto* product = step.as<Matmul>();
  return product != nullptr && !product->transposes.left && !step.inputs[0].is_factor() &&
         step.outputs[0].rows().symbol >= 0;
}

bool is_tall_or_spmm(const Step& step) {
  return is_tall(step) || step.as<Spmm>() != nullptr;
}

/// Each join is given a step, and looks at one that makes its input. It gives that one of the two
/// which the other has taken in, or null.
class Joiner {
 public:
  Joiner(std::vector<Step>& steps, const std::vector<Value>& outputs)
      : steps_(steps), outputs_(outputs) {}

  void run() {
    for (const auto join :
         {&Joiner::second_term, &Joiner::column_sums, &Joiner::scales, &Joiner::loss}) {
      for (std::size_t i = 0; i < steps_.size(); ++i) {
        const Step* taken = steps_[i].is_constant() ? nullptr : (this->*join)(steps_[i]);
        if (taken == nullptr) continue;
        steps_.erase(steps_.begin() + (taken - steps_.data()));
        --i;
      }
    }
    // A scale is now read earlier.
    std::ranges::stable_partition(steps_, &Step::is_constant);
  }

 private:
  /// Null if an effect stands between the two.
  Step* maker_of(Value value, Step& reader) const {
    for (Step& step : std::span(steps_.data(), &reader) | std::views::reverse) {
      if (step.primitive->has_effect()) break;
      if (step.outputs.front() != storage_of(value)) continue;
      const bool is_part = storage_of(value).rows() != value.rows();
      return step.is_constant() || step.loss || is_part ? nullptr : &step;
    }
    return nullptr;
  }

  /// The same, if nothing else reads the value.
  Step* own_maker_of(Value value, Step& reader) const {
    Index reads = std::ranges::count(outputs_, storage_of(value), storage_of);
    for (const Step& step : steps_) {
      reads += std::ranges::count(step.reads(), storage_of(value), storage_of);
    }
    return reads == 1 ? maker_of(value, reader) : nullptr;
  }

  const Step* second_term(Step& step) const {
    const Step* term =
        is_tall(step) && step.has_addend() ? own_maker_of(step.inputs[2], step) : nullptr;
    if (term == nullptr || !is_tall(*term) || term->has_addend() || term->has_second_term() ||
        !term->epilogue.empty() ||
        term->as<Matmul>()->transposes.right != step.as<Matmul>()->transposes.right ||
        term->inputs[0].dtype() != step.inputs[0].dtype()) {
      return nullptr;
    }
    step.inputs = {step.inputs[0], step.inputs[1], term->inputs[0], term->inputs[1]};
    return term;
  }

  const Step* column_sums(Step& step) const {
    if (step.as<SumRows>() == nullptr || step.inputs.size() != 1) return nullptr;
    Step* product = maker_of(step.inputs[0], step);
    if (product == nullptr || !is_tall(*product) || product->outputs.size() != 1) return nullptr;
    product->outputs.push_back(step.outputs[0]);
    return &step;
  }

  const Step* scales(Step& step) const {
    const auto* sums = step.as<Spmm>();
    if (sums == nullptr || !sums->factors.of_neighbor || sums->factors.self != 0) return nullptr;
    Step* maker = own_maker_of(step.inputs[0], step);
    if (maker == nullptr || (!is_tall_or_spmm(*maker) && maker->as<Epilogue>() == nullptr)) {
      return nullptr;
    }
    SpmmFactors factors = sums->factors;
    maker->epilogue.scale = std::exchange(factors.of_neighbor, {});
    step.primitive = std::make_shared<Spmm>(sums->graph, sums->end, sums->join, factors);
    step.inputs.pop_back();
    return nullptr;
  }

  /// The joined step stands where the loss did, after what that reads.
  const Step* loss(Step& step) const {
    const auto* own = step.as<Loss>();
    if (own == nullptr || own->kind != LossKind::cross_entropy) return nullptr;
    const Step* maker = own_maker_of(step.inputs[0], step);
    if (maker == nullptr || maker->outputs.size() != 1 || !is_tall_or_spmm(*maker)) return nullptr;
    step = {{maker->primitive, maker->inputs, step.outputs}, maker->epilogue, Node(step)};
    return maker;
  }

  std::vector<Step>& steps_;
  const std::vector<Value>& outputs_;
};

}  // namespace

void join_steps(std::vector<Step>& steps, const std::vector<Value>& outputs) {
  Joiner(steps, outputs).run();
}

}  // namespace vicinal::ir
