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
#include "vicinal/gnn/bound_network.hpp"
#include "vicinal/gnn/checkpoint.hpp"
#include "vicinal/gnn/objective.hpp"
#include "vicinal/graph/partitioners.hpp"
#include "vicinal/graph/read_dataset.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/safetensors.hpp"
#include "vicinal/ir/gradients.hpp"
#include "vicinal/nn/operators.hpp"

namespace vicinal::test {
namespace {

Weights probe_model(const DatasetShard& data, const Path& path, const Tuning& tuning,
                    Precision precision) {
  Context& context = data.graph.context();
  const Checkpoint checkpoint = read_checkpoint(path);
  const Model model(context, checkpoint.architecture, checkpoint.weights);
  const std::array views{ViewShard(data)};
  const auto objective = label_objective(views, {.dropout = 0});
  const nn::TrainingForm& form = objective->form();
  BoundNetwork bound(model, views[0], {.precision = precision, .tuning = tuning, .training = form});
  const nn::Training training(bound.network(), form);
  Bindings bindings = bound.bind(views[0]);
  objective->bind(views[0], training, bindings);
  if (training.loss_factor) {
    bindings.bind(training.loss_factor, context.to_device(Tensor::of(std::vector{1.0F})));
  }
  std::vector<ir::Value> outputs{training.epoch.front(),
                                 cast(bound.network().forward(form.noise).logits, DType::float32)};
  std::ranges::copy_if(training.gradients, std::back_inserter(outputs),
                       [](ir::Value value) { return static_cast<bool>(value); });
  const Executable program(ir::Program(outputs), bindings);
  program.run();

  std::vector<Tensor> slopes(model.parameters().size());
  for (Index next = 2; const nn::Parameter& parameter : bound.network().parameters) {
    if (parameter.is_trained) slopes[model.place_of(parameter)] = program.result(next++);
  }
  Weights results = model.to_weights(slopes);
  results["loss"] = context.download(program.result(0));
  results["scores"] = data.graph.collect(context.download(program.result(1)));
  return results;
}

Weights probe_aggregation(const DatasetShard& data, const Path& folder, Reduce reduce,
                          const Tuning& tuning) {
  Context& context = data.graph.context();
  ir::Function function({.is_distributed = data.graph.communicator().size() > 1});
  const ir::Rows nodes = function.rows("nodes");
  const ir::GraphRef graph = function.graph(nodes, nodes, data.graph.whole().weighted());
  Bindings bindings(data.graph.shared_communicator());
  bindings.bind(graph, std::make_shared<const Topology>(data.graph, TopologyOptions{tuning}));
  const ir::Value input =
      bindings.input(function, context.to_device(features_of(data).dense()), nodes);
  const ir::Value seed = bindings.input(
      function,
      context.to_device(data.graph.take(NpyFile(folder / "gradient.npy").read(DType::float32))),
      nodes);
  const ir::Value output = nn::aggregate(graph, input, reduce);
  const Executable program(ir::Program({output, gradients(output, seed, {input}).front()}),
                           bindings);
  program.run();
  return {{"output", data.graph.collect(context.download(program.result(0)))},
          {"gradient", data.graph.collect(context.download(program.result(1)))}};
}

Weights probe_curve(const DatasetShard& data, const Tuning& tuning) {
  Trainer trainer(data, {.tuning = tuning});
  std::vector<float> losses(5);
  const Window* window = data.graph.communicator().window();
  const auto copied = [&] { return window != nullptr ? window->copied_bytes() : 0; };
  const Index before = copied();
  for (float& loss : losses) loss = trainer.run_epoch().loss;
  return {{"losses", Tensor::of(losses)},
          {"copied_bytes", Tensor::of(std::vector{static_cast<float>(copied() - before)})}};
}

Weights run_task(const DatasetShard& data, const Path& folder, const std::string& task) {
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
  return probe_aggregation(data, folder, parse_reduce(what), tuning);
}

void probe(const std::vector<std::string>& words) {
  const Job job({.device = choose_device(words.at(0)).kind,
                 .ranks = std::stoi(words.at(2)),
                 .transport = words.at(1)});
  const Path folder = words.at(3);
  const Dataset data =
      read_dataset(folder, {.files = {.ids = Ids::rows}, .reads_edge_features = true});
  job.run([&](const SharedCommunicator& communicator) {
    Context& context = communicator->context();
    const auto partition = [&] { return cut_little(data.graph, job.ranks()); };
    const DatasetShard shard =
        shard_of(job.ranks() == 1 ? GraphShard(context, data.graph)
                                  : GraphShard(communicator, data.graph, partition()),
                 data);
    NamedTensors results{.metadata = {{"transport", communicator->layout().transport}}};
    for (const std::string& task : std::span(words).subspan(4)) {
      for (const auto& [name, tensor] : run_task(shard, folder, task)) {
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
