#include "cli/commands.hpp"
#include "cli/wording.hpp"
#include "vicinal/graph/partitioners.hpp"
#include "vicinal/graph/stored.hpp"

namespace vicinal::cli {

Report run(const ConvertCommand& command, Session& session) {
  require_one_process("convert");
  Context context(choose_device(session.options().device));
  require_empty_folder(command.out);
  Dataset data = read_dataset(command.in, session.reading(Needs::graph));
  data.line = community_line(context, data.graph);
  write_dataset(command.out, data, StoredAs::rows);
  return {
      .json = {{"nodes", data.graph.nodes()}, {"edges", data.graph.edges()}, {"out", command.out}},
      .text = line("converted", describe(data)) + line("saved", command.out)};
}

}  // namespace vicinal::cli
