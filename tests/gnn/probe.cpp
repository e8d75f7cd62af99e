// Writes what the library computes, gradients included, for test_pyg.py to compare with PyG:
//   probe DEVICE FOLDER model   reads a data set and weights.safetensors
//   probe DEVICE FOLDER REDUCE  reads a graph, its features and gradient.npy
// The results go to FOLDER/results.safetensors.
#include <cstdio>
#include <exception>

#include "vicinal/gnn/checkpoint.hpp"
#include "vicinal/gnn/device_features.hpp"
#include "vicinal/graph/dataset.hpp"
#include "vicinal/io/safetensors.hpp"
#include "vicinal/program/gradients.hpp"
#include "vicinal/program/program.hpp"

namespace vicinal::test {
namespace {

auto plan_of(Context& context, const Dataset& data, Reduce reduce) {
  return std::make_shared<const AggregatePlan>(context, data.graph, AggregateOptions{reduce});
}

Weights probe_model(Context& context, const Dataset& data, const Path& folder) {
  const Gcn model(context, read_checkpoint(folder / "weights.safetensors").weights);
  const DeviceFeatures features(context, features_of(data), model.width(1));
  OpGraph graph(context);
  const auto [scores, parameters] =
      model.forward(plan_of(context, data, Reduce::gcn), features.input_to(graph));
  const Targets targets{graph.input(context.to_device(data.labels)),
                        graph.input(context.to_device(data.split))};
  const Loss loss = cross_entropy(scores, targets, count_part(data.split, Part::train));
  std::vector<Value> outputs = gradients(scores, loss.gradient, parameters);
  const Index count = std::ssize(outputs);
  outputs.insert(outputs.end(), {scores, loss.mean});
  const Program program(graph, outputs);
  program.run();

  std::vector<Tensor> slopes(count);
  for (Index i = 0; i < count; ++i) slopes[i] = program.result(i);
  Weights results = model.to_weights(slopes);
  results["scores"] = context.download(program.result(count));
  results["loss"] = context.download(program.result(count + 1));
  return results;
}

Weights probe_aggregation(Context& context, const Dataset& data, const Path& folder,
                          Reduce reduce) {
  OpGraph graph(context);
  const Value input = graph.input(context.to_device(features_of(data).dense()));
  const Value seed = graph.input(context.to_device(read_features(folder / "gradient.npy").dense()));
  const Value output = aggregate(plan_of(context, data, reduce), input);
  const Program program(graph, {output, gradients(output, seed, {input}).front()});
  program.run();
  return {{"output", context.download(program.result(0))},
          {"gradient", context.download(program.result(1))}};
}

void probe(std::string_view device, const Path& folder, std::string_view what) {
  Context context(choose_device(device));
  const Dataset data = read_dataset(folder);
  OutputFile file(folder / "results.safetensors");
  write_safetensors(
      file, {what == "model" ? probe_model(context, data, folder)
                             : probe_aggregation(context, data, folder, parse_reduce(what))});
}

}  // namespace
}  // namespace vicinal::test

int main(int count, char** arguments) try {
  if (count != 4) return 2;
  vicinal::test::probe(arguments[1], arguments[2], arguments[3]);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
