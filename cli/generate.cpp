#include "vicinal/graph/generate.hpp"

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/graph/stored.hpp"
#include "vicinal/io/text.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {

Report run(const GenerateCommand& command, Session& /*session*/) {
  const GraphShape* shape = find_shape(command.shape);
  if (shape == nullptr) {
    throw InputError(
        fmt::format("there is no shape {}; choose {}", quote(command.shape), shape_choices));
  }
  require_one_process("generate");
  Outputs(command.overwrite).check_folder(command.out);
  const Dataset data = generate_dataset(scaled(*shape, command.scale), command.seed);
  write_dataset(command.out, data);
  return {.json = {{"nodes", data.graph.nodes()},
                   {"edges", data.graph.edges()},
                   {"features", shape->features},
                   {"classes", data.classes},
                   {"out", command.out}},
          .text = line("generated", fmt::format("{}-shaped: {}", shape->name, describe(data))) +
                  line("saved", command.out)};
}

}  // namespace vicinal::cli
