// Trains a GCN on a data set's folder, on a GPU if there is one.
#include <iostream>

#include <vicinal/gnn/trainer.hpp>
#include <vicinal/graph/read_dataset.hpp>

int main(int count, char** arguments) try {
  if (count != 2) {
    std::cerr << "usage: train_gcn DATASET\n";
    return 2;
  }
  const vicinal::Dataset data =
      vicinal::read_dataset(arguments[1], {.needs = vicinal::Needs::labels});
  vicinal::Context context(vicinal::choose_device("auto"));
  vicinal::Trainer trainer(context, data, {.hidden = 32, .epochs = 50});
  std::cout << "accuracy " << trainer.train().best.quality.test.value_or(0) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
