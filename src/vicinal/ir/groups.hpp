// Primitives on rows that lie in groups, such as those of one relation. Where each group starts is
// given when a program is bound.
#pragma once

#include "vicinal/ir/attributes.hpp"
#include "vicinal/ir/function.hpp"

namespace vicinal::ir {

class GroupedMatmul final : public Primitive {
 public:
  GroupedMatmul(GroupedForm its_form, Index its_blocks) : form(its_form), blocks(its_blocks) {}
  std::string name() const override { return "grouped matmul"; }
  std::string key() const override;
  Value gradient(const Node& node, int input, Value gradient) const override;

  GroupedForm form;
  Index blocks;
};

class RotateRows final : public Primitive {
 public:
  RotateRows(RandomKey its_key, bool its_goes_back) : draws(its_key), goes_back(its_goes_back) {}
  std::string name() const override { return "rotate rows"; }
  std::string key() const override { return {}; }
  Value gradient(const Node& node, int input, Value gradient) const override;
  bool folds() const override { return false; }

  RandomKey draws;
  bool goes_back;
};

/// Each group's rows times its own matrix, in float32. The matrices stand one under another, and
/// each is its `blocks` diagonal blocks one under another.
Value grouped_matmul(Value rows, Value matrices, Index blocks);

/// Turns each group's rows round by a distance that is drawn anew in each step.
Value rotate_rows(Value rows, RandomKey key);

}  // namespace vicinal::ir
