// Runs a trained model that was exported from elsewhere. docs/run.md has the details.
#pragma once

#include <array>
#include <future>
#include <memory>

#include "vicinal/core/context.hpp"
#include "vicinal/import/network.hpp"
#include "vicinal/io/mapped_file.hpp"
#include "vicinal/kernels/precision.hpp"

namespace vicinal {

using NamedArrays = std::map<std::string, Tensor>;

enum class Mode : std::uint8_t {
  latency,     ///< one request at a time has the whole device
  throughput,  ///< several share it
};

inline constexpr std::array<std::string_view, 2> mode_names{"latency", "throughput"};

struct ModelOptions {
  Precision precision = Precision::fp32;
  Mode mode = Mode::latency;
  int streams = 0;               ///< requests that run at once; 0 leaves that to the mode
  bool tunes = false;            ///< times cuDNN's algorithms, in place of taking its guess
  bool widens_bfloat16 = false;  ///< gives such outputs as float32
  std::shared_ptr<Trace> trace = {};
};

/// Gives contiguous memory for an output, on the host or on the model's device.
using OutputMaker = std::function<Tensor(const Layout&)>;

/// Any number of threads may use it at once.
class CompiledModel {
 public:
  /// Throws an InputError if the file is damaged, or lists all that it needs and Vicinal lacks.
  CompiledModel(const Path& path, Device device, const ModelOptions& options = {});
  /// Of a model that another runtime has read. It must lack nothing.
  CompiledModel(imported::ModelFile model, Device device, const ModelOptions& options = {});
  CompiledModel(const CompiledModel&) = delete;
  CompiledModel& operator=(const CompiledModel&) = delete;
  /// Waits for all that was submitted.
  ~CompiledModel();

  const std::vector<imported::Port>& inputs() const;
  const std::vector<imported::Port>& outputs() const;
  /// Of the first stream.
  Context& context();
  int streams() const;
  /// How many have been made so far: on each stream, one for each new set of shapes or edges.
  Index plans_made() const;
  /// What its plans now share on the device.
  Index weight_bytes() const;
  /// Allocates each output anew on the model's device.
  OutputMaker on_device();

  /// The inputs are contiguous and complete, in host memory or on the model's device; float32 may
  /// stand for bfloat16. The outputs are complete too, in the order of `outputs`, and without
  /// `make` in host memory. After an InputError the model is as usable as before.
  std::vector<Tensor> run(const NamedArrays& inputs, const OutputMaker& make = {});
  /// The same without waiting. Requests start in order, and their inputs must not change until
  /// they end.
  std::future<std::vector<Tensor>> submit(const NamedArrays& inputs, const OutputMaker& make = {});
  /// Its variables take their initial values again, once the request that is running has ended.
  void reset_state();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The table of the ops that can be run, in Markdown.
std::string describe_ops();

}  // namespace vicinal
