#include "vicinal/graph/stored.hpp"

#include <limits>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "vicinal/core/error.hpp"
#include "vicinal/halo/partition.hpp"
#include "vicinal/io/npy.hpp"

namespace vicinal {
namespace {

namespace fs = std::filesystem;

constexpr const char* manifest_name = "vicinal.json";
constexpr int format_version = 1;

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

/// Removes what it wrote unless `keep` is reached.
class FolderWriter {
 public:
  explicit FolderWriter(Path folder) : folder_(std::move(folder)) {}
  FolderWriter(const FolderWriter&) = delete;
  FolderWriter& operator=(const FolderWriter&) = delete;

  ~FolderWriter() {
    std::error_code ignored;
    for (const Path& path : written_) fs::remove(path, ignored);
  }

  Path add(const Path& name) { return written_.emplace_back(folder_ / name); }
  void keep() { written_.clear(); }

  void write(const Path& name, const Tensor& tensor) {
    if (tensor) write_npy(add(name), tensor);
  }

  void write(std::string_view name, const Csr& matrix) {
    write(array_path({}, name, "values"), matrix.values);
    write(array_path({}, name, "offsets"), matrix.offsets);
    write(array_path({}, name, "indices"), matrix.indices);
  }

 private:
  Path folder_;
  std::vector<Path> written_;
};

void write_edge_list(const Path& path, const Graph& graph) {
  OutputFile file(path);
  write_npy_header(file, DType::int32, {2, graph.edges()});
  file.write(graph.incoming().indices);
  file.write(entry_rows(graph.incoming()));
  file.commit();
}

void write_manifest(const Path& path, const Manifest& manifest) {
  OutputFile file(path);
  const nlohmann::ordered_json json{
      {"format", "vicinal-dataset"},
      {"format_version", format_version},
      {"form", manifest.form == StoredAs::rows ? "rows" : "edge_list"},
      {"nodes", manifest.nodes},
      {"classes", manifest.classes},
      {"task", manifest.task ? nlohmann::ordered_json(name_of(*manifest.task)) : nullptr},
      {"symmetric", manifest.symmetric},
      {"weighted", manifest.weighted},
      {"sparse_features", manifest.sparse_features},
      {"undirected", manifest.undirected}};
  file.write(json.dump(2) + "\n");
  file.commit();
}

}  // namespace

std::optional<Manifest> read_manifest(const Path& folder) {
  std::error_code ignored;
  if (!fs::exists(folder / manifest_name, ignored)) return std::nullopt;
  const MappedFile file(folder / manifest_name);
  try {
    const auto json = nlohmann::json::parse(file.text());
    const auto version = json.at("format_version").get<Index>();
    if (version > format_version) {
      file.fail(fmt::format("its format version is {}, but this Vicinal reads up to {}; upgrade",
                            version, format_version));
    }
    const nlohmann::json task = json.value("task", nlohmann::json());
    Manifest manifest{
        .form = json.value("form", "") == "rows" ? StoredAs::rows : StoredAs::edge_list,
        .nodes = json.at("nodes").get<Index>(),
        .classes = json.at("classes").get<Index>(),
        .symmetric = json.value("symmetric", false),
        .weighted = json.value("weighted", false),
        .sparse_features = json.value("sparse_features", Index{0}),
        .undirected = json.value("undirected", false)};
    if (!task.is_null()) {
      blaming(folder / manifest_name, [&] { manifest.task = parse_task(task.get<std::string>()); });
    }
    const auto within = [](Index count, Index most) { return count >= 0 && count <= most; };
    constexpr Index most_ids = std::numeric_limits<NodeId>::max();
    if (within(manifest.nodes, most_ids) && within(manifest.classes, max_classes) &&
        within(manifest.sparse_features, most_ids)) {
      return manifest;
    }
  } catch (const nlohmann::json::exception&) {  // NOLINT(bugprone-empty-catch): fails below
  }
  file.fail("it is damaged; restore or remove it");
}

Graph read_stored_graph(const Path& folder, const Manifest& manifest, Checks checks) {
  const auto matrix = [&](std::string_view name) {
    return read_matrix(folder, {name, manifest.nodes, manifest.nodes, manifest.weighted}, checks);
  };
  const Csr incoming = matrix("in");
  return Graph::of_both_directions(incoming, manifest.symmetric ? incoming : matrix("out"));
}

Features read_stored_features(const Path& folder, const Manifest& manifest, Checks checks) {
  return Features(
      read_matrix(folder, {"feature", manifest.nodes, manifest.sparse_features, true}, checks),
      Checks::sizes);
}

Tensor read_stored_line(const Path& folder, const Manifest& manifest) {
  const Path path = folder / "line.npy";
  Tensor line = NpyFile(path).read(DType::int32);
  blaming(path, [&] { const Partition whole(line, {0, manifest.nodes}); });
  return line;
}

void require_empty_folder(const Path& folder) {
  std::error_code ignored;
  if (fs::exists(folder, ignored) &&
      !(fs::is_directory(folder, ignored) && fs::is_empty(folder, ignored))) {
    fail_in(folder, "it already exists and is not an empty folder; remove it or choose another");
  }
}

void write_dataset(const Path& folder, const Dataset& dataset, StoredAs form) {
  const Graph& graph = dataset.graph;
  const bool as_rows = form == StoredAs::rows;
  if (as_rows ? !dataset.line : graph.weighted()) {
    throw InputError("an edge list is stored without weights, and rows with a line of the nodes");
  }
  require_empty_folder(folder);
  const std::optional<Features>& features = dataset.features;
  const Index sparse_width = as_rows && features && features->is_sparse() ? features->columns() : 0;

  FolderWriter writer(folder);
  write_manifest(writer.add(manifest_name),
                 {form, graph.nodes(), dataset.classes,
                  dataset.labels ? std::optional(dataset.task) : std::nullopt, graph.symmetric(),
                  graph.weighted(), sparse_width, dataset.direction == Direction::undirected});
  if (features && sparse_width > 0) {
    Csr matrix = features->sparse();
    matrix.values = entry_values(matrix);
    writer.write("feature", matrix);
  } else if (features) {
    writer.write(Path("features.npy"), features->dense());
  }
  writer.write(Path("labels.npy"), dataset.labels);
  writer.write(Path("split.npy"), dataset.split);
  // The edges go last, so that what a killed process leaves is refused, not taken for the whole.
  if (as_rows) {
    writer.write(Path("line.npy"), dataset.line);
    if (!graph.symmetric()) writer.write("out", graph.outgoing());
    writer.write("in", graph.incoming());
  } else {
    write_edge_list(writer.add("edges.npy"), graph);
  }
  writer.keep();
}

}  // namespace vicinal
