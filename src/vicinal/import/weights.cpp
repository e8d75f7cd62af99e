#include "vicinal/import/weights.hpp"

#include <string_view>

namespace vicinal::imported {

Tensor SharedWeights::on_device(Context& context, const Tensor& constant) {
  const Tensor flat = constant.reshape({constant.size()});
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
  std::erase_if(copies_, [](const auto& copy) { return copy.second.expired(); });
  return there;
}

Index SharedWeights::bytes() const {
  Index total = 0;
  for (const auto& [key, data] : copies_) total += data.expired() ? 0 : key.first;
  return total;
}

}  // namespace vicinal::imported
