#include "cli/bench/epoch.hpp"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <optional>
#include <vector>

#include <fmt/format.h>

#include "cli/bench/inputs.hpp"
#include "cli/commands.hpp"
#include "vicinal/core/error.hpp"
#include "vicinal/core/host_memory.hpp"
#include "vicinal/core/stopwatch.hpp"
#include "vicinal/core/trace.hpp"
#include "vicinal/gnn/learner.hpp"
#include "vicinal/io/text.hpp"
#include "vicinal/kernels/topology/tuner.hpp"
#include "vicinal/runs/problem.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

/// MODEL, MODEL-LAYERSxHIDDEN or MODEL-LAYERSxHEADSxHIDDEN; without a model, a GCN.
ModelRequest parse_request(std::string_view name) {
  if (name == "mgg-gcn") return {.settings = {.layers = 2, .hidden = 16}};
  if (name == "mgg-gin") {
    return {parse_model_type("gin"), {.layers = 5, .hidden = 64, .epsilon = 0.5F}};
  }
  ModelRequest request;
  std::string_view rest = name;
  const auto take_until = [&](char end) {
    const std::string_view part = rest.substr(0, rest.find(end));
    rest.remove_prefix(std::min(rest.size(), part.size() + 1));
    return part;
  };
  if (name.empty() || std::isdigit(static_cast<unsigned char>(name.front())) == 0) {
    request.type = parse_model_type(take_until('-'));
  }
  if (rest.empty()) return request;
  std::vector<Index> sizes;
  while (!rest.empty()) sizes.push_back(parse_integer(take_until('x')).value_or(0));
  if (sizes.size() < 2 || sizes.size() > 3 || std::ranges::min(sizes) < 1) {
    throw InputError(fmt::format(
        "--models: {} is not a model with layers by width, such as gcn-2x16", quote(name)));
  }
  request.settings.layers = sizes.front();
  if (sizes.front() > 1) request.settings.hidden = sizes.back();
  if (sizes.size() == 3) request.settings.heads = sizes[1];
  return request;
}

Tensor train_on_all(const Tensor& labels, Index every = 1) {
  std::vector<Part> split(labels.shape().front());
  for (Index node = 0; Part& part : split) {
    part = node % every == 0 && is_labelled(labels, node) ? Part::train : Part::none;
    ++node;
  }
  return Tensor::of(split);
}

float finite_loss(const Learner& learner) {
  const float loss = learner.loss();
  if (std::isfinite(loss)) return loss;
  throw Diverged("the loss is not finite, so its epochs are not timed; scale the features down");
}

/// By the host's clock, which sees the waits between steps. Epochs of seconds vary little.
double time_sampled_epochs(Learner& learner) {
  std::vector<double> times;
  for (const Stopwatch all; times.size() < 5 && all.milliseconds() < 3000;) {
    const Stopwatch watch;
    learner.train(2 + std::ssize(times));
    times.push_back(watch.milliseconds());
  }
  return median(times);
}

/// 1, 2, 4 ... and the most; under mpirun, only the job's own size.
std::vector<int> rank_counts(const Session& session) {
  const Job& job = session.job();
  if (job.has_processes()) return {job.ranks()};
  const int most = session.options().ranks > 0 ? job.ranks()
                   : job.device().is_gpu()     ? gpu_count()
                                               : 1;
  std::vector<int> counts;
  for (int ranks = 1; ranks < most; ranks *= 2) counts.push_back(ranks);
  counts.push_back(most);
  return counts;
}

std::string format_scaling(const Json& row) {
  const Json& speedup = row["speedup"];
  return fmt::format("{:<16} {:<10} {:>5} {:>9.3f} {:>8} {:<10} {:>12} {:>10}\n",
                     row["graph"].get<std::string>(), row["model"].get<std::string>(),
                     row["ranks"].get<int>(), row["epoch_ms"].get<double>(),
                     speedup.is_null() ? "-" : fmt::format("{:.2f}", speedup.get<double>()),
                     row["exchange"].is_null() ? "" : row["exchange"].get<std::string>(),
                     grouped(row["rows_moved"]), format_bytes(row["peak_bytes"]));
}

}  // namespace

std::vector<BenchModel> parse_models(const std::vector<std::string>& names, float dropout) {
  std::vector<BenchModel> models;
  for (const std::string& name : names) {
    ModelRequest request = parse_request(name);
    request.settings.dropout = dropout;
    models.push_back({name, options_for(request)});
  }
  return models;
}

Dataset load_for_training(const std::string& name, double scale, const Session& session) {
  session.say("Measuring " + benchmark_label(name));
  DatasetOptions reading = session.reading(Needs::labels);
  reading.reads_edge_features = true;
  reading.checks = Checks::entries;  // a run on one rank checks nothing later
  Dataset data = load_benchmark(name, scale, reading);
  data.split = train_on_all(data.labels);
  keep_transpose(data, session.job());
  return data;
}

Report time_steps(Context& context, const Executable& program) {
  const std::vector<Executable::Step>& steps = program.steps();
  std::vector<std::vector<double>> times(steps.size());
  for (int round = 0; round < 5; ++round) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      times[i].push_back(context.time_ms(steps[i].work));
    }
  }
  Report report;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    const double milliseconds = median(times[i]);
    report.json.push_back({{"name", steps[i].name},
                           {"ms", milliseconds},
                           {"width", steps[i].width},
                           {"flops", steps[i].cost.flops},
                           {"bytes", steps[i].cost.bytes}});
    report.text += fmt::format("{:>37.3f}  {}\n", milliseconds, steps[i].name);
  }
  return report;
}

EpochTime time_epoch(const Session& session, const Dataset& data, const std::string& name,
                     const BenchModel& model, bool with_steps) {
  EpochTime time;
  const Stopwatch planning;
  session.on_shards(data, [&](DatasetShard& shard) {
    Communicator& communicator = shard.graph.communicator();
    trace_case(communicator.context(), fmt::format("{}, {}, {}", benchmark_label(name), model.name,
                                                   counted(communicator.size(), "rank")));
    TrainOptions options = model.options;
    options.precision = session.options().precision;
    options.tuning = session.tuning(
        shard.graph, architecture_of(options, features_of(shard).columns(), shard.classes));
    Learner learner(std::array{ViewShard(shard)}, validate(options));
    Json row{{"model", model.name},
             {"dropout", options.dropout},
             {"precision", name_of(options.precision)},
             {"plan_ms", planning.milliseconds()}};
    Index epoch = 0;
    learner.train(++epoch);
    row["first_loss"] = finite_loss(learner);
    if (learner.sampled() == nullptr) {
      row["epoch_ms"] = measure_ms(communicator, [&] { learner.training().run(); });
      row["inference_ms"] = measure_ms(communicator, [&] { learner.scoring().run(); });
      learner.train(++epoch);
    } else {
      row["epoch_ms"] = time_sampled_epochs(learner);
    }
    row["last_loss"] = finite_loss(learner);
    row["peak_bytes"] = communicator.max(communicator.context().memory().peak_bytes);
    row.update(
        report_exchange(communicator.size(), learner.facts().tuning, learner.facts().rows_moved)
            .json);
    row.update(report_features(learner.facts().feature_form).json);
    row.update(report_recomputing(learner.facts().recomputed_steps).json);
    if (learner.sampled() != nullptr) row.update(report_sampling(options, learner).json);
    const Report steps =
        with_steps ? time_steps(communicator.context(), learner.training()) : Report();
    if (with_steps) row["steps"] = steps.json;
    if (communicator.rank() == 0) time = {row, report_devices(communicator), steps.text};
  });
  return time;
}

Report run(const BenchEpochCommand& command, Session& session) {
  std::vector<BenchModel> models = parse_models(command.models, command.dropout);
  for (BenchModel& model : models) {
    if (!command.fanout.empty()) model.options.fanouts = runs::parse_fanouts(command.fanout);
    model.options.batch_size = command.batch_size;
  }
  session.start_job();
  if (!command.fanout.empty() && session.job().ranks() > 1) {
    throw InputError("--fanout is timed on one rank; leave out --ranks");
  }
  Report devices;
  Report table{.text = fmt::format("{:<16} {:<10} {:>9} {:>12} {:>8} {:>10}\n", "graph", "model",
                                   "epoch ms", "inference ms", "plan ms", "memory")};
  for (const std::string& name : command.graphs) {
    Dataset data = load_for_training(name, command.scale, session);
    if (command.every > 1) data.split = train_on_all(data.labels, command.every);
    if (command.edge_width > 0) {
      data.edge_features = Features(random_features(data.graph.edges(), command.edge_width));
    }
    for (const BenchModel& model : models) {
      auto [row, ran_on, steps] = time_epoch(session, data, name, model, command.steps);
      if (!session.speaks()) continue;
      row["graph"] = benchmark_label(name);
      devices = ran_on;
      table.json["results"].push_back(row);
      const std::string inference = row.contains("inference_ms")
                                        ? fmt::format("{:.3f}", row["inference_ms"].get<double>())
                                        : "-";
      table.text +=
          fmt::format("{:<16} {:<10} {:>9.3f} {:>12} {:>8.0f} {:>10}\n{}", benchmark_label(name),
                      model.name, row["epoch_ms"].get<double>(), inference,
                      row["plan_ms"].get<double>(), format_bytes(row["peak_bytes"]), steps);
    }
  }
  return devices += table;
}

Report run(const BenchScalingCommand& command, Session& session) {
  const std::vector<BenchModel> models = parse_models(command.models, command.dropout);
  session.start_job();
  const std::vector<int> counts = rank_counts(session);
  Report devices;
  Report table{.text = fmt::format("{:<16} {:<10} {:>5} {:>9} {:>8} {:<10} {:>12} {:>10}\n",
                                   "graph", "model", "ranks", "epoch ms", "speed-up", "exchange",
                                   "rows moved", "a rank")};
  bool shared_a_device = false;
  for (const std::string& name : command.graphs) {
    const Dataset data = load_for_training(name, command.scale, session);
    for (const BenchModel& model : models) {
      std::optional<double> alone_ms;
      for (const int ranks : counts) {
        auto [row, ran_on, steps] = time_epoch(session.with_ranks(ranks), data, name, model, false);
        if (!session.speaks()) continue;
        const double epoch_ms = row["epoch_ms"];
        if (ranks == 1) alone_ms = epoch_ms;
        const bool shares = ran_on.json["ranks_per_device"] > 1;
        shared_a_device |= shares;
        row.update(Json{{"graph", benchmark_label(name)},
                        {"ranks", ranks},
                        {"ranks_share_a_device", shares},
                        {"speedup", alone_ms && !shares ? Json(*alone_ms / epoch_ms) : Json()}});
        devices = ran_on;
        table.json["results"].push_back(row);
        table.text += format_scaling(row);
      }
    }
  }
  if (shared_a_device) {
    table.text += "Ranks that share a device show what spreading costs, not what it gains.\n";
  }
  return devices += table;
}

}  // namespace vicinal::cli
