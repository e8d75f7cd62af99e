// The commands on an exported model: `run`, and `info`.
#include <algorithm>
#include <list>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/import/compiled_model.hpp"
#include "vicinal/import/read.hpp"
#include "vicinal/io/choices.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/text.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

/// A model of one input needs no NAME=, and a name may itself hold an equals sign.
std::pair<std::string, Path> split_input(const std::string& given, const CompiledModel& model) {
  for (const imported::Port& port : model.inputs()) {
    if (given.starts_with(port.name + "=")) return {port.name, given.substr(port.name.size() + 1)};
  }
  if (model.inputs().size() == 1 && is_there(given)) return {model.inputs().front().name, given};
  const std::size_t sign = given.find('=');
  if (sign == std::string::npos) {
    throw InputError(fmt::format("--input {} is not NAME=FILE.npy", quote(given)));
  }
  return {given.substr(0, sign), given.substr(sign + 1)};
}

NamedArrays read_inputs(const RunCommand& command, const CompiledModel& model,
                        std::vector<Path>& paths) {
  NamedArrays inputs;
  for (const std::string& given : command.inputs) {
    const auto [name, path] = split_input(given, model);
    const Tensor tensor = NpyFile(paths.emplace_back(path)).read_as_stored();
    if (!inputs.emplace(name, tensor).second) {
      throw InputError(fmt::format("--input gives {} twice", quote(name)));
    }
  }
  return inputs;
}

/// A name is the model's to choose, but not the folder.
std::vector<Path> output_files(const Path& folder, const std::vector<imported::Port>& outputs) {
  std::vector<Path> files;
  for (const imported::Port& port : outputs) {
    std::string stem = printable(port.name.size() > 200 ? "output" : port.name);
    std::ranges::replace(stem, '/', '_');
    Path file = folder / (stem + ".npy");
    for (int copy = 2; std::ranges::count(files, file) > 0; ++copy) {
      file = folder / fmt::format("{}-{}.npy", stem, copy);
    }
    files.push_back(file);
  }
  return files;
}

void write_outputs(const std::vector<Path>& paths, const std::vector<Tensor>& outputs) {
  std::list<OutputFile> files;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const Tensor& tensor = outputs[i];
    OutputFile& file = files.emplace_back(paths[i]);
    write_npy_header(file, tensor.dtype(), tensor.shape());
    file.write(tensor);
    file.finish();
  }
  for (OutputFile& file : files) file.commit();
}

/// As many callers as the model has streams, each of which waits for its own request.
std::vector<double> times_of_runs(CompiledModel& model, const NamedArrays& inputs, Index count) {
  std::vector<double> times(count);
  std::atomic<Index> next = 0;
  const auto call = [&, threads = thread_count()] {
    set_thread_count(threads);
    for (Index run = next++; run < count; run = next++) {
      const Stopwatch one;
      model.run(inputs);
      times[run] = one.milliseconds();
    }
  };
  std::vector<std::future<void>> others(model.streams() - 1);
  for (std::future<void>& other : others) other = std::async(std::launch::async, call);
  call();
  for (std::future<void>& other : others) other.get();
  return times;
}

Report time_runs(CompiledModel& model, const NamedArrays& inputs, Index count) {
  // So that each stream has its plan.
  if (model.streams() > 1) times_of_runs(model, inputs, Index{2} * model.streams());
  const Stopwatch all;
  const double latency = median(times_of_runs(model, inputs, count));
  const double rate = static_cast<double>(count) / all.seconds();
  return {{{"latency_ms", latency}, {"runs_per_second", rate}, {"streams", model.streams()}},
          line("latency",
               fmt::format("{}, the median of {}", duration(latency), counted(count, "run"))) +
              line("throughput", fmt::format("{:.4g} runs a second, on {}", rate,
                                             counted(model.streams(), "stream")))};
}

Json json_of(const imported::Port& port) {
  Json json = Json::object({{"name", port.name}, {"type", nullptr}, {"shape", nullptr}});
  if (port.dtype) json["type"] = name_of(*port.dtype);
  if (!port.shape) return json;
  json["shape"] = Json::array();
  for (const auto& [size, name] : *port.shape) {
    json["shape"].push_back(size ? Json(size.value_or(0)) : name.empty() ? Json() : Json(name));
  }
  return json;
}

Report report_ports(const char* key, const char* label, const std::vector<imported::Port>& ports) {
  Report report{{{key, Json::array()}}};
  for (const imported::Port& port : ports) {
    report.json[key].push_back(json_of(port));
    report.text += line(label, fmt::format("{}: {}", printable(port.name), port.form()));
  }
  return report;
}

}  // namespace

Report run(const RunCommand& command, Session& session) {
  require_one_process("run");
  const Device device = choose_device(session.options().device);
  const std::shared_ptr<Trace> trace = session.start_trace(device);
  const Stopwatch loading;
  CompiledModel model(command.model, device,
                      {.precision = session.options().precision,
                       .mode = parse_choice<Mode>("--mode", command.mode, mode_names),
                       .streams = command.streams,
                       .tunes = command.tune,
                       .widens_bfloat16 = true,  // which .npy cannot hold
                       .trace = trace});
  std::vector<Path> read{command.model};
  const NamedArrays inputs = read_inputs(command, model, read);
  const std::vector<Path> files =
      command.out.empty() ? std::vector<Path>() : output_files(command.out, model.outputs());
  for (const Path& file : files) Outputs(read, command.overwrite).check_file(file);

  const std::vector<Tensor> outputs = model.run(inputs);
  Report report{{{"outputs", Json::array()}, {"first_run_ms", loading.milliseconds()}}};
  write_outputs(files, outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const std::string& name = model.outputs()[i].name;
    report.json["outputs"].push_back({{"name", name},
                                      {"type", name_of(outputs[i].dtype())},
                                      {"shape", outputs[i].shape()},
                                      {"file", files.empty() ? Json() : Json(files[i].string())}});
    report.text +=
        line("output", fmt::format("{}: {} {}{}", printable(name), name_of(outputs[i].dtype()),
                                   to_string(outputs[i].shape()),
                                   files.empty() ? "" : ", in " + files[i].string()));
  }
  if (command.out.empty()) report.text += line("saved", "no; give --out to keep the outputs");
  report.text +=
      line("first run", duration(report.json["first_run_ms"]) + ", with loading and planning");
  const Index peak = model.context().memory().peak_bytes;
  report += {{{"weight_bytes", model.weight_bytes()}, {"peak_bytes", peak}},
             line("memory", fmt::format("{} of weights, and at most {} besides",
                                        format_bytes(model.weight_bytes()), format_bytes(peak)))};
  if (command.repeat > 0) report += time_runs(model, inputs, command.repeat);
  return report += report_devices(Communicator(model.context()));
}

Report describe_exported(const Path& path) {
  imported::ModelFile model = imported::read_model(path);
  for (auto* ports : {&model.network.inputs, &model.network.outputs}) {
    ports->resize(ports->size() - model.variables.size());
  }
  Report report = report_ports("inputs", "input", model.network.inputs);
  report += report_ports("outputs", "output", model.network.outputs);
  Index weights = 0;
  for (const auto& [name, weight] : model.network.weights) weights += weight.size();
  report +=
      {{{"layers", model.network.layers.size()}, {"weights", weights}, {"lacks", model.lacks}},
       line("size", counted(std::ssize(model.network.layers), "layer") + ", " +
                        counted(weights, "weight"))};
  for (const std::string& lack : model.lacks) report.text += line("lacks", lack);
  return report;
}

}  // namespace vicinal::cli
