#include "vicinal/onnxruntime/provider.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "vicinal/io/choices.hpp"
#include "vicinal/io/text.hpp"
#include "vicinal/onnxruntime/graph.hpp"
#include "vicinal/onnxruntime/kernel.hpp"
#include "vicinal/onnxruntime/status.hpp"

namespace vicinal::ort {
namespace {

using Options = std::map<std::string, std::string>;

/// The runtime keeps a provider's options among the session's, under its name.
Options options_in(const Ort::ConstSessionOptions& session, const char* provider_name) {
  // The runtime itself follows `device_id`.
  Options options{{"device_id", "0"},
                  {"precision", "fp32"},
                  {"mode", "latency"},
                  {"streams", "0"},
                  {"tune", "0"}};
  OrtKeyValuePairs* entries = nullptr;
  Ort::ThrowOnError(Ort::GetApi().GetSessionOptionsConfigEntries(session, &entries));
  const std::string prefix = fmt::format("ep.{}.", lower_case(provider_name));
  for (const auto& [key, value] : Ort::KeyValuePairs(entries).GetKeyValuePairs()) {
    if (!key.starts_with(prefix)) continue;
    const auto known = options.find(key.substr(prefix.size()));
    if (known == options.end()) {
      throw InputError(
          fmt::format("{} has no option {}; choose device_id, precision, mode, streams or tune",
                      provider_name, quote(key.substr(prefix.size()))));
    }
    known->second = value;
  }
  return options;
}

int count_in(const Options& options, const std::string& name) {
  const Index count = parse_integer(options.at(name)).value_or(-1);
  if (count >= 0 && std::in_range<int>(count)) return static_cast<int>(count);
  throw InputError(
      fmt::format("the option {} is {}; give a whole number", name, quote(options.at(name))));
}

}  // namespace

Provider::Provider(const char* name, Device device, const Ort::ConstSessionOptions& session,
                   const OrtLogger* logger)
    : OrtEp{}, name_(name), device_(device), logger_(logger) {
  const Options given = options_in(session, name);
  options_ = {.precision = parse_precision(given.at("precision")),
              .mode = parse_choice<Mode>("mode", given.at("mode"), mode_names),
              .streams = count_in(given, "streams"),
              .tunes = count_in(given, "tune") != 0};

  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp* self) noexcept { return static_cast<const Provider*>(self)->name_; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* support) noexcept {
    return status_of([&] { static_cast<Provider*>(self)->claim(Ort::ConstGraph(graph), support); });
  };
  Compile = [](OrtEp* self, const OrtGraph** groups, const OrtNode** fused, std::size_t count,
               OrtNodeComputeInfo** kernels, OrtNode** /*contexts*/) noexcept {
    return status_of([&, own = static_cast<Provider*>(self)] {
      std::vector<std::unique_ptr<Kernel>> made(count);
      for (std::size_t i = 0; i < count; ++i) {
        made[i] =
            std::make_unique<Kernel>(model_of(Ort::ConstGraph(groups[i]), Ort::ConstNode(fused[i])),
                                     own->device_, own->options_);
      }
      std::ranges::transform(made, kernels, [](auto& kernel) { return kernel.release(); });
    });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, std::size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) {
      delete static_cast<Kernel*>(kernel);
    }
  };
  GetPreferredDataLayout = [](OrtEp*, OrtEpDataLayout* layout) noexcept -> OrtStatus* {
    *layout = OrtEpDataLayout_NCHW;  // as the model has it, since a plan chooses its own
    return nullptr;
  };
}

void Provider::claim(const Ort::ConstGraph& graph, OrtEpGraphSupportInfo* support) {
  Claims claims = claims_in(graph);
  const OrtNodeFusionOptions fusion{.ort_version_supported = ORT_API_VERSION,
                                    .drop_constant_initializers = true};
  for (const std::vector<const OrtNode*>& nodes : claims.groups) {
    if (nodes.empty()) continue;
    Ort::ThrowOnError(Ort::GetEpApi().EpGraphSupportInfo_AddNodesToFuse(support, nodes.data(),
                                                                        nodes.size(), &fusion));
  }
  std::erase_if(claims.lacks,
                [&](const std::string& lack) { return !reported_.insert(lack).second; });
  if (claims.lacks.empty()) return;
  const std::string report =
      fmt::format("Vicinal leaves to ONNX Runtime: {}", fmt::join(claims.lacks, ", "));
  Ort::ThrowOnError(logger_.LogMessage(ORT_LOGGING_LEVEL_WARNING, "", 0, name_, report.c_str()));
}

}  // namespace vicinal::ort
