#include "vicinal/graph/stored.hpp"

#include <string>
#include <vector>

#include <fmt/format.h>

#include "vicinal/core/error.hpp"
#include "vicinal/graph/formats/edge_array.hpp"
#include "vicinal/graph/formats/write_nodes.hpp"
#include "vicinal/graph/parts.hpp"
#include "vicinal/io/choices.hpp"
#include "vicinal/io/json.hpp"
#include "vicinal/io/limits.hpp"
#include "vicinal/io/output_folder.hpp"

namespace vicinal {
namespace {

constexpr int format_version = 2;
constexpr std::array<std::string_view, 3> form_names{"edge_list", "rows", "text"};

Path array_path(const Path& folder, std::string_view matrix, std::string_view array) {
  return folder / fmt::format("{}_{}.npy", matrix, array);
}

/// Runs a check that does not know which file it is looking at.
void blaming(const Path& path, const auto& check) {
  try {
    check();
  } catch (const InputError& error) {
    fail_in(path, fmt::format("{}; convert the data set again", error.what()));
  }
}

struct StoredMatrix {
  std::string_view name;
  Index rows;
  Index columns;
  bool has_values;
};

Csr read_matrix(const Path& folder, const StoredMatrix& stored, Checks checks) {
  const auto array = [&](std::string_view name, DType dtype) {
    return NpyFile(array_path(folder, stored.name, name)).read(dtype);
  };
  Csr matrix{.rows = stored.rows,
             .columns = stored.columns,
             .offsets = array("offsets", DType::int64),
             .indices = array("indices", DType::int32),
             .values = stored.has_values ? array("values", DType::float32) : Tensor()};
  blaming(array_path(folder, stored.name, "*"), [&] { validate(matrix, checks); });
  return matrix;
}

/// Only its own entries are read, and checked.
Csr read_part(const Path& folder, const StoredMatrix& stored, const Holders& holders) {
  const Csr matrix = held_range(holders, read_matrix(folder, stored, Checks::sizes));
  // The whole matrix's error numbers the entry as the file does.
  if (attempt([&] { validate(matrix); })) read_matrix(folder, stored, Checks::entries);
  return matrix;
}

void write_array(const Path& path, const Tensor& tensor) {
  if (tensor) write_npy(path, tensor);
}

void write_matrix(const OutputFolder& folder, std::string_view name, const Csr& matrix) {
  write_array(folder / array_path({}, name, "values"), matrix.values);
  write_array(folder / array_path({}, name, "offsets"), matrix.offsets);
  write_array(folder / array_path({}, name, "indices"), matrix.indices);
}

}  // namespace

Manifest manifest_of(const Dataset& dataset, StoredAs form) {
  const Graph& graph = dataset.graph;
  const std::optional<Features>& features = dataset.features;
  Manifest manifest{.form = form,
                    .nodes = graph.nodes(),
                    .classes = dataset.classes,
                    .task = dataset.labels ? std::optional(dataset.task) : std::nullopt,
                    .symmetric = graph.symmetric(),
                    .weighted = graph.weighted(),
                    .sparse_features = form == StoredAs::rows && features && features->is_sparse()
                                           ? features->columns()
                                           : 0,
                    .undirected = dataset.direction == Direction::undirected,
                    .named = form != StoredAs::text && dataset.nodes.names != nullptr,
                    .first_id = dataset.nodes.first,
                    .class_names = dataset.class_names,
                    .schema = dataset.schema};
  manifest.schema.weighted = graph.weighted();
  manifest.schema.symmetric = graph.symmetric();
  manifest.schema.options.clear();
  return manifest;
}

void write_manifest(const Path& path, const Manifest& manifest) {
  OutputFile file(path);
  const nlohmann::ordered_json json{
      {"format", "vicinal-dataset"},
      {"format_version", format_version},
      {"form", name_of_choice(manifest.form, form_names)},
      {"nodes", manifest.nodes},
      {"classes", manifest.classes},
      {"task", manifest.task ? nlohmann::ordered_json(name_of(*manifest.task)) : nullptr},
      {"symmetric", manifest.symmetric},
      {"weighted", manifest.weighted},
      {"sparse_features", manifest.sparse_features},
      {"undirected", manifest.undirected},
      {"named", manifest.named},
      {"first_id", manifest.first_id},
      {"class_names", manifest.class_names},
      {"schema", nlohmann::ordered_json::parse(to_json(manifest.schema))}};
  file.write(json.dump(2) + "\n");
  file.commit();
}

std::optional<Manifest> read_manifest(const Path& folder) {
  if (!is_there(folder / manifest_name)) return std::nullopt;
  const MappedFile file(folder / manifest_name);
  try {
    const auto json = nlohmann::json::parse(file.text());
    const auto version = count_in(json.at("format_version"));
    if (version > format_version) {
      file.fail(fmt::format("its format version is {}, but this Vicinal reads up to {}; upgrade",
                            version, format_version));
    }
    const nlohmann::json task = json.value("task", nlohmann::json());
    Manifest manifest{
        .nodes = count_in(json.at("nodes")),
        .classes = count_in(json.at("classes")),
        .symmetric = json.value("symmetric", false),
        .weighted = json.value("weighted", false),
        .sparse_features = count_in(json.value("sparse_features", nlohmann::json(0U))),
        .undirected = json.value("undirected", false),
        .named = json.value("named", false),
        .first_id = count_in(json.value("first_id", nlohmann::json(0U))),
        .class_names = json.value("class_names", std::vector<std::string>())};
    blaming(folder / manifest_name, [&] {
      manifest.form = parse_choice<StoredAs>("form", json.value("form", "edge_list"), form_names);
      if (!task.is_null()) manifest.task = parse_task(task.get<std::string>());
      if (version > 1) manifest.schema = parse_schema(json.at("schema").dump());
    });
    const auto within = [](Index count, Index most) { return count >= 0 && count <= most; };
    if (version > 0 && within(manifest.nodes, most_nodes) &&
        within(manifest.classes, max_classes) && within(manifest.sparse_features, most_nodes) &&
        within(manifest.first_id, 1) &&
        (manifest.class_names.empty() || std::ssize(manifest.class_names) == manifest.classes)) {
      return manifest;
    }
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): fails below
  }
  file.fail("it is damaged; restore or remove it");
}

Graph read_stored_graph(const Path& folder, const Manifest& manifest, Checks checks,
                        const Holders& holders) {
  const auto matrix = [&](std::string_view name) {
    const StoredMatrix stored{name, manifest.nodes, manifest.nodes, manifest.weighted};
    return holders.are_several() ? read_part(folder, stored, holders)
                                 : read_matrix(folder, stored, checks);
  };
  const Csr incoming = matrix("in");
  return Graph::of_both_directions(incoming, manifest.symmetric ? incoming : matrix("out"),
                                   holders);
}

Features read_stored_features(const Path& folder, const Manifest& manifest, Checks checks,
                              const Holders& holders) {
  const StoredMatrix stored{"feature", manifest.nodes, manifest.sparse_features, true};
  return {holders.are_several() ? read_part(folder, stored, holders)
                                : read_matrix(folder, stored, checks),
          holders};
}

bool is_stored_file(const Path& name) {
  for (const char* matrix : {"in", "out", "feature"}) {
    for (const char* array : {"offsets", "indices", "values"}) {
      if (name == array_path({}, matrix, array)) return true;
    }
  }
  // Version 1 has line.npy, an ordering of the nodes.
  for (const char* array : {"edges", "features", "edge_features", "labels", "split", "line"}) {
    if (name == Path(array).concat(".npy")) return true;
  }
  return name == manifest_name || name == "names.csv";
}

void write_dataset(const Path& folder, const Dataset& dataset, StoredAs form) {
  const Graph& graph = dataset.graph;
  const bool as_rows = form == StoredAs::rows;
  if (!as_rows && graph.weighted()) throw InputError("an edge list is stored without weights");
  const std::optional<Features>& features = dataset.features;
  const Manifest manifest = manifest_of(dataset, form);

  OutputFolder staged(folder);
  write_manifest(staged / manifest_name, manifest);
  if (dataset.nodes.names) write_names(staged / "names.csv", dataset.nodes);
  if (features && manifest.sparse_features > 0) {
    Csr matrix = features->sparse();
    matrix.values = entry_values(matrix);
    write_matrix(staged, "feature", matrix);
  } else if (features) {
    write_array(staged / "features.npy", features->dense());
  }
  if (const auto& rows = dataset.edge_features) {
    write_array(staged / "edge_features.npy", rows->dense());
  }
  write_array(staged / "labels.npy", dataset.labels);
  write_array(staged / "split.npy", dataset.split);
  if (as_rows) {
    if (!graph.symmetric()) write_matrix(staged, "out", graph.outgoing());
    write_matrix(staged, "in", graph.incoming());
  } else {
    OutputFile edges(staged / "edges.npy");
    write_edge_array(edges, graph, dataset.nodes.first);
    edges.commit();
  }
  staged.commit(as_rows ? "in_indices.npy" : "edges.npy");
}

}  // namespace vicinal
