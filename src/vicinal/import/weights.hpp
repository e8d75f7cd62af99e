#pragma once

#include <functional>
#include <map>
#include <memory>

#include "vicinal/core/context.hpp"

namespace vicinal::imported {

/// A model's constants, which all its plans and streams share. One thread at a time may use it.
class SharedWeights {
 public:
  /// While one lives, `folded` on its thread goes through these weights.
  class Planning {
   public:
    explicit Planning(SharedWeights& weights);
    Planning(const Planning&) = delete;
    Planning& operator=(const Planning&) = delete;
    ~Planning();
  };

  /// What `make` gives from these constants, unless this plan or the one before it has made the
  /// same. `recipe` tells one way of making from another.
  static Tensor folded(Shape recipe, const std::vector<Tensor>& constants,
                       const std::function<Tensor()>& make);

  /// As a vector, which lives as long as some plan holds it. Constants are known by their bytes.
  Tensor on_device(Context& context, const Tensor& constant);
  /// Of all that are alive.
  Index bytes() const;

 private:
  struct Fold {
    std::vector<Tensor> constants;  ///< held, so that no others get their addresses
    Tensor result;
  };

  Tensor copy_of(Context& context, const Tensor& flat);

  std::map<std::pair<Index, std::size_t>, std::weak_ptr<std::byte>> copies_;  ///< by size and hash
  std::map<Shape, Fold> folds_;
  std::map<Shape, Fold> earlier_folds_;
  Index plans_ = 0;
};

}  // namespace vicinal::imported
