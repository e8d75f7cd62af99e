#include "vicinal/import/compiled_model.hpp"

#include <algorithm>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/core/workers.hpp"
#include "vicinal/import/read.hpp"
#include "vicinal/import/rules.hpp"
#include "vicinal/import/runner.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

using imported::Port;
using imported::Runner;

imported::ModelFile read_runnable(const Path& path) {
  imported::ModelFile model = imported::read_model(path);
  if (!model.lacks.empty()) {
    fail_in(path, fmt::format("it needs what Vicinal lacks: {}", fmt::join(model.lacks, ", ")));
  }
  return model;
}

int streams_for(const imported::ModelFile& model, Device device, const ModelOptions& options) {
  constexpr int most = 64;
  constexpr int usual = 4;
  if (options.streams < 0 || options.streams > most) {
    throw InputError(fmt::format("streams is {}, but must be from 1 to {}", options.streams, most));
  }
  if (!model.variables.empty()) {
    if (options.streams <= 1) return 1;
    throw InputError("a model with state runs its requests in order; leave out streams");
  }
  if (options.streams > 0 || options.mode == Mode::latency) return std::max(options.streams, 1);
  return device.is_gpu() ? usual : std::min(usual, thread_count());
}

void require_fit(const Port& port, const Tensor& tensor, Device device) {
  const auto agrees = [](const imported::Extent& extent, Index size) {
    return extent.size.value_or(size) == size;
  };
  const DType dtype = port.dtype.value_or(tensor.dtype());
  const bool stands_in = dtype == DType::bfloat16 && tensor.dtype() == DType::float32;
  if ((dtype != tensor.dtype() && !stands_in) ||
      (port.shape && !std::ranges::equal(*port.shape, tensor.shape(), agrees))) {
    throw InputError(fmt::format("the input {} is {} {}, but must be {}", quote(port.name),
                                 name_of(tensor.dtype()), to_string(tensor.shape()), port.form()));
  }
  if (!tensor.is_contiguous()) {
    throw InputError(fmt::format("the input {} must be contiguous", quote(port.name)));
  }
  if (tensor.device().is_gpu() && tensor.device() != device) {
    throw InputError(fmt::format("the input {} is on GPU {}, where the model is not; move it",
                                 quote(port.name), tensor.device().index));
  }
}

std::vector<Tensor> in_order(const std::vector<Port>& ports, const NamedArrays& given,
                             Device device) {
  for (const auto& [name, tensor] : given) {
    if (std::ranges::count(ports, name, &Port::name) > 0) continue;
    std::vector<std::string> names(ports.size());
    std::ranges::transform(ports, names.begin(), [](const Port& port) { return quote(port.name); });
    if (names.empty()) names = {"none"};
    throw InputError(fmt::format("the model has no input {}; its inputs are {}", quote(name),
                                 fmt::join(names, ", ")));
  }
  std::vector<Tensor> ordered;
  for (const Port& port : ports) {
    const auto found = given.find(port.name);
    if (found == given.end() || !found->second) {
      throw InputError(
          fmt::format("the input {} is missing; give it as {}", quote(port.name), port.form()));
    }
    require_fit(port, ordered.emplace_back(found->second), device);
  }
  return ordered;
}

}  // namespace

struct CompiledModel::State {
  State(imported::ModelFile file, Device device, const ModelOptions& options)
      : model{std::move(file), options.precision, options.tunes, options.widens_bfloat16},
        workers(streams_for(model.file, device, options)) {
    for (std::vector<Port>* ports : {&inputs, &outputs}) {
      ports->resize(ports->size() - model.file.variables.size());
    }
    for (int stream = streams_for(model.file, device, options); stream > 0; --stream) {
      Runner& runner = runners.emplace_front(model, device);
      runner.context().set_trace(options.trace);
      idle.push_back(&runner);
    }
    threads_each = std::max<int>(thread_count() / static_cast<int>(runners.size()), 1);
  }

  /// Calls `body` with a runner of its own. The last one used is taken, since it has the plans.
  void with_runner(const std::function<void(Runner&)>& body) {
    std::unique_lock lock(mutex);
    freed.wait(lock, [&] { return !idle.empty(); });
    Runner* runner = idle.back();
    idle.pop_back();
    lock.unlock();
    const int threads = thread_count();
    if (runners.size() > 1) set_thread_count(threads_each);
    const std::exception_ptr error = attempt([&] { body(*runner); });
    set_thread_count(threads);
    lock.lock();
    idle.push_back(runner);
    freed.notify_one();
    if (error) std::rethrow_exception(error);
  }

  std::vector<Tensor> run(const std::vector<Tensor>& given, const OutputMaker& make) {
    std::vector<Tensor> results;
    with_runner([&](Runner& runner) { results = runner.run(given, make); });
    return results;
  }

  imported::SharedModel model;
  std::vector<Port> inputs = model.file.network.inputs;
  std::vector<Port> outputs = model.file.network.outputs;
  std::list<Runner> runners;
  int threads_each = 1;
  std::mutex mutex;
  std::condition_variable freed;
  std::vector<Runner*> idle;
  Workers workers;  ///< last, so that they end first
};

CompiledModel::CompiledModel(const Path& path, Device device, const ModelOptions& options)
    : CompiledModel(read_runnable(path), device, options) {}

CompiledModel::CompiledModel(imported::ModelFile model, Device device, const ModelOptions& options)
    : state_(std::make_unique<State>(std::move(model), device, options)) {}

CompiledModel::~CompiledModel() = default;

const std::vector<Port>& CompiledModel::inputs() const {
  return state_->inputs;
}

const std::vector<Port>& CompiledModel::outputs() const {
  return state_->outputs;
}

Context& CompiledModel::context() {
  return state_->runners.front().context();
}

int CompiledModel::streams() const {
  return static_cast<int>(state_->runners.size());
}

Index CompiledModel::plans_made() const {
  const std::scoped_lock lock(state_->model.planning);
  return state_->model.plans_made;
}

Index CompiledModel::weight_bytes() const {
  const std::scoped_lock lock(state_->model.planning);
  return state_->model.weights.bytes();
}

OutputMaker CompiledModel::on_device() {
  // Not counted by a context, since any thread may free it.
  return [&backend = context().backend(), device = context().device()](const Layout& layout) {
    return Tensor({backend.allocate(layout.bytes()), layout.bytes(), device}, layout);
  };
}

std::vector<Tensor> CompiledModel::run(const NamedArrays& inputs, const OutputMaker& make) {
  return state_->run(in_order(state_->inputs, inputs, context().device()), make);
}

std::future<std::vector<Tensor>> CompiledModel::submit(const NamedArrays& inputs,
                                                       const OutputMaker& make) {
  const auto task = std::make_shared<std::packaged_task<std::vector<Tensor>()>>(
      [state = state_.get(), given = in_order(state_->inputs, inputs, context().device()), make,
       threads = thread_count()] {
        set_thread_count(threads);
        return state->run(given, make);
      });
  std::future<std::vector<Tensor>> result = task->get_future();
  state_->workers.add([task] { (*task)(); });
  return result;
}

void CompiledModel::reset_state() {
  state_->with_runner([](Runner& runner) { runner.reset_state(); });
}

std::string describe_ops() {
  return table_of(imported::rule_families());
}

}  // namespace vicinal
