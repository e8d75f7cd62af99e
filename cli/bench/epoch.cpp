// Times a GCN's epoch as bench/pyg.py does PyG's: forward, cross-entropy on every labelled node,
// backward and Adam, without dropout.
#include <algorithm>
#include <vector>

#include <fmt/core.h>

#include "cli/bench/measure.hpp"
#include "cli/wording.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::cli {
namespace {

TrainOptions parse_model(std::string_view name) {
  const auto cross = name.find('x');
  const Index layers = parse_integer(name.substr(0, cross)).value_or(0);
  const Index hidden = cross == name.npos ? 0 : parse_integer(name.substr(cross + 1)).value_or(0);
  if (layers < 1 || layers > most_layers || hidden < 1) {
    throw InputError(fmt::format("--models: {} is not layers by width, such as 2x16", quote(name)));
  }
  return {.layers = layers, .hidden = hidden, .dropout = 0};
}

Tensor train_on_all(const Tensor& labels) {
  Tensor split = Tensor::host(dtype_of<Part>(), labels.shape());
  std::ranges::transform(labels.span<const std::int32_t>(), split.data<Part>(), [](Index label) {
    return label == unlabelled ? Part::none : Part::train;
  });
  return split;
}

/// Each op on its own, in the program's order, so that each finds the values it would find.
Report time_steps(Context& context, const Program& program) {
  const std::vector<Program::Step>& steps = program.steps();
  std::vector<std::vector<double>> times(steps.size());
  for (int round = 0; round < 5; ++round) {
    for (std::size_t i = 0; i < steps.size(); ++i)
      times[i].push_back(context.time_ms(steps[i].work));
  }
  Report report;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const double milliseconds = median(times[i]);
    report.json.push_back({{"name", steps[i].name},
                           {"ms", milliseconds},
                           {"flops", steps[i].cost.flops},
                           {"bytes", steps[i].cost.bytes}});
    report.text += fmt::format("{:>33.3f}  {}\n", milliseconds, steps[i].name);
  }
  return report;
}

}  // namespace

Report run(const BenchEpochCommand& command, const SharedOptions& shared) {
  const Device device = choose_device(shared.device);
  for (const std::string& model : command.models) parse_model(model);
  const Context described(device);
  Report report{.json = to_json(described)};
  report.text = fmt::format("GCN epochs in float32 on {}\n{:<16} {:<6} {:>9} {:>12} {:>8} {:>10}\n",
                            describe(described), "graph", "model", "epoch ms", "inference ms",
                            "plan ms", "memory");
  for (const std::string& name : command.graphs) {
    const std::string label = benchmark_label(name);
    fmt::print(stderr, "Measuring {}\n", label);
    Dataset data = load_benchmark(name, command.scale, {shared.direction(), Needs::labels});
    data.split = train_on_all(data.labels);
    for (const std::string& model : command.models) {
      Context context(device);  // its own, for the peak of memory
      const Stopwatch planning;
      Trainer trainer(context, data, parse_model(model));
      const double plan_ms = planning.milliseconds();
      const float first_loss = trainer.run_epoch().loss;
      const double epoch_ms = measure_ms(context, [&] { trainer.training().run(); });
      const double inference_ms = measure_ms(context, [&] { trainer.scoring().run(); });
      const Index peak_bytes = context.memory().peak_bytes;
      Json row{{"graph", label},           {"model", model},
               {"epoch_ms", epoch_ms},     {"inference_ms", inference_ms},
               {"plan_ms", plan_ms},       {"peak_bytes", peak_bytes},
               {"first_loss", first_loss}, {"last_loss", trainer.run_epoch().loss}};
      report.text += fmt::format("{:<16} {:<6} {:>9.3f} {:>12.3f} {:>8.0f} {:>10}\n", label, model,
                                 epoch_ms, inference_ms, plan_ms, format_bytes(peak_bytes));
      if (command.steps) {
        const Report steps = time_steps(context, trainer.training());
        row["steps"] = steps.json;
        report.text += steps.text;
      }
      report.json["results"].push_back(row);
    }
  }
  return report;
}

}  // namespace vicinal::cli
