#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {

Report run(const PredictCommand& command, Session& session) {
  session.start_job();
  const Checkpoint checkpoint = read_model(command.checkpoint);
  const bool is_array = extension_of(command.out) == ".npy";
  if (is_array && command.top > 0) {
    fail_in(command.out, "--top gives a table; name a .csv or a .parquet");
  }
  if (session.speaks()) {
    if (is_same_file(command.out, command.pairs) || is_same_file(command.out, command.nodes)) {
      fail_in(command.out, "this belongs to the input; choose another name");
    }
    Outputs(command.dataset, session.options().files, command.overwrite)
        .check_table(command.out, {".csv", ".parquet", ".arrow", ".npy"});
    require_table_writer(command.out);
  }
  const auto read = [&](const DatasetOptions& options) {
    return read_dataset(command.dataset, options);
  };
  Predicted table = runs::predict(command, session, checkpoint, read);
  if (!session.speaks()) return {};
  if (is_array) {
    write_rows(command.out, table.array, table.names);
  } else {
    OutputFile file(command.out);
    write_table(file, table.rows, table.columns);
  }
  return table.report += {{{"out", command.out}}, line("saved", command.out)};
}

}  // namespace vicinal::cli
