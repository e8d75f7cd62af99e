#include "vicinal/io/foreign_formats.hpp"

#include <algorithm>
#include <vector>

#include <fmt/format.h>

#include "vicinal/io/text.hpp"
#include "vicinal/io/text_stream.hpp"
#include "vicinal/io/zip.hpp"

namespace vicinal {
namespace {

using Marks = std::vector<std::string_view>;

struct ForeignFormat {
  const char* name;
  const char* way_out;
  Marks marks;
  Marks extensions = {};
};

constexpr const char* as_csv = "save it as CSV";
constexpr const char* as_arrays = "save its arrays with numpy.savez";
constexpr const char* as_graph = "export it as GraphML or as a list of edges";

/// By their first bytes.
std::vector<ForeignFormat> binary_formats() {
  return {{"the first version of Feather", "save it as Parquet", {"FEA1"}},
          {"HDF5", as_arrays, {"\x89HDF"}},
          {"MATLAB's format", as_arrays, {"MATLAB 5.0", "MATLAB 7.3"}},
          {"SQLite", as_csv, {"SQLite format 3"}},
          {"an Excel workbook", as_csv, {"\xd0\xcf\x11\xe0"}},
          {"R's format", as_csv, {"RDX2\n", "RDX3\n"}, {".rds"}},
          {"graph-tool's format", as_graph, {"\xe2\x9b\xbe gt"}},
          {"DGL's format", as_arrays, {"\x3f\xa1\xb4\x96\xf0\x4f\x2e\xdd"}}};
}

/// By the end of a member's name.
std::vector<ForeignFormat> archive_formats() {
  return {{"an Excel workbook", as_csv, {"xl/workbook.xml"}},
          {"an OpenDocument spreadsheet", as_csv, {"content.xml"}},
          {"PyTorch's pickle", as_arrays, {"/data.pkl"}},
          {"a zip archive of tables", "unpack it", {".csv", ".tsv", ".csv.gz", ".mtx", ".txt"}}};
}

/// By their first characters, in lower case and with single spaces.
std::vector<ForeignFormat> text_formats() {
  return {
      {"JSON", as_csv, {"{\"", "{ \"", "[{", "[ {", "[[", "[ ["}, {".json", ".jsonl", ".cyjs"}},
      {"GEXF", as_graph, {"<gexf"}, {".gexf"}},
      {"XGMML", as_graph, {"<graph "}, {".xgmml"}},
      {"Graphviz's DOT",
       as_graph,
       {"digraph ", "digraph{", "strict graph", "strict digraph", "graph {", "graph{", "graph g {"},
       {".dot", ".gv"}},
      {"graph6", as_graph, {">>graph6<<", ">>sparse6<<"}, {".g6", ".s6", ".d6"}},
      {"UCINET's DL", as_graph, {"dl n=", "dl n =", "dl format"}, {".dl"}},
      {"GDF", as_graph, {"nodedef>"}, {".gdf"}},
      {"LEDA's format", as_graph, {"leda.graph"}, {".gw", ".lgr"}},
      {"Tulip's format", as_graph, {"(tlp "}, {".tlp"}},
      {"RDF", as_graph, {"@prefix ", "<rdf:rdf"}, {".nt", ".ttl", ".rdf", ".n3"}},
      {"ARFF", as_csv, {"@relation "}, {".arff"}},
      {"an adjacency list", as_graph, {}, {".adjlist", ".lgl"}},
      {"the Trivial Graph Format", as_graph, {}, {".tgf"}},
      {"Cytoscape's SIF", as_graph, {}, {".sif"}},
      {"the Harwell-Boeing format", "save it as Matrix Market", {}, {".hb", ".rb", ".rua", ".rsa"}},
      {"in a Markdown code fence", "remove the lines of backticks", {"```"}}};
}

void refuse_any(const Path& path, const std::vector<ForeignFormat>& formats, const auto& has_mark) {
  for (const ForeignFormat& format : formats) {
    if (std::ranges::any_of(format.marks, has_mark) ||
        std::ranges::count(format.extensions, extension_of(path)) > 0) {
      fail_in(path, fmt::format("this is {}, which Vicinal does not read; {}", format.name,
                                format.way_out));
    }
  }
}

std::string first_words(std::string_view text) {
  if (text.starts_with("<?xml")) text.remove_prefix(std::min(text.find('<', 1), text.size()));
  std::string words;
  for (const char c : lower_case(text.substr(0, 256))) {
    const bool is_gap = c == ' ' || c == '\t' || c == '\r' || c == '\n';
    if (!is_gap || !(words.empty() || words.ends_with(' '))) words += is_gap ? ' ' : c;
  }
  return words;
}

}  // namespace

void refuse_foreign_format(const Path& path) {
  const std::string head = head_of(path);
  if (head.starts_with(zip_magic)) {
    const ZipFile archive(path);
    return refuse_any(path, archive_formats(), [&](std::string_view end) {
      return std::ranges::any_of(archive.members(), [&](const ZipFile::Member& member) {
        return member.name.ends_with(end);
      });
    });
  }
  refuse_any(path, binary_formats(), [&](std::string_view mark) { return head.starts_with(mark); });
  const std::string words = first_words(TextStream(path).peek(0).text);
  refuse_any(path, text_formats(), [&](std::string_view mark) { return words.starts_with(mark); });
}

}  // namespace vicinal
