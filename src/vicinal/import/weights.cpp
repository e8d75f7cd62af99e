#include "vicinal/import/weights.hpp"

#include <bit>
#include <string_view>
#include <utility>

namespace vicinal::imported {
namespace {

thread_local SharedWeights* in_use = nullptr;

}  // namespace

SharedWeights::Planning::Planning(SharedWeights& weights) {
  in_use = &weights;
}

SharedWeights::Planning::~Planning() {
  SharedWeights& weights = *std::exchange(in_use, nullptr);
  weights.earlier_folds_ = std::exchange(weights.folds_, {});
  // Most models never need a second plan, so they are spared the memory.
  if (weights.plans_++ == 0) weights.earlier_folds_.clear();
  std::erase_if(weights.copies_, [](const auto& copy) { return copy.second.expired(); });
}

Tensor SharedWeights::folded(Shape recipe, const std::vector<Tensor>& constants,
                             const std::function<Tensor()>& make) {
  if (in_use == nullptr) return make();
  for (const Tensor& constant : constants) {
    recipe.push_back(std::bit_cast<Index>(constant.storage().data.get()));
  }
  std::map<Shape, Fold>& folds = in_use->folds_;
  folds.insert(in_use->earlier_folds_.extract(recipe));
  if (!folds.contains(recipe)) folds[recipe] = {constants, make()};
  return folds[recipe].result;
}

Tensor SharedWeights::on_device(Context& context, const Tensor& constant) {
  const Tensor flat = constant.reshape({constant.size()});
  return folded({flat.size(), static_cast<Index>(flat.dtype())}, {flat},
                [&] { return copy_of(context, flat); });
}

Tensor SharedWeights::copy_of(Context& context, const Tensor& flat) {
  const Index bytes = flat.size() * size_of(flat.dtype());
  const std::string_view text(reinterpret_cast<const char*>(flat.storage().data.get()), bytes);
  std::weak_ptr<std::byte>& known = copies_[{bytes, std::hash<std::string_view>()(text)}];
  if (const auto data = known.lock()) {
    return {{data, context.on_gpu() ? flat.layout().bytes() : bytes, context.device()},
            flat.layout()};
  }
  Tensor there = flat;
  if (context.on_gpu()) {
    // Not counted by the context, since another's thread may be the one that frees it.
    const Index room = flat.layout().bytes();
    there = {{context.backend().allocate(room), room, context.device()}, flat.layout()};
    context.copy(there, flat);
  }
  known = there.storage().data;
  return there;
}

Index SharedWeights::bytes() const {
  Index total = 0;
  for (const auto& [key, data] : copies_) total += data.expired() ? 0 : key.first;
  return total;
}

}  // namespace vicinal::imported
