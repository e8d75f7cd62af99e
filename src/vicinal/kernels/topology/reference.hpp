#pragma once

#include "vicinal/graph/graph.hpp"
#include "vicinal/ir/attributes.hpp"
#include "vicinal/kernels/pointwise/epilogue.hpp"

namespace vicinal::reference {

struct Aggregate {
  ConstAnyMatrix input;
  AnyMatrix output;
  Epilogue epilogue = {};
};

struct AggregateGradient {
  ConstAnyMatrix output_gradient;
  AnyMatrix input_gradient;
  ConstAnyMatrix input = {};  ///< only max and min need it
  Epilogue epilogue = {};
};

void run(const Graph& graph, Reduce reduce, const Aggregate& op);
void run(const Graph& graph, Reduce reduce, const AggregateGradient& op);

}  // namespace vicinal::reference
