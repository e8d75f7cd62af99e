// Writes what the library computes, gradients included, for the Python tests to compare:
//   probe DEVICE TRANSPORT RANKS FOLDER TASK...
// A task is WHAT:EXCHANGE:GRANULARITY:PRECISION. WHAT is a .safetensors in the folder, `curve`, or
// a reduction (which reads gradient.npy). FOLDER/results.safetensors gets TASK/NAME for each.
#include <cstdio>
#include <exception>
#include <sstream>
#include <string>
#include <vector>

#include "vicinal/comm/job.hpp"
#include "vicinal/gnn/checkpoint.hpp"
#include "vicinal/gnn/trainer.hpp"
#include "vicinal/graph/partitioners.hpp"
#include "vicinal/graph/read_dataset.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/safetensors.hpp"
#include "vicinal/program/gradients.hpp"
#include "vicinal/program/program.hpp"

namespace vicinal::test {
namespace {

Weights probe_model(const DatasetShare& data, const Path& path, const Tuning& tuning,
                    Precision precision) {
  Context& context = data.graph.context();
  const Checkpoint checkpoint = read_checkpoint(path);
  const Model model(context, checkpoint.architecture, checkpoint.weights);
  const DeviceFeatures features(data,
                                {.model = model.architecture(), .dtype = storage_of(precision)});
  const Propagation propagation(data.graph, model.architecture(), tuning, true);
  OpGraph graph(context, precision);
  const auto [scores, embeddings, trained, places] =
      model.forward(propagation, features.input_to(graph), Noise());
  const Loss loss = Objective(data).loss(scores);
  std::vector<Value> outputs = gradients(scores, loss.gradient, trained);
  const Index count = std::ssize(outputs);
  outputs.push_back(loss.mean);
  outputs = all_reduce(data.graph.shared_communicator(), outputs);
  outputs.push_back(scores);
  const Program program(graph, outputs);
  program.run();

  std::vector<Tensor> slopes(model.parameters().size());
  for (Index i = 0; i < count; ++i) slopes[places[i]] = program.result(i);
  Weights results = model.to_weights(slopes);
  results["loss"] = context.download(program.result(count));
  results["scores"] = data.graph.collect(context.download(program.result(count + 1)));
  return results;
}

Weights probe_aggregation(const DatasetShare& data, const Path& folder,
                          const AggregateOptions& options) {
  Context& context = data.graph.context();
  OpGraph graph(context);
  const Value input = graph.input(context.to_device(features_of(data).dense()));
  const Value seed = graph.input(
      context.to_device(data.graph.take(NpyFile(folder / "gradient.npy").read(DType::float32))));
  const Value output = aggregate(std::make_shared<const AggregatePlan>(data.graph, options), input);
  const Program program(graph, {output, gradients(output, seed, {input}).front()});
  program.run();
  return {{"output", data.graph.collect(context.download(program.result(0)))},
          {"gradient", data.graph.collect(context.download(program.result(1)))}};
}

Weights probe_curve(const DatasetShare& data, const Tuning& tuning) {
  Trainer trainer(data, {.tuning = tuning});
  std::vector<float> losses(5);
  for (float& loss : losses) loss = trainer.run_epoch().loss;
  return {{"losses", Tensor::of(losses)}};
}

Weights run_task(const DatasetShare& data, const Path& folder, const std::string& task) {
  std::istringstream parts(task);
  const auto next = [&](const char* fallback) {
    std::string part;
    return std::getline(parts, part, ':') ? part : fallback;
  };
  const std::string what = next("");
  const Tuning tuning{.chunk_length = 40,
                      .strategy = parse_strategy(next("auto")),
                      .pieces = 3,
                      .granularity = parse_granularity(next("warp"))};
  if (what.ends_with(".safetensors")) {
    return probe_model(data, folder / what, tuning, parse_precision(next("fp32")));
  }
  if (what == "curve") return probe_curve(data, tuning);
  return probe_aggregation(data, folder, {.reduce = parse_reduce(what), .tuning = tuning});
}

void probe(const std::vector<std::string>& words) {
  const Job job({.device = choose_device(words.at(0)).kind,
                 .ranks = std::stoi(words.at(2)),
                 .transport = words.at(1)});
  const Path folder = words.at(3);
  const Dataset data = read_dataset(folder, {.files = {.ids = Ids::rows}});
  job.run([&](const SharedCommunicator& communicator) {
    Context& context = communicator->context();
    const auto partition = [&] {
      return cut_evenly(data.graph, community_line(context, data.graph), job.ranks());
    };
    const DatasetShare share =
        share_of(job.ranks() == 1 ? GraphShare(context, data.graph)
                                  : GraphShare(communicator, data.graph, partition()),
                 data);
    NamedTensors results{.metadata = {{"transport", communicator->topology().transport}}};
    for (const std::string& task : std::span(words).subspan(4)) {
      for (const auto& [name, tensor] : run_task(share, folder, task)) {
        results.tensors[(Path(task) / name).string()] = tensor;
      }
    }
    if (communicator->rank() != 0) return;
    OutputFile file(folder / "results.safetensors");
    write_safetensors(file, results);
  });
}

}  // namespace
}  // namespace vicinal::test

int main(int count, char** arguments) try {
  vicinal::test::probe({arguments + 1, arguments + count});
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
