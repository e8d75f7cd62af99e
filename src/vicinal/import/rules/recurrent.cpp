// Unrolled over time. The inputs' share of all steps is one product.
#include <cmath>

#include "vicinal/import/rules.hpp"

namespace vicinal::imported {
namespace {

using Function = std::function<Expr(Expr)>;

struct CellState {
  Array hidden;
  Array cell;  ///< of an LSTM
};

/// One direction of a layer.
class Direction {
 public:
  Direction(const Call& call, Index which, std::vector<Function> functions)
      : call_(call),
        which_(which),
        width_(call[2].shape().back()),
        functions_(std::move(functions)),
        recurrent_(transpose(own(2))) {}

  /// The hidden states [time, batch, width], and the last state.
  std::pair<Array, CellState> run(const Array& x, CellState state, bool is_reversed) const {
    const Index steps = x.shape()[0];
    if (steps == 0) {  // as for sequences whose lengths are 0
      const Array zeros = filled(x.dtype(), state.hidden.shape(), 0);
      return {filled(x.dtype(), joined({0}, zeros.shape()), 0), {zeros, zeros}};
    }
    Array terms = product(x, transpose(own(1)));
    if (call_.has(3)) terms = terms + bias(0);
    Arrays all(steps);
    for (Index i = 0; i < steps; ++i) {
      const Index time = is_reversed ? steps - 1 - i : i;
      const CellState next =
          step(slice(terms, 0, time, 1).reshape(part_of(terms.shape(), 1, 3)), state);
      if (next.cell) state.cell = while_it_lasts(time, next.cell, state.cell);
      state.hidden = while_it_lasts(time, next.hidden, state.hidden);
      all[time] = while_it_lasts(time, state.hidden, filled(x.dtype(), {}, 0))
                      .reshape(joined({1}, state.hidden.shape()));
    }
    const Array nothing = filled(x.dtype(), {}, 0);
    return {concatenate(all, 0),
            {while_it_lasts(0, state.hidden, nothing), while_it_lasts(0, state.cell, nothing)}};
  }

 private:
  /// `now` for each sequence that reaches that time.
  Array while_it_lasts(Index time, const Array& now, const Array& otherwise) const {
    if (!call_.has(4)) return now.store();
    const Array lengths = along(call_[4], 0, 2);
    const Index choices = call_[0].shape()[call_.flag("layout") ? 1 : 0] + 1;
    const auto lasts = [=,
                        fault = call_.layer.title() +
                                ": a sequence's length is negative, or more than the steps given"](
                           const Place& place) {
      const Expr length = lengths.at(place);
      return checked(place, select(length < 0, choices, length), choices, fault) > time;
    };
    return map({Array(DType::boolean, lengths.shape(), lasts), now, otherwise}, now.dtype(),
               [](auto of) { return select(of[0], of[1], of[2]); })
        .store();
  }

  Array own(std::size_t input) const {
    const Array& both = call_[input];
    return slice(both, axis_in(0, both.rank()), which_, 1)
        .reshape(part_of(both.shape(), 1, both.rank()));
  }

  /// That of the inputs, or that of the hidden state.
  Array bias(Index half) const {
    return slice(own(3).reshape({2, recurrent_.shape().back()}), 0, half, 1);
  }
  Array gate(const Array& all, Index i) const {
    return slice(all, axis_in(-1, all.rank()), i * width_, width_);
  }

  Array activated(std::size_t function, const Array& x) const {
    const double limit = call_.real("clip", HUGE_VAL);
    return map(x, [limit, f = functions_.at(function)](Expr value) {
      return f(std::isinf(limit) ? value : larger(smaller(value, limit), -limit));
    });
  }

  CellState step(const Array& given, const CellState& state) const {
    Array recurred = product(state.hidden, recurrent_);
    if (call_.has(3)) recurred = recurred + bias(1);
    if (call_.layer.type == "RNN") return {activated(0, given + recurred), {}};
    return call_.layer.type == "GRU" ? gru_step(given, recurred, state.hidden)
                                     : lstm_step(given + recurred, state.cell);
  }

  CellState gru_step(const Array& given, const Array& recurred, const Array& hidden) const {
    const Array update = activated(0, gate(given + recurred, 0));
    const Array reset = activated(0, gate(given + recurred, 1));
    Array kept = reset * gate(recurred, 2);
    if (!call_.flag("linear_before_reset")) {
      kept = product(reset * hidden, candidate_weights());
      if (call_.has(3)) kept = kept + gate(bias(1), 2);
    }
    const Array candidate = activated(1, gate(given, 2) + kept);
    return {candidate + update * (hidden - candidate), {}};
  }

  const Array& candidate_weights() const {
    if (!candidate_weights_) candidate_weights_ = gate(recurrent_, 2);
    return candidate_weights_;
  }

  CellState lstm_step(const Array& sums, const Array& cell) const {
    const auto open = [&](Index i, const Array& seen) {
      return activated(0, call_.has(7) ? gate(sums, i) + gate(own(7), i) * seen : gate(sums, i));
    };
    const Array input = open(0, cell);
    const Array forget =
        call_.flag("input_forget") ? filled(cell.dtype(), {}, 1) - input : open(2, cell);
    const Array next = (forget * cell + input * activated(1, gate(sums, 3))).store();
    return {open(1, next) * map(next, functions_.at(2)), next};
  }

  const Call& call_;
  Index which_;
  Index width_;
  std::vector<Function> functions_;
  Array recurrent_;
  mutable Array candidate_weights_;
};

/// For each direction in turn. Only those that have parameters take them from the lists.
std::vector<Function> functions_of(const Call& call, Index directions) {
  std::vector<std::string> usual{"Sigmoid", "Tanh", "Tanh"};
  if (call.layer.type != "LSTM") usual.pop_back();
  if (call.layer.type == "RNN") usual.erase(usual.begin());
  std::vector<std::string> names =
      call.has("activations") ? call.attribute("activations").texts : usual;
  if (names.size() == usual.size() && directions == 2) {
    names.insert(names.end(), usual.begin(), usual.end());
  }
  require(names.size() >= directions * usual.size(), "it names too few activations");
  names.resize(directions * usual.size());
  std::map<std::string_view, std::size_t> taken;
  const auto next = [&](const char* list) -> double {
    return call.has(list) && taken[list] < call.attribute(list).reals.size()
               ? call.attribute(list).reals[taken[list]++]
               : NAN;
  };
  std::vector<Function> functions;
  for (const std::string& name : names) {
    const bool has_alpha =
        name == "LeakyRelu" || name == "ThresholdedRelu" || name == "Elu" || name == "HardSigmoid";
    functions.push_back(activation(name, has_alpha ? next("activation_alpha") : NAN,
                                   name == "HardSigmoid" ? next("activation_beta") : NAN));
  }
  return functions;
}

Arrays recur(const Call& call) {
  require(call[0].rank() == 3 && call[1].rank() == 3 && call[2].rank() == 3,
          "its input and weights need three axes");
  const bool is_batch_first = call.flag("layout");
  const auto by_time = [&](const Array& x) { return is_batch_first ? transpose(x, {1, 0, 2}) : x; };
  const Array x = by_time(call[0]);
  const std::string_view way = call.choice("direction", {"forward", "reverse", "bidirectional"});
  const Index directions = way == "bidirectional" ? 2 : 1;
  require(call[1].shape()[0] == directions && call[2].shape()[0] == directions,
          "its weights are for another number of directions");
  const std::vector<Function> functions = functions_of(call, directions);
  const Index each = std::ssize(functions) / directions;
  const Shape state{x.shape()[1], call[2].shape().back()};

  Arrays sequences;
  Arrays hiddens;
  Arrays cells;
  for (Index which = 0; which < directions; ++which) {
    const auto initial = [&](std::size_t input) {
      return call.has(input) ? slice(by_time(call[input]), axis_in(0, call[input].rank()), which, 1)
                                   .reshape(state)
                             : filled(x.dtype(), state, 0);
    };
    const Direction direction(
        call, which, {functions.begin() + which * each, functions.begin() + (which + 1) * each});
    const auto [all, last] =
        direction.run(x, {initial(5), initial(6)}, which == 1 || way == "reverse");
    sequences.push_back(all.reshape(joined({x.shape()[0], 1}, state)));
    hiddens.push_back(last.hidden.reshape(joined({1}, state)));
    cells.push_back(last.cell.reshape(joined({1}, state)));
  }
  const Array y = concatenate(sequences, 1);
  return {is_batch_first ? transpose(y, {2, 0, 1, 3}) : y, by_time(concatenate(hiddens, 0)),
          by_time(concatenate(cells, 0))};
}

}  // namespace

Rules recurrent_rules() {
  return {
      {"GRU",
       {"activation_alpha activation_beta activations clip direction hidden_size layout "
        "linear_before_reset",
        recur}},
      {"LSTM",
       {"activation_alpha activation_beta activations clip direction hidden_size input_forget "
        "layout",
        recur}},
      {"RNN",
       {"activation_alpha activation_beta activations clip direction hidden_size layout", recur}}};
}

}  // namespace vicinal::imported
