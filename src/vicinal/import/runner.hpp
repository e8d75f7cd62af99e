#pragma once

#include <atomic>
#include <list>
#include <mutex>

#include "vicinal/import/plan.hpp"

namespace vicinal::imported {

/// What all the runners of one model have in common.
struct SharedModel {
  ModelFile file;
  Precision precision;
  bool tunes;
  bool widens_bfloat16;
  std::atomic<Index> runs = 0;
  /// Held while a plan is made or dropped. It guards the rest.
  std::mutex planning = {};
  SharedWeights weights = {};
  Schedules schedules = {};
  Index plans_made = 0;
};

/// One stream, with the plans that run on it. Any thread may use it, one at a time.
class Runner {
 public:
  Runner(SharedModel& model, Device device);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  Context& context() { return context_; }
  /// With whichever plan takes the inputs.
  std::vector<Tensor> run(std::vector<Tensor> inputs, const OutputMaker& make);
  void reset_state() { variables_.clear(); }

 private:
  Plan& plan_for(const Request& request);
  const dnn::Library* cudnn();
  Tensor host_output(const Layout& layout);

  SharedModel* model_;
  Context host_{Device::cpu()};
  Context context_;
  Staging staging_{context_};
  bool has_sought_cudnn_ = false;
  std::optional<dnn::Library> cudnn_;
  std::vector<Tensor> variables_;  ///< none before the first run
  std::list<Plan> plans_;          ///< the last one used first
  std::list<Storage> outputs_;     ///< the large ones of the last two runs, the latest first
};

}  // namespace vicinal::imported
