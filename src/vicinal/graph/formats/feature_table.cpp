#include "vicinal/graph/formats/feature_table.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <fmt/format.h>

#include "vicinal/graph/encoders.hpp"
#include "vicinal/graph/formats/column_survey.hpp"
#include "vicinal/graph/formats/ids.hpp"
#include "vicinal/graph/formats/node_table.hpp"
#include "vicinal/graph/formats/read_graph.hpp"
#include "vicinal/graph/formats/read_nodes.hpp"
#include "vicinal/graph/formats/read_times.hpp"
#include "vicinal/graph/listed_edges.hpp"
#include "vicinal/io/text.hpp"

namespace vicinal {
namespace {

/// In fewer rows, distinct numbers are no surprise.
constexpr Index telling_rows = 16;

/// Whole numbers are sorted unless they `keep_order`, so that they can be rows. Words keep theirs.
Nodes nodes_of_keys(const NodeTable& table, bool keep_order) {
  const StringList& keys = table.keys();
  bool sorts = !keep_order;
  for (Index row = 0; sorts && row < keys.size(); ++row) sorts = kind_of(keys[row]) == Kind::digits;
  const std::vector<NodeId> order = sorts ? sorted_order(keys) : all_up_to(keys.size());
  NameIndex names;
  names.add_all(keys, order);
  require_one_spelling(table.table().path(), names.names());
  Nodes nodes = nodes_called(std::move(names), Nodes::Order::of_features);
  if (!std::ranges::is_sorted(order)) nodes.order = Nodes::Order::made_up;
  return nodes;
}

TableRole feature_role(const ReadOptions& options) {
  TableRole role{.name = "features", .is_ambiguous_count = true};
  role.known.assign(label_names.begin(), label_names.end());
  role.expect(options.feature_columns);
  if (options.trained) {
    for (const FeatureColumn& column : options.trained->features) role.expect({column.name});
  }
  return role;
}

class FeatureTable {
 public:
  FeatureTable(const Path& path, Reading& reading, const std::vector<FeatureColumn>& kept)
      : reading_(reading),
        options_(reading.options),
        rows_(path, feature_role(options_), reading),
        table_(rows_.table()) {
    for (const FeatureColumn& column : kept) {
      if (const auto place = table_.find_named(column.name)) kept_.push_back(*place);
    }
  }

  Features read() && {
    if (table_.sample().empty() && !reading_.edge_rows) fail("it has no rows; give every node one");
    std::vector<FeatureColumn> columns = trained_columns();
    const bool are_settled = !columns.empty() || !reading_.wants_features;
    std::vector<Index> chosen(columns.size());
    std::ranges::transform(columns, chosen.begin(), &FeatureColumn::place);
    if (!are_settled) chosen = rows_.chosen(options_.feature_columns, choice_option());
    survey(chosen, are_settled);
    if (!rows_.key_is_settled()) find_key(chosen);
    if (!are_settled) columns = chosen.empty() ? usual_columns() : chosen_columns(chosen);

    rows_.read(columns, options_.as_format_1 ? Cells::finite : Cells::features, "a feature");
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const CellCounts& counts = rows_.counts()[i];
      if (are_settled) {
        compare_with_training(columns[i], counts);
      } else if (counts.gaps > 0) {
        columns[i].has_gaps = true;
        ++columns[i].width;
      }
    }
    Nodes& nodes = reading_.nodes;
    if (rows_.key() && !nodes.count && !rows_.has_plain_index()) {
      nodes = nodes_of_keys(rows_, options_.row_order == RowOrder::table);
      reading_.follows_table = true;
    }
    Features values = rows_.place_features(columns);
    for (Index node = 0; node < nodes.count; ++node) {
      if (rows_.has_row(node)) continue;
      rows_.fail(node, fmt::format("it has no row for node {}; give every node one",
                                   describe_node(nodes, node)));
    }
    Schema& schema = reading_.schema;
    schema.id = rows_.has_plain_index() ? TableColumn() : column_of(table_, rows_.key());
    schema.features = columns;
    schema.feature_file_width = table_.columns();
    schema.has_feature_table = true;
    return values;
  }

 private:
  [[noreturn]] void fail(std::string_view cause) const { fail_in(table_.path(), cause); }

  const char* choice_option() const {
    return reading_.edge_rows ? "--edge-feature-columns" : "--feature-columns";
  }

  /// Answers and numbers are read alike, so no cell's own reading tells that they have swapped.
  void require_trained_type(const FeatureColumn& column) const {
    const auto is_fraction = [](double value) { return value >= 0 && value <= 1; };
    const bool were_measures = column.fill.size() == 1 && !is_fraction(column.fill[0]);
    const bool are_answers = table_.holds_booleans(column.place);
    for (const SampleRow& row : table_.sample()) {
      const double value = parse_real(row.cell(column.place)).value_or(0);
      const bool is_other = column.is_boolean ? value != 0 && value != 1 && !std::isnan(value)
                                              : were_measures && are_answers;
      if (!is_other) continue;
      fail_at(
          table_.path(), row.line,
          fmt::format(
              "{} holds {}, but the model knows it as {}; write it as in training, or train again",
              column.describe(), column.is_boolean ? "numbers" : "yes or no",
              column.is_boolean ? "yes or no" : "numbers"));
    }
  }

  void compare_with_training(const FeatureColumn& column, const CellCounts& counts) const {
    const auto is_word = [](const std::string& cell) {
      return kind_of(cell) == Kind::word && !parse_time(cell, DateOrder::mdy);
    };
    require_trained_type(column);
    if (counts.unknown > 0 && counts.known == 0 &&
        (std::ranges::count(column.categories, is_word(counts.stranger), is_word) == 0 ||
         std::ranges::count(column.categories, lower_case(counts.stranger), lower_case) > 0)) {
      fail_at(table_.path(), counts.line,
              fmt::format("{} is {}, but the model knows it as categories such as {}; write it as "
                          "in training, or train again",
                          column.describe(), quote(counts.stranger), quote(column.categories[0])));
    }
    if (counts.unknown > 0) {
      reading_.note(table_.path(),
                    fmt::format("{} of its cells in {} hold a category that the model has not "
                                "seen, such as {}, and count as empty",
                                counts.unknown, column.describe(), quote(counts.stranger)));
    }
    if (counts.gaps == 0 || column.has_gaps) return;
    if (column.fill.empty()) fail(column.describe() + " has gaps, unlike in training; fill them");
    reading_.note(table_.path(), fmt::format("{} of its cells in {} are gaps, and get the mean of "
                                             "the training rows",
                                             counts.gaps, column.describe()));
  }

  /// The model's, where they can be found again. Columns that are chosen stand in, one by one, for
  /// those of the model that none of them is named after.
  std::vector<FeatureColumn> trained_columns() const {
    const auto& trained = options_.trained;
    if (!trained || !trained->has_feature_table || trained->features.empty()) return {};
    std::vector<FeatureColumn> columns = trained->features;
    std::vector<Index> spare = rows_.chosen(options_.feature_columns, choice_option());
    const bool are_chosen = !spare.empty();
    if (are_chosen && spare.size() != columns.size()) {
      fail(fmt::format("the model reads {} columns, but {} has {}; leave that out", columns.size(),
                       choice_option(), spare.size()));
    }
    for (FeatureColumn& column : columns) {
      const auto place = find_again(table_, column, trained->feature_file_width);
      const bool is_found =
          place && (!are_chosen || (!column.name.empty() && std::erase(spare, *place) > 0));
      if (!is_found && !are_chosen) {
        if (!trained->names_features()) return {};
        fail(
            fmt::format("it has no column {}, which the model reads; add it, or give the columns "
                        "in the model's order with {}",
                        column.describe(), choice_option()));
      }
      if (options_.text.date_order) column.date_order = options_.text.date_order;
      column.place = is_found ? place.value_or(0) : -1;
      column.has_serials |= column.is_date && has_serials(table_, column.place, options_);
    }
    for (auto next = spare.begin(); FeatureColumn& column : columns) {
      if (column.place < 0) column.place = *next++;
    }
    return columns;
  }

  bool holds_text(Index column) const {
    return !holds_numbers(table_.sample(), column) && !table_.holds_booleans(column) &&
           rows_.numbers_in(column).width == 1;
  }

  /// By the edges whose table this is.
  bool is_taken(Index column) const {
    return reading_.edge_rows && std::ranges::count(reading_.edge_rows->taken, column) > 0;
  }

  /// Takes a pass of its own, over the columns that are not plainly numbers.
  void survey(const std::vector<Index>& chosen, bool are_settled) {
    std::vector<Index> columns;
    for (Index column = 0; column < table_.columns(); ++column) {
      const bool is_chosen = std::ranges::count(chosen, column) > 0;
      if (table_.holds_times(column) || (!is_chosen && is_taken(column))) continue;
      const bool is_feature = !are_settled && (chosen.empty() || is_chosen);
      const bool is_used =
          rows_.key_is_settled() ? is_feature && column != rows_.key() : is_feature || !is_chosen;
      const auto has_unit = [&](const SampleRow& row) {
        return row.kind(column) == Kind::number && amount_in(row.cell(column)).has_value();
      };
      if (is_used && (holds_text(column) || rows_.holds_distinct_numbers(column) ||
                      is_named_like_id(table_.name(column)) || table_.holds_codes(column) ||
                      std::ranges::any_of(table_.sample(), has_unit))) {
        columns.push_back(column);
      }
    }
    if (columns.empty()) return;
    if (!rows_.key_is_settled()) ids_ = known_ids();
    surveys_ = survey_columns(rows_.table_again(), columns, ids_);
  }

  /// Some that the other files use.
  StringList known_ids() const {
    const Nodes& nodes = reading_.nodes;
    if (!nodes.names) return first_ids_in_graph(options_.edges, options_);
    StringList ids;
    for (Index node = 0; node < std::min<Index>(nodes.names->size(), 400); ++node) {
      ids.push_back(nodes.id_of(node));
    }
    return ids;
  }

  static bool numbers_the_nodes(const ColumnSurvey& found) {
    return found.counts_from.value_or(2) <= 1;
  }

  bool has_fractions() const {
    return std::ranges::any_of(table_.sample(),
                               [](const SampleRow& row) { return row.count(Kind::number) > 0; });
  }

  /// Whether a column holds the ids that the other files use, and not just by chance.
  bool holds_ids(Index column, const ColumnSurvey& found) const {
    if (!found.is_distinct()) return false;
    if (ids_.size() == 0 ? !numbers_the_nodes(found) : 2 * found.known_ids <= ids_.size()) {
      return false;
    }
    return found.rows >= telling_rows || found.numbers < found.rows || column == rows_.key() ||
           (numbers_the_nodes(found) && found.rows > 2 && (has_fractions() || rows_.key()));
  }

  void find_key(const std::vector<Index>& chosen) {
    const std::optional<Index> named = rows_.key();
    std::optional<Index> shuffled;
    std::optional<Index> counting;
    for (const auto& [column, found] : surveys_) {
      if (std::ranges::count(chosen, column) + std::ranges::count(kept_, column) > 0) continue;
      if (!holds_ids(column, found)) continue;
      if (column == named && !rows_.is_index(column)) return;
      if (found.is_in_order && numbers_the_nodes(found)) {
        if (!counting && found.known_ids == ids_.size()) counting = column;
      } else if (!shuffled) {
        shuffled = column;
      } else if (surveys_.at(*shuffled).hash != found.hash) {
        rows_.set_key(shuffled);
        rows_.ask_about_key(column);
      }
    }
    if (shuffled) return take_key(*shuffled);
    if (counting && !named) return take_key(*counting);
    if (!named && surveys_.contains(0) && std::ranges::count(chosen, 0) == 0) try_first_column();
  }

  /// The edges may give the nodes by their rows, or have ids that cannot be looked at.
  void try_first_column() {
    const ColumnSurvey& first = surveys_.at(0);
    if (holds_words(table_.sample(), 0) && first.is_nearly_distinct() &&
        first.measures < first.rows) {
      return rows_.set_key(0);
    }
    if (ids_.size() == 0 && first.is_distinct() && first.rows >= telling_rows &&
        rows_.holds_distinct_numbers(0)) {
      rows_.ask_about_key(0);
    }
  }

  /// The numbers of all nodes in another order may as well be their ranks by some measure.
  void take_key(Index column) {
    if (column == rows_.key()) return;
    const ColumnSurvey& found = surveys_.at(column);
    const bool stands_first =
        !table_.has_header() && column == 0 && (has_fractions() || table_.columns() >= 8);
    const bool is_sure = found.rows >= telling_rows && (found.is_in_order || stands_first);
    if (numbers_the_nodes(found) && !is_sure && !is_named_like_id(table_.name(column))) {
      rows_.ask_about_key(column);
    }
    rows_.set_key(column);
    reading_.note(table_.path(), table_.describe(column) + " is taken for the nodes' ids");
  }

  /// A table may hold the labels and the split too, which the model must not see.
  std::vector<Index> columns_of_other_use() const {
    std::vector<Index> columns = split_columns(table_, options_);
    const auto add = [&](std::optional<Index> column) {
      if (column) columns.push_back(*column);
    };
    add(table_.find(label_names));
    add(table_.find_named(":ignore"));
    if (!options_.as_format_1) add(table_.find_named("graph"));
    for (const std::string& name : options_.time_columns) add(table_.find_named(name));
    for (const std::string& name : label_column_names(reading_)) add(table_.find_named(name));
    if (is_same_file(table_.path(), options_.labels)) {
      for (const std::string& choice : options_.label_columns) add(table_.find_chosen(choice));
    }
    if (is_linqs_content(table_.path())) add(table_.columns() - 1);
    return columns;
  }

  /// An index, a second id, or text that is different for each node or the same for all.
  bool tells_nothing(Index column) const {
    if (options_.as_format_1) return holds_words(table_.sample(), column);
    const auto surveyed = surveys_.find(column);
    if (surveyed == surveys_.end()) return false;
    const ColumnSurvey& found = surveyed->second;
    if (is_named_like_id(table_.name(column))) {
      return found.is_nearly_distinct() || found.distinct > most_categories;
    }
    if (found.holds_dates() || has_serials(table_, column, options_)) return false;
    refuse_open_serials(table_, column, options_);
    if (holds_text(column) && (found.numbers < found.filled || found.filled == 0)) {
      const bool is_constant = found.categories.size() == 1 && found.filled == found.rows;
      return is_constant || ((found.is_nearly_distinct() || !found.has_all_categories) &&
                             found.measures < std::max<Index>(found.filled, 1));
    }
    const bool is_telling =
        found.rows >= telling_rows || lower_case(table_.name(column)) == "index";
    return found.counts_from && is_telling && options_.id_column != no_column;
  }

  /// One option serves all tables: a name need only be in one of them, and a number is the nodes'.
  std::vector<Index> ignored_columns() const {
    std::vector<Index> columns;
    for (const std::string& choice : options_.ignored_columns) {
      const bool is_elsewhere =
          reading_.edge_rows || std::ranges::count(options_.ignored_elsewhere, choice) > 0;
      const auto column =
          is_elsewhere ? table_.find_named(choice) : table_.chosen(choice, "--ignore-columns");
      if (column) columns.push_back(*column);
    }
    return columns;
  }

  std::vector<FeatureColumn> usual_columns() const {
    const std::vector<Index> others = columns_of_other_use();
    const std::vector<Index> ignored = ignored_columns();
    std::vector<FeatureColumn> columns;
    for (const Index column : rows_.other_columns()) {
      const bool gives_graphs = !options_.graphs.empty() && column == table_.find(graph_names);
      if (std::ranges::count(ignored, column) > 0 || is_taken(column) || gives_graphs) continue;
      if (std::ranges::count(kept_, column) == 0 &&
          (std::ranges::count(others, column) > 0 || tells_nothing(column))) {
        reading_.note(table_.path(), table_.describe(column) + " is not taken for a feature");
      } else {
        columns.push_back(encoding_of(column, is_named_like_id(table_.name(column))));
      }
    }
    return columns;
  }

  std::vector<FeatureColumn> chosen_columns(const std::vector<Index>& chosen) const {
    std::vector<FeatureColumn> columns(chosen.size());
    std::ranges::transform(chosen, columns.begin(),
                           [&](Index column) { return encoding_of(column, false); });
    return columns;
  }

  /// Numbers that are `codes` name categories.
  FeatureColumn encoding_of(Index column, bool are_codes) const {
    FeatureColumn feature = rows_.numbers_in(column);
    if (table_.holds_times(column)) return as_date(feature, {});
    if (has_serials(table_, column, options_)) {
      feature.has_serials = true;
      return as_date(feature,
                     surveys_.contains(column) ? surveys_.at(column).dates : DateEvidence());
    }
    refuse_open_serials(table_, column, options_);
    feature.is_boolean = table_.holds_booleans(column);
    are_codes = are_codes || table_.holds_codes(column);
    if (!surveys_.contains(column) || options_.as_format_1) return feature;
    const ColumnSurvey& found = surveys_.at(column);
    if (found.holds_dates()) return as_date(feature, found.dates);
    if (found.units.size() > 1) {
      fail(fmt::format("{} has amounts in both {} and {}; convert them to one unit",
                       feature.describe(), found.units[0], found.units[1]));
    }
    const bool is_text = holds_text(column) && found.numbers < found.filled;
    if (!is_text && (!are_codes || found.is_nearly_distinct())) return feature;
    // A few bands of ages are categories, and the days of a year are not.
    constexpr Index most_bands = 24;
    const Index count = std::ssize(found.categories);
    const bool is_measured = is_text && found.measures == found.filled &&
                             (count > most_bands || count == 0 || found.is_nearly_distinct());
    if (is_measured || count == 0) {
      fail(fmt::format(
          "{} holds {}; write it as numbers, or add --ignore-columns {}", feature.describe(),
          is_measured ? "dates or measures in a form that is not known"
                      : fmt::format("more categories than the limit of {}", most_spellings),
          feature.name.empty() ? std::to_string(column + 1) : feature.describe()));
    }
    feature.is_boolean = false;
    feature.categories = found.commonest();
    if (count > most_categories) {
      reading_.note(table_.path(), fmt::format("of the {} categories in {}, the commonest {} count",
                                               count, feature.describe(), most_categories));
    }
    StringList spellings;
    for (const std::string& spelling : feature.categories) spellings.push_back(spelling);
    require_one_spelling(table_.path(), spellings);
    feature.width = spellings.size();
    return feature;
  }

  FeatureColumn as_date(FeatureColumn feature, const DateEvidence& dates) const {
    feature.width = date_features;
    feature.is_date = true;
    feature.date_order = dates.order() ? dates.order() : options_.text.date_order;
    if (!feature.date_order && dates.is_open()) {
      fail(fmt::format("the dates in {} {}", feature.describe(), date_order_advice));
    }
    return feature;
  }

  Reading& reading_;
  const ReadOptions& options_;
  NodeTable rows_;
  const Table& table_;
  std::vector<Index> kept_;
  StringList ids_;
  std::map<Index, ColumnSurvey> surveys_;
};

}  // namespace

Features read_feature_table(const Path& path, Reading& reading,
                            const std::vector<FeatureColumn>& kept) {
  return FeatureTable(path, reading, kept).read();
}

std::optional<Nodes> nodes_in_table_order(const Path& path, Reading reading) {
  reading.options.text.observer.on_note = {};
  NodeTable rows(path, {"labels", {label_names.begin(), label_names.end()}}, reading);
  if (!rows.key_is_settled()) rows.guess_key({});
  if (!rows.key()) return std::nullopt;
  rows.read(std::vector<Index>(), Cells::finite, "");
  return rows.has_plain_index() ? std::nullopt : std::optional(nodes_of_keys(rows, true));
}

}  // namespace vicinal
