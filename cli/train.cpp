#include "cli/commands.hpp"

namespace vicinal::cli {

Report run(const TrainCommand& command, Session& session) {
  const auto read = [&](const DatasetOptions& options) {
    return read_dataset(command.dataset, options);
  };
  return train(command, session, read).report;
}

}  // namespace vicinal::cli
