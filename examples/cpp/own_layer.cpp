// Defines a layer that Vicinal does not have, and trains a model of it on a data set's folder.
#include <iostream>

#include <vicinal/gnn/trainer.hpp>
#include <vicinal/graph/read_dataset.hpp>
#include <vicinal/nn/layer.hpp>

namespace {

using vicinal::nn::Layer;
using vicinal::nn::Value;

/// EdgeConv (Wang et al., 2019): x'_i = max_j leaky_relu(W [x_i, x_j - x_i] + b).
Value edge_conv(const Layer& layer, Value x) {
  const Value own = at_target(layer.graph, x);
  const Value difference = at_source(layer.graph, x) - own;
  const Value message = layer.linear("nn.0", vicinal::nn::concat({own, difference}), layer.width);
  return segment_max(layer.graph, leaky_relu(message, 0.2F));
}

const vicinal::ModelType edge_cnn{"edgecnn", "EdgeCNN", edge_conv};

}  // namespace

int main(int count, char** arguments) try {
  if (count != 2) {
    std::cerr << "usage: own_layer DATASET\n";
    return 2;
  }
  const vicinal::Dataset data =
      vicinal::read_dataset(arguments[1], {.needs = vicinal::Needs::labels});
  vicinal::Context context(vicinal::choose_device("auto"));
  vicinal::Trainer trainer(context, data, {.model = {.type = &edge_cnn}, .epochs = 50});
  std::cout << "accuracy " << trainer.train().best.quality.test.value_or(0) << '\n';
  std::cout << "rows of logits " << trainer.predict(data).rows() << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
