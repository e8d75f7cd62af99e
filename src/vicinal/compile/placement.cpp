#include "vicinal/compile/placement.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"

namespace vicinal::ir {

void RowCounts::set(const Function& function, Rows rows, Index count) {
  if (has(rows) && (*this)[rows] != count) {
    throw InputError(fmt::format("{} rows were given for {}, but there are {}", count,
                                 function.name_of(rows), (*this)[rows]));
  }
  if (rows.symbol >= 0) counts_[rows.symbol] = count;
}

Index RowCounts::operator[](Rows rows) const {
  if (!has(rows)) throw InputError("a program was bound without one of its graphs or inputs");
  return rows.symbol < 0 ? rows.count : counts_.at(rows.symbol);
}

Layout RowCounts::layout_of(Value value) const {
  const Type& type = value.type();
  if (!type.array.empty()) return Layout::contiguous(type.dtype, type.array);
  const Shape shape{(*this)[type.rows], type.width()};
  const bool pads = type.extent == Extent::column && value.function().options().pads_rows;
  return pads ? Layout::padded(type.dtype, shape) : Layout::contiguous(type.dtype, shape);
}

NeededSteps::NeededSteps(const Program& program, const IsGiven& is_given, bool folds) {
  std::set<Index> needed;
  std::set<Index> kept;
  const auto need = [&](Value value, bool lasts) {
    value = storage_of(value);
    if (is_given(value)) return;
    needed.insert(value.id());
    if (folds && lasts && value.is_constant()) kept.insert(value.id());
  };
  for (const Value output : program.outputs()) need(output, true);
  for (auto step = program.steps().rbegin(); step != program.steps().rend(); ++step) {
    const auto is_needed = [&](Value output) { return needed.contains(output.id()); };
    if (std::ranges::none_of(step->outputs, is_needed)) continue;
    for (const Value read : step->reads()) need(read, !step->is_constant());
    (folds && step->is_constant() ? once : each_run).push_back(&*step);
    for (const Value output : step->outputs) {
      if (kept.contains(output.id())) constants.push_back(output);
    }
  }
  std::ranges::reverse(once);
  std::ranges::reverse(each_run);
}

Placement::Placement(const std::vector<const Step*>& steps,
                     const std::vector<Index>& workspace_bytes, const std::vector<Value>& kept,
                     const RowCounts& counts, const IsGiven& is_given, Index lingering) {
  const Index end = std::ssize(steps);
  std::map<Index, Index> last_read;
  std::map<std::pair<Index, Index>, Index> lasts;
  for (const Value value : kept) last_read[storage_of(value).id()] = end;
  for (Index number = end - 1; number >= 0; --number) {
    for (const Value output : steps[number]->outputs) {
      lasts[{output.id(), number}] = std::max(number, std::exchange(last_read[output.id()], 0));
    }
    for (const Value value : steps[number]->reads()) {
      Index& last = last_read[storage_of(value).id()];
      last = std::max(last, number);
    }
  }

  for (Index number = 0; number < end; ++number) {
    const Step& step = *steps[number];
    workspace_of_.push_back(add_buffer(workspace_bytes[number], number));
    for (const Value output : step.outputs) {
      if (is_given(output)) continue;
      const auto reused = lingering == 0 && output == step.outputs.front()
                              ? reusable(step, number, counts)
                              : std::nullopt;
      const std::size_t buffer =
          reused ? *reused : add_buffer(counts.layout_of(output).bytes(), number);
      buffer_of_[{output.id(), number}] = buffer;
      buffers_[buffer].last = lasts[{output.id(), number}];
    }
  }
  for (Lifetime& buffer : buffers_) buffer.last += lingering;
  plan_ = plan_memory(buffers_);
}

std::size_t Placement::add_buffer(Index bytes, Index step) {
  buffers_.push_back({.bytes = bytes, .first = step, .last = step});
  return buffers_.size() - 1;
}

std::optional<std::size_t> Placement::reusable(const Step& step, Index number,
                                               const RowCounts& counts) const {
  if (!step.primitive->runs_in_place()) return std::nullopt;
  const Value output = step.outputs.front();
  // Only a region reads all its operands before it writes.
  const std::size_t candidates = step.as<Fused>() != nullptr ? step.inputs.size() : 1;
  for (const Value input : std::span(step.inputs).first(candidates)) {
    const Value stored = storage_of(input);
    const auto found = buffer_at(stored, number);
    const auto is_other_view = [&](Value other) {
      return storage_of(other) == stored && other.extent() != output.extent();
    };
    if (found && buffers_[*found].last == number && stored.rows() == output.rows() &&
        counts.layout_of(stored) == counts.layout_of(output) &&
        std::ranges::none_of(step.inputs, is_other_view)) {
      return found;
    }
  }
  return std::nullopt;
}

std::optional<std::size_t> Placement::buffer_at(Value value, Index step) const {
  const auto after = buffer_of_.upper_bound({value.id(), step});
  if (after == buffer_of_.begin() || std::prev(after)->first.first != value.id()) return {};
  return std::prev(after)->second;
}

std::optional<Placement::Span> Placement::place_of(Value value, Index step) const {
  const auto buffer = buffer_at(value, step);
  return buffer ? std::optional(span_of(*buffer)) : std::nullopt;
}

}  // namespace vicinal::ir
