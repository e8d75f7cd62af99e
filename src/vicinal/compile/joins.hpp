// Joins that spare passes over a large graph's rows, where the GPU has tall GEMMs. On a small graph
// they would only chain steps that could overlap.
#pragma once

#include "vicinal/compile/program.hpp"

namespace vicinal::ir {

/// - A product whose addend is another takes that one's factors as its third and fourth inputs.
/// - A product gives the sums of its columns as a second output.
/// - What an SpMM reads is stored times its factors, so that the SpMM reads none for each edge.
/// - A product or an SpMM takes the cross-entropy of its result.
void join_steps(std::vector<Step>& steps, const std::vector<Value>& outputs);

}  // namespace vicinal::ir
