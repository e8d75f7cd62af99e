#include "cli/bench/measure.hpp"

#include <algorithm>
#include <vector>

#include "vicinal/core/stopwatch.hpp"
#include "vicinal/graph/generate.hpp"

namespace vicinal::cli {

Dataset load_benchmark(const std::string& name, double scale, const DatasetOptions& options) {
  const GraphShape* shape = find_shape(name);
  if (shape == nullptr) return read_dataset(name, options);
  if (options.needs == Needs::graph) return {generate_graph(scaled(*shape, scale), 0)};
  return generate_dataset(scaled(*shape, scale), 0);
}

std::string benchmark_label(const std::string& name) {
  return find_shape(name) == nullptr ? name : name + "-shaped";
}

double measure_ms(Context& context, const Work& work) {
  constexpr int samples = 7;
  constexpr double least_sample_ms = 2;
  context.time_ms(work);
  const double estimate = std::max(context.time_ms(work), least_sample_ms / 100);
  const int runs = 1 + static_cast<int>(least_sample_ms / estimate);
  const Work batch = [&] {
    for (int run = 0; run < runs; ++run) work();
  };
  std::vector<double> times(samples);
  for (double& time : times) time = context.time_ms(batch) / runs;
  return median(times);
}

}  // namespace vicinal::cli
