#include "vicinal/import/onnx/functions.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/import/onnx/wire.hpp"
#include "vicinal/import/rules.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal::imported {
namespace {

Arrays run_function(const Call& call) {
  const Arrays results = call.run_subgraph(*call.attribute("body").graph, call.inputs);
  require(std::ranges::all_of(results, &Array::operator bool),
          "it returns an input that was left out");
  return results;
}

}  // namespace

bool is_standard(std::string_view domain) {
  return domain.empty() || domain == "ai.onnx";
}

std::string full_type(std::string_view domain, std::string_view name, std::string_view overload) {
  const std::string type =
      is_standard(domain) ? std::string(name) : fmt::format("{}.{}", domain, name);
  return overload.empty() ? type : fmt::format("{}:{}", type, overload);
}

LocalFunction read_function(std::string_view message) {
  LocalFunction function;
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  for (Fields field(message); field.next();) {
    const std::uint64_t number = field.number();
    if (number == 1) name = field.bytes();
    if (number == 4) function.inputs.push_back({std::string(field.bytes()), {}, {}});
    if (number == 5) function.outputs.push_back({std::string(field.bytes()), {}, {}});
    if (number == 7) function.layers.push_back(field.bytes());
    if (number == 9) function.opsets.push_back(field.bytes());
    if (number == 10) domain = field.bytes();
    if (number == 11) function.defaults.push_back(field.bytes());
    if (number == 13) overload = field.bytes();
  }
  function.type = full_type(domain, name, overload);
  function.bytes = std::ssize(message);
  return function;
}

void make_call(Layer& layer, Network body) {
  static const Rule rule{"body", run_function};
  if (layer.inputs.size() > body.inputs.size() || layer.outputs.size() > body.outputs.size()) {
    throw InputError(layer.title() +
                     " has more inputs or outputs than its function; export the model again");
  }
  for (const std::string& name : body.free_names()) {
    throw InputError(
        fmt::format("the function of {} reads {}, which it does not define; export the model again",
                    layer.title(), quote(name)));
  }
  layer.inputs.resize(body.inputs.size());
  layer.attributes.clear();
  layer.attributes["body"].graph = std::make_shared<Network>(std::move(body));
  layer.rule = &rule;
}

}  // namespace vicinal::imported
