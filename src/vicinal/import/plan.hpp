#pragma once

#include "vicinal/core/staging.hpp"
#include "vicinal/import/compiled_model.hpp"
#include "vicinal/import/schedule.hpp"
#include "vicinal/import/stage.hpp"

namespace vicinal::imported {

/// One run's inputs, and then its variables if they have been assigned.
class Request {
 public:
  /// `host` reads those that are not on the context's GPU.
  Request(std::vector<Tensor> inputs, Index number, Context& context, Context& host)
      : inputs_(std::move(inputs)),
        number_(Tensor::of(std::vector{number})),
        context_(&context),
        host_(&host) {}

  const std::vector<Tensor>& inputs() const { return inputs_; }
  /// Of the model's runs before it, which decides what random ops draw.
  const Tensor& number() const { return number_; }
  /// Of an input's values, taken once and where it lies.
  std::uint64_t fingerprint(Index input) const;
  /// What guards have found for these inputs, by their numbers.
  std::map<Index, Tensor>& found() const { return found_; }

 private:
  std::vector<Tensor> inputs_;
  Tensor number_;
  Context* context_;
  Context* host_;
  mutable std::map<Index, std::uint64_t> fingerprints_;
  mutable std::map<Index, Tensor> found_;
};

struct PlanOptions {
  StageOptions stage;
  Schedules* schedules;
  Staging* staging;  ///< of the plan's context
  bool widens_bfloat16 = false;
};

/// A model made ready for inputs of one set of shapes, for the values that decide other shapes, and
/// for one graph's edges.
class Plan {
 public:
  Plan(Context& context, const ModelFile& model, const Request& request,
       const PlanOptions& options);

  bool has_shapes_of(const Request& request) const;
  bool keeps_a_graph() const { return !settled_.empty(); }
  const Storage& arena() const { return program_->arena(); }
  Index runs() const { return runs_; }

  /// If so, it now holds the inputs.
  bool takes(const Request& request) const;
  /// Unless it throws, it leaves the variables' new values in `variables`, on the device.
  std::vector<Tensor> run(const OutputMaker& make, std::vector<Tensor>& variables);

 private:
  void upload(const Request& request) const;
  Tensor result(std::size_t output) const;

  Context* context_;
  Staging* staging_;
  std::vector<Layout> input_layouts_;
  std::vector<Tensor> inputs_;  ///< a settled one is absent
  Tensor run_number_;           ///< absent unless it draws random numbers
  std::map<Index, std::uint64_t> settled_;
  std::vector<Shape> output_shapes_;
  std::size_t shown_;  ///< the outputs before the variables
  Faults faults_;
  std::vector<Guard> guards_;
  std::unique_ptr<Executable> program_;
  Index runs_ = 0;
};

}  // namespace vicinal::imported
