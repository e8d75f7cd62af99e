// Chooses one of cuDNN's engines for a graph, and runs it.
#include <dlfcn.h>
#include <fmt/format.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/lazy_library.hpp"
#include "vicinal/io/cache.hpp"
#include "vicinal/kernels/dnn/frontend.hpp"

#define VICINAL_DNN(function) VICINAL_LAZY("cudnn", CUDNN_MAJOR, function)

// NOLINTNEXTLINE(*-avoid-non-const-global-variables): cudnn-frontend finds cuDNN here
void* cudnn_frontend::cudnn_dlhandle = nullptr;

namespace vicinal::dnn {
namespace {

using SharedGraph = std::shared_ptr<fe::graph::Graph>;

constexpr Index most_workspace = Index{256} << 20;
constexpr std::size_t most_timed = 12;

cudnnHandle_t handle_of(const Library& library) {
  return static_cast<cudnnHandle_t>(library.handle.get());
}

/// With the engine that was built last.
Work work_of(const Library& library, const SharedGraph& graph, const std::vector<void*>& data,
             const Storage& workspace) {
  std::unordered_map<Index, void*> by_id;
  for (Index id = 1; void* address : data) by_id[id++] = address;
  Work work = [library, graph, by_id, workspace]() mutable {
    auto status = graph->execute(handle_of(library), by_id, workspace.data.get());
    if (status.is_bad()) throw Error("cuDNN failed: " + status.get_message());
  };
  // Once now, so that what it sets up at its first run is not captured.
  work();
  return work;
}

double time_engine(const Library& library, const OpGraph& op, const std::vector<void*>& data) {
  Context& context = *library.context;
  const Work once =
      work_of(library, op.graph, data, context.allocate(op.graph->get_workspace_size()));
  // Replayed, since a small kernel takes less time than its launch.
  const Work often = context.record([&] {
    for (int i = 0; i < 8; ++i) once();
  });
  often();
  return context.time_ms(often);
}

/// Whether cuDNN has an engine that keeps the type's accuracy, and the same bits in each run.
bool build_engine(const Library& library, const OpGraph& op) {
  using enum fe::NumericalNote_t;
  fe::graph::Graph& graph = *op.graph;
  if (graph.validate().is_bad() || graph.build_operation_graph(handle_of(library)).is_bad() ||
      graph.create_execution_plans({fe::HeurMode_t::A, fe::HeurMode_t::FALLBACK}).is_bad()) {
    return false;
  }
  graph.deselect_workspace_greater_than(most_workspace)
      .deselect_numeric_notes(
          {DOWN_CONVERT_INPUTS, REDUCED_PRECISION_REDUCTION, FFT, NONDETERMINISTIC, WINOGRAD});
  if (!op.allows_tensor_cores) graph.deselect_numeric_notes({TENSOR_CORE});
  if (!library.options.tunes) {
    return graph.check_support().is_good() && graph.build_plans().is_good();
  }

  std::vector<Storage> buffers;
  std::vector<void*> data;
  for (const Index bytes : op.bytes) {
    library.context->fill(buffers.emplace_back(library.context->allocate(bytes)), std::byte{0x2c});
    data.push_back(buffers.back().data.get());
  }
  std::multimap<double, Index> by_time;
  for (Index i = 0; i < graph.get_execution_plan_count() && by_time.size() < most_timed; ++i) {
    if (graph.build_plan_at_index(i).is_good()) by_time.emplace(time_engine(library, op, data), i);
  }
  return !by_time.empty() && graph.build_plan_at_index(by_time.begin()->second).is_good();
}

std::optional<Planned> plan_graph(const Library& library, const OpGraph& op) {
  // Not every engine can be written down and read back. One that cannot is chosen again.
  std::optional<bool> is_built_now;
  const std::string kept =
      cached(fmt::format("cuDNN {} and {}, {}, tuned {}, tensor cores {}: {}",
                         VICINAL_DNN(cudnnGetVersion)(), CUDNN_FRONTEND_VERSION,
                         library.context->info().name, library.options.tunes,
                         op.allows_tensor_cores, op.key),
             [&] {
               std::vector<std::uint8_t> bytes;
               if (is_built_now.emplace(build_engine(library, op))) {
                 attempt([&] { return op.graph->serialize(bytes).is_good(); });
               }
               return std::string(bytes.begin(), bytes.end());
             });
  SharedGraph graph = op.graph;
  if (!is_built_now && !kept.empty()) {
    attempt([&] {
      const auto read = std::make_shared<fe::graph::Graph>();
      const std::vector<std::uint8_t> bytes(kept.begin(), kept.end());
      if (read->deserialize(handle_of(library), bytes, /*enforce_precompiled=*/true,
                            /*run_warmup=*/false)
              .is_good()) {
        graph = read;
      }
    });
  }
  if (graph == op.graph && !(is_built_now ? *is_built_now : build_engine(library, op))) {
    return std::nullopt;
  }
  return Planned{graph->get_workspace_size(),
                 [library, graph](const std::vector<void*>& data, const Storage& workspace) {
                   return work_of(library, graph, data, workspace);
                 }};
}

}  // namespace

std::optional<Library> Library::open(Context& context, Options options) {
  static const void* const opened = fe::cudnn_dlhandle =
      dlopen(fmt::format("libcudnn.so.{}", CUDNN_MAJOR).c_str(), RTLD_NOW);
  if (opened == nullptr) return std::nullopt;
  const auto require_success = [](cudnnStatus_t status) {
    if (status == CUDNN_STATUS_SUCCESS) return;
    throw Error(fmt::format("cuDNN failed to start: {}", VICINAL_DNN(cudnnGetErrorString)(status)));
  };
  cudnnHandle_t made = nullptr;
  require_success(VICINAL_DNN(cudnnCreate)(&made));
  const std::shared_ptr<cudnnContext> handle(made, VICINAL_DNN(cudnnDestroy));
  require_success(VICINAL_DNN(cudnnSetStream)(made, cuda::stream(context)));
  return Library{&context, options, handle};
}

std::optional<Planned> Library::plan(const Convolution& op) const {
  return plan_graph(*this, graph_of(op, options));
}

std::optional<Planned> Library::plan(const DenseAttention& op) const {
  return plan_graph(*this, graph_of(op));
}

}  // namespace vicinal::dnn
