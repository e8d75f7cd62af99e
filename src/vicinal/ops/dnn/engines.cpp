// Chooses one of cuDNN's engines for a graph, and runs it.
#include <algorithm>
#include <numeric>

#include <fmt/format.h>

#include "vicinal/core/cuda.hpp"
#include "vicinal/io/cache.hpp"
#include "vicinal/ops/dnn/graph.hpp"

namespace vicinal::dnn {
namespace {

constexpr Index most_workspace = Index{256} << 20;
constexpr std::size_t most_timed = 12;

cudnnHandle_t handle_of(const Library& library) {
  return static_cast<cudnnHandle_t>(library.handle.get());
}

void require_success(cudnnStatus_t status, const char* action) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  throw Error(
      fmt::format("cuDNN failed ({}): {}", action, VICINAL_DNN(cudnnGetErrorString)(status)));
}

Descriptor new_plan(const Library& library) {
  return Descriptor(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
      .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle_of(library));
}

Index workspace_bytes_of(const Descriptor& plan) {
  return plan.get<Index>(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1).at(0);
}

bool is_faithful(const Descriptor& configuration, const Graph& graph) {
  const Descriptor engine =
      configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  return std::ranges::all_of(
      engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                              CUDNN_TYPE_NUMERICAL_NOTE,
                                              CUDNN_NUMERICAL_NOTE_TYPE_COUNT),
      [&](cudnnBackendNumericalNote_t note) {
        return note == CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP ||
               (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && graph.allows_tensor_cores);
      });
}

/// In the order of cuDNN's guess at their speed.
std::vector<Descriptor> candidates(const Library& library, const Graph& graph,
                                   const Descriptor& whole) {
  const std::size_t wanted = library.options.tunes ? most_timed : 1;
  std::vector<Descriptor> plans;
  const auto consider = [&](const Descriptor& configuration) {
    if (plans.size() == wanted || !is_faithful(configuration, graph)) return;
    const Descriptor plan =
        new_plan(library).set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration).finish();
    if (workspace_bytes_of(plan) <= most_workspace) plans.push_back(plan);
  };
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    if (!plans.empty()) break;
    attempt([&] {
      const Descriptor guesses = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                     .set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, whole)
                                     .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode)
                                     .finish();
      const Index count =
          guesses.count(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR);
      for (const Descriptor& configuration : guesses.parts(
               CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count)) {
        attempt([&] { consider(configuration); });
      }
    });
  }
  return plans;
}

Work work_of(const Library& library, const Descriptor& plan, std::optional<float> scalar,
             std::vector<void*> data, const Storage& workspace) {
  const auto held = std::make_shared<float>(scalar.value_or(0));
  if (scalar) data.push_back(held.get());
  std::vector<Index> ids(data.size());
  std::iota(ids.begin(), ids.end(), 0);
  const Descriptor pack =
      Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
          .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, data)
          .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
          .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, workspace.data.get())
          .finish();
  Work work = [library, plan, pack, held, workspace] {
    require_success(VICINAL_DNN(cudnnBackendExecute)(handle_of(library), plan.get(), pack.get()),
                    "running a kernel");
  };
  // Once now, so that what it sets up at its first run is not captured.
  work();
  return work;
}

Descriptor fastest(const Library& library, const Graph& graph,
                   const std::vector<Descriptor>& plans) {
  Context& context = *library.context;
  std::vector<Storage> buffers;
  std::vector<void*> data;
  for (const Index bytes : graph.bytes) {
    context.fill(buffers.emplace_back(context.allocate(bytes)), std::byte{0x2c});
    data.push_back(buffers.back().data.get());
  }
  std::vector<double> times;
  for (const Descriptor& plan : plans) {
    const Work once =
        work_of(library, plan, graph.scalar, data, context.allocate(workspace_bytes_of(plan)));
    // Replayed, since a small kernel takes less time than its launch.
    const Work often = context.record([&] {
      for (int i = 0; i < 8; ++i) once();
    });
    often();
    times.push_back(context.time_ms(often));
  }
  return plans[std::ranges::min_element(times) - times.begin()];
}

}  // namespace

std::optional<Library> Library::open(Context& context, Options options) {
  if (attempt([] { VICINAL_DNN(cudnnGetVersion)(); })) return std::nullopt;
  cudnnHandle_t made = nullptr;
  require_success(VICINAL_DNN(cudnnCreate)(&made), "starting");
  const std::shared_ptr<cudnnContext> handle(made, VICINAL_DNN(cudnnDestroy));
  require_success(VICINAL_DNN(cudnnSetStream)(made, cuda::stream(context)), "starting");
  return Library{&context, options, handle};
}

Planned choose_engine(const Library& library, const Graph& graph) {
  const Descriptor whole =
      Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
          .set(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph.ops)
          .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle_of(library))
          .finish();
  const auto choose = [&] {
    const std::vector<Descriptor> plans = candidates(library, graph, whole);
    if (plans.empty()) throw Refusal("cuDNN has no engine for this");
    return plans.size() == 1 ? plans.front() : fastest(library, graph, plans);
  };

  // Not every plan can be written down and read back. One that cannot is chosen again.
  constexpr auto as_json = CUDNN_ATTR_EXECUTION_PLAN_JSON_REPRESENTATION;
  std::optional<Descriptor> plan;
  const std::string kept = cached(
      fmt::format("cuDNN {}, {}, tuned {}, tensor cores {}:{}", VICINAL_DNN(cudnnGetVersion)(),
                  library.context->info().name, library.options.tunes, graph.allows_tensor_cores,
                  whole.settings()),
      [&] {
        const Descriptor chosen = plan.emplace(choose());
        std::vector<char> text;
        attempt([&] {
          text = chosen.get<char>(as_json, CUDNN_TYPE_CHAR, chosen.count(as_json, CUDNN_TYPE_CHAR));
        });
        return std::string(text.begin(), text.end());
      });
  if (!plan && !kept.empty()) {
    const std::vector<char> text(kept.begin(), kept.end());
    attempt([&] { plan = new_plan(library).set(as_json, CUDNN_TYPE_CHAR, text).finish(); });
  }
  const Descriptor chosen = plan ? *plan : choose();
  return {workspace_bytes_of(chosen), [library, chosen, scalar = graph.scalar](
                                          std::vector<void*> data, const Storage& workspace) {
            return work_of(library, chosen, scalar, std::move(data), workspace);
          }};
}

}  // namespace vicinal::dnn
