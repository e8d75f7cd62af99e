#include <algorithm>

#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/outputs.hpp"
#include "vicinal/graph/edge_features.hpp"
#include "vicinal/io/typed_table.hpp"
#include "vicinal/runs/wording.hpp"

namespace vicinal::cli {
namespace {

/// Puts the edges' features in the graph's order, or drops them unless the output `holds` them.
void settle_edge_features(Dataset& data, bool holds, Session& session) {
  if (data.listed && data.edge_features) {
    place_edge_features(data, data.graph, data.listed->view());
  }
  data.listed.reset();
  if (data.edge_features && !holds) {
    session.say("The edges' features are left out. To keep them, convert to csv, tsv or a folder.");
    data.edge_features = {};
    data.schema.edge_features.clear();
  }
}

void refuse_structure(const Dataset& data, const Path& in) {
  const bool has_relations = !data.schema.relations.empty();
  if (!has_relations && data.level == Level::nodes) return;
  fail_in(
      in,
      fmt::format(
          "its {} would be lost; train reads it as it is, and a file for OUT gets the graph alone",
          has_relations ? "relations"
                        : fmt::format("labels or split of {}s", noun_of(data.level))));
}

bool can_hold_edge_features(std::optional<GraphFormat> format, bool is_file) {
  return !format || format == GraphFormat::csv || format == GraphFormat::tsv ||
         format >= GraphFormat::parquet || (format == GraphFormat::npy && !is_file);
}

}  // namespace

Report run(const ConvertCommand& command, Session& session) {
  require_one_process("convert");
  const Path out = command.out.empty() ? command.in : command.out;
  const Path in = command.out.empty() ? "" : command.in;
  DatasetOptions reading = session.reading(Needs::graph);
  if (in.empty() && reading.files.edges.empty()) {
    throw InputError("convert needs IN and OUT; give both");
  }
  const Outputs outputs(in, reading.files, command.overwrite);

  const std::optional<GraphFormat> format = command.format ? command.format : format_of_name(out);
  if (format >= GraphFormat::parquet) arrow_for(out);
  const bool is_file = format && out.has_extension() && !is_folder(out);
  if (!format &&
      (extension_of(out) == ".npz" || extension_of(out) == ".bin" || is_named_gzip(out))) {
    fail_in(out,
            "this names no format that can be written; choose one with --to, or name a folder");
  }
  if (is_file) {
    for (const Path& path : graph_files(out, *format)) outputs.check_file(path);
  } else {
    outputs.check_folder(out);
  }

  reading.files.allows_infinite_weights = format.has_value();
  reading.reads_edge_features = true;
  reading.reads_structure = !is_file;
  Dataset data = read_dataset(in, reading);
  if (!is_file) refuse_structure(data, data.graph_source);
  settle_edge_features(data, can_hold_edge_features(format, is_file), session);
  if (is_file) {
    if (data.features || data.labels) {
      session.say(
          "Only the graph is written. For its features and labels too, name a folder and give "
          "--to.");
    }
    write_graph(out, *format, data);
    data.features.reset();
    data.labels = {};
  } else if (format) {
    write_text_dataset(out, *format, data);
  } else {
    write_dataset(out, data, StoredAs::rows);
  }
  const bool has_names = is_file && is_there(names_beside(out));
  return {.json = {{"nodes", data.graph.nodes()}, {"edges", data.graph.edges()}, {"out", out}},
          .text = line("converted", describe(data)) +
                  line("saved",
                       out.string() + (has_names ? ", with " + names_beside(out).string() : ""))};
}

}  // namespace vicinal::cli
