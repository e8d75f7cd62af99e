#include "vicinal/runs/search.hpp"

#include <cmath>
#include <set>

#include <fmt/format.h>

#include "vicinal/core/random.hpp"
#include "vicinal/gnn/history.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {
namespace {

constexpr Index searched_options = 8;

/// With one of the options drawn anew, unless it was `given`.
ModelRequest varied(ModelRequest model, const ModelRequest& given, const TrainOptions& usual,
                    Index option, RandomKey key) {
  const auto draw = [&]<class T>(std::optional<T> Hyperparameters::* which,
                                 std::initializer_list<T> values) {
    if (!(given.settings.*which)) {
      model.settings.*which = values.begin()[key.below(std::ssize(values))];
    }
  };
  const Index width = usual.model.heads > 1 ? 2 : 8;
  const Index layers = usual.layers;
  const bool coin = key.below(2) == 0;
  if (option == 0) draw(&Hyperparameters::lr, {0.001, 0.003, 0.01, 0.03});
  if (option == 1) draw(&Hyperparameters::dropout, {0.0F, 0.1F, 0.3F, 0.5F, 0.7F});
  if (option == 2) draw(&Hyperparameters::weight_decay, {0.0, 5e-5, 5e-4, 5e-3});
  if (option == 3) draw(&Hyperparameters::hidden, {4 * width, 8 * width, 16 * width});
  if (option == 4) {
    draw(&Hyperparameters::layers,
         {std::max<Index>(layers - 1, 1), layers, layers + 1, layers + 3});
  }
  if (option == 5 && !given.norm) model.norm = static_cast<Norm>(key.below(3));
  if (option == 6) {
    model.residual = given.residual || coin;
    model.input_map = given.input_map || coin;
    model.output_map = given.output_map || coin;
  }
  if (option == 7) model.feed_forward = given.feed_forward || key.below(3) == 0;
  return model;
}

Json json_of(const TrainOptions& options) {
  const Architecture& model = options.model;
  return {{"lr", options.adam.lr},
          {"dropout", std::round(1e6 * options.dropout) / 1e6},
          {"weight_decay", options.adam.weight_decay},
          {"hidden", options.hidden},
          {"layers", options.layers},
          {"norm", name_of(model.norm)},
          {"residual", model.residual},
          {"input_map", model.input_map},
          {"output_map", model.output_map},
          {"feed_forward", model.feed_forward}};
}

std::string as_arguments(const Json& options) {
  std::string text;
  for (const auto& [key, value] : options.items()) {
    if (value == false) continue;
    std::string name = key;
    std::ranges::replace(name, '_', '-');
    text += fmt::format("{}--{}", text.empty() ? "" : " ", name);
    if (!value.is_boolean()) {
      (text += ' ') += value.is_string() ? value.get<std::string>() : value.dump();
    }
  }
  return text;
}

class Search {
 public:
  Search(const TrainRequest& request, const Problem& problem)
      : request_(request),
        problem_(problem),
        usual_(problem.options(request)),
        given_(request.model),
        best_(request.model),
        key_(random_key(request.seed, RandomUse::search)) {
    if (!request.fanouts.empty()) given_.settings.layers = usual_.layers;
  }

  /// The first half is drawn from all, and the second near the best so far. None if all were tried.
  std::optional<TrainRequest> next(Index trial) {
    for (Index draw = 0; draw < 200; ++draw) {
      TrainRequest own = request_;
      const RandomKey key = key_[trial][draw];
      const bool is_near = 2 * trial > request_.search;
      if (is_near) own.model = best_;
      for (Index i = 0; trial > 0 && i < (is_near ? 2 : searched_options); ++i) {
        own.model = varied(own.model, given_, usual_,
                           is_near ? key[-1 - i].below(searched_options) : i, key[i]);
      }
      std::string spelt;
      if (!attempt([&] { spelt = json_of(problem_.options(own)).dump(); }) &&
          tried_.insert(spelt).second) {
        return own;
      }
    }
    return std::nullopt;
  }

  void add(const ModelRequest& model, std::optional<double> value) {
    const double sign = usual_.metric == Metric::rmse ? -1 : 1;
    if (!value || !(sign * *value > highest_)) return;
    highest_ = sign * *value;
    best_ = model;
  }

  const ModelRequest& best() const { return best_; }

 private:
  const TrainRequest& request_;
  const Problem& problem_;
  TrainOptions usual_;
  ModelRequest given_;  ///< what is not varied
  ModelRequest best_;
  RandomKey key_;
  std::set<std::string> tried_;
  double highest_ = -HUGE_VAL;
};

/// None if it diverges, or does not fit a rank that is alone.
std::optional<double> try_options(const std::vector<ViewShard>& views, const TrainOptions& options,
                                  const std::function<void()>& poll) try {
  return Trainer(views, options).train([&](const Epoch&) { poll(); }).best.quality.valid;
} catch (const Diverged&) {
  return std::nullopt;
} catch (const MemoryError&) {
  if (views.front().data.graph.communicator().size() > 1) throw;
  return std::nullopt;
}

}  // namespace

Searched search(const TrainRequest& request, const Problem& problem,
                const std::vector<ViewShard>& views, const Session& session) {
  if (count_part(problem.data.split, Part::valid) == 0) {
    throw InputError(
        "--search tunes on the validation part, but the split has none; mark some as valid");
  }
  const GraphShard& graph = views.front().data.graph;
  const Tuning tuning = session.tuning(graph, problem.architecture(problem.options(request)));
  Search search(request, problem);
  Json trials;
  for (Index trial = 0; trial < request.search; ++trial) {
    const auto own = search.next(trial);
    if (!own) break;
    TrainOptions options = problem.options(*own);
    options.tuning = tuning;
    const auto value = try_options(views, options, session.options().process.poll);
    const Metric metric = options.metric.value_or(Metric::accuracy);
    search.add(own->model, value);
    trials.push_back({{"options", json_of(options)},
                      {"valid_" + key_of(metric), value ? Json(*value) : Json()}});
    if (graph.communicator().rank() > 0) continue;
    session.say(fmt::format("trial {:>{}}/{}  validation {:>6}  {}", trial + 1,
                            std::to_string(request.search).size(), request.search,
                            figure(value, metric), as_arguments(json_of(options))));
  }
  TrainRequest best = request;
  best.model = search.best();
  const Json chosen = json_of(problem.options(best));
  return {best.model,
          {{{"search", trials}, {"chosen_options", chosen}},
           line("searched", fmt::format("{}, and chose {}", counted(std::ssize(trials), "trial"),
                                        as_arguments(chosen)))}};
}

}  // namespace vicinal::runs
