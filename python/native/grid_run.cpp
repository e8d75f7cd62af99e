#include "python/native/grid_run.hpp"

#include <atomic>
#include <chrono>

#include "vicinal/comm/job.hpp"

namespace vicinal::python {

std::future<void> start_on_grid_ranks(const GridRun& run, const GridWork& work,
                                      std::function<void(const fdtd::Status&)> on_progress) {
  const fdtd::SolveOptions options{.storage = run.is_half ? DType::float16 : DType::float32,
                                   .on_progress = std::move(on_progress)};
  return std::async(
      std::launch::async, [&run, work, options, threads = thread_count(), trace = shared_trace()] {
        set_thread_count(threads);
        const Job job({.device = choose_device(run.device).kind,
                       .ranks = run.ranks,
                       .gpu = run.gpu,
                       .transport = "threads",
                       .trace = trace});
        job.run([&](const SharedCommunicator& communicator) { work(*communicator, options); });
      });
}

void on_grid_ranks(const GridRun& run, const GridWork& work) {
  std::atomic<bool> must_stop = false;
  std::mutex mutex;
  std::optional<fdtd::Status> news;
  std::future<void> running = start_on_grid_ranks(run, work, [&](const fdtd::Status& status) {
    if (must_stop) throw Error("the run was interrupted");
    const std::scoped_lock lock(mutex);
    news = status;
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
}

}  // namespace vicinal::python
