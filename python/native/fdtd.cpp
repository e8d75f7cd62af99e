#include <atomic>
#include <chrono>
#include <future>

#include <nanobind/stl/array.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/native/runtime.hpp"
#include "vicinal/comm/job.hpp"
#include "vicinal/fdtd/fdtdz.hpp"
#include "vicinal/fdtd/scene/read.hpp"
#include "vicinal/fdtd/scene/results.hpp"
#include "vicinal/io/npy.hpp"

namespace vicinal::python {
namespace {

/// Where and how a grid is solved.
struct GridRun {
  std::string device;
  int gpu;
  int ranks;
  bool is_half;
  nb::object progress;  ///< None, or called with the steps, Gcell/s and level
};

/// Gives what `body` gives on rank 0. The ranks get threads of their own, so that this one's
/// current GPU stays, and it can take Ctrl-C.
template <class Body>
auto on_grid_ranks(const GridRun& run, const Body& body) {
  std::atomic<bool> must_stop = false;
  std::mutex mutex;
  std::optional<fdtd::Status> news;
  const fdtd::SolveOptions options{.storage = run.is_half ? DType::float16 : DType::float32,
                                   .on_progress = [&](const fdtd::Status& status) {
                                     if (must_stop) throw Error("the run was interrupted");
                                     const std::scoped_lock lock(mutex);
                                     news = status;
                                   }};
  const Job job({.device = choose_device(run.device).kind,
                 .ranks = run.ranks,
                 .gpu = run.gpu,
                 .transport = "threads",
                 .trace = shared_trace()});
  std::invoke_result_t<Body, Communicator&, fdtd::SolveOptions> result;
  auto running = std::async(std::launch::async, [&, threads = thread_count()] {
    set_thread_count(threads);
    job.run([&](const SharedCommunicator& communicator) {
      auto mine = body(*communicator, options);
      if (communicator->rank() == 0) result = std::move(mine);
    });
  });
  const auto has_ended = [&] {
    const nb::gil_scoped_release released;
    return running.wait_for(std::chrono::milliseconds(100)) == std::future_status::ready;
  };
  const auto take_news = [&] {
    const std::scoped_lock lock(mutex);
    return std::exchange(news, std::nullopt);
  };
  try {
    for (bool ended = false; !ended;) {
      ended = has_ended();
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
      const std::optional<fdtd::Status> status = take_news();
      if (status && !run.progress.is_none()) {
        run.progress(status->steps, status->gcells_per_second(), status->level);
      }
    }
  } catch (...) {
    must_stop = true;
    const nb::gil_scoped_release released;
    running.wait();
    throw;
  }
  running.get();
  return result;
}

fdtd::Outcome simulate_scene(const fdtd::Scene& scene, const GridRun& run) {
  return on_grid_ranks(run, [&](Communicator& communicator, const fdtd::SolveOptions& options) {
    return simulate(communicator, scene, options);
  });
}

Tensor run_fdtdz(const std::array<Tensor, 7>& arrays, double dt, Index source_position,
                 std::array<Index, 2> pml_widths, std::array<Index, 3> output_steps,
                 fdtd::Cell offset, const GridRun& run) {
  const auto& [epsilon, field, waveform, mask, kappa, sigma, alpha] = arrays;
  const fdtd::Problem problem =
      fdtd::fdtdz_problem({epsilon, dt, field, waveform, source_position, mask, kappa, sigma, alpha,
                           pml_widths, output_steps, offset});
  return on_grid_ranks(run, [&](Communicator& communicator, const fdtd::SolveOptions& options) {
    return solve(communicator, problem, options).recordings.front();
  });
}

}  // namespace

void bind_fdtd(nb::module_& module) {
  using namespace nb::literals;
  const nb::call_guard<nb::gil_scoped_release> released;
  nb::class_<GridRun>(module, "GridRun")
      .def(nb::init<std::string, int, int, bool, nb::object>(), "device"_a, "gpu"_a, "ranks"_a,
           "is_half"_a, "progress"_a.none());
  nb::class_<fdtd::Outcome>(module, "Outcome")
      .def("summary", fdtd::summarize)
      .def("values", [](const fdtd::Outcome& self, Index i) { return self.readings.at(i).values; })
      .def("times",
           [](const fdtd::Outcome& self, Index i) { return Tensor::of(self.readings.at(i).times); })
      .def(
          "save",
          [](const fdtd::Outcome& self, const Path& folder, bool overwrites) {
            fdtd::check_results_folder(folder, overwrites);
            write_results(folder, self);
          },
          released);
  module.def("simulate_file", [](const Path& path, const GridRun& run) {
    std::vector<Path> files;
    return simulate_scene(fdtd::read_scene(path, files), run);
  });
  module.def("simulate_json", [](const std::string& json,
                                 const std::map<std::string, Tensor>& arrays, const GridRun& run) {
    const auto find_array = [&](const std::string& name) {
      return arrays.contains(name) ? arrays.at(name) : NpyFile(name).read(DType::float32);
    };
    return simulate_scene(fdtd::parse_scene(json, find_array), run);
  });
  module.def("fdtdz", run_fdtdz);
}

}  // namespace vicinal::python
