#pragma once

#include <map>

#include "vicinal/core/context.hpp"

namespace vicinal {

/// While it lives, the context keeps the blocks that are freed, and gives them out again. That is
/// for many short-lived plans on one stream, since a GPU must finish its work to free a block.
class Recycler {
 public:
  explicit Recycler(Context& context);
  Recycler(const Recycler&) = delete;
  Recycler& operator=(const Recycler&) = delete;
  ~Recycler() { context_->use_allocator({}); }

 private:
  using Blocks = std::multimap<Index, Storage>;

  Storage take(Index bytes);

  Context* context_;
  std::shared_ptr<Blocks> free_ = std::make_shared<Blocks>();  ///< by size
};

}  // namespace vicinal
