#include "vicinal/fdtd/scene/results.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "vicinal/io/choices.hpp"
#include "vicinal/io/csv.hpp"
#include "vicinal/io/json.hpp"
#include "vicinal/io/npy.hpp"
#include "vicinal/io/output_folder.hpp"

namespace vicinal::fdtd {
namespace {

using Summary = nlohmann::ordered_json;

constexpr const char* summary_file = "summary.json";

/// A flux, or the fields at one point.
bool is_table(const Reading& reading) {
  const auto is_single = [](const auto& corners) { return corners.size() == 1; };
  return !reading.values || (reading.detector.kind != Detector::Kind::epsilon &&
                             std::ranges::all_of(reading.corners, is_single));
}

std::string table_heading(const Reading& reading) {
  const bool is_spectrum = !reading.detector.wavelengths.empty();
  std::string heading = is_spectrum ? "wavelength,frequency" : "time";
  if (!reading.values) {
    return heading + (reading.reference.empty() ? ",flux\n" : ",flux,reference,ratio\n");
  }
  for (const int component : reading.detector.components) {
    const std::string_view name = component_names.at(component);
    heading += is_spectrum ? fmt::format(",{0}_real,{0}_imag", name) : fmt::format(",{}", name);
  }
  return heading + "\n";
}

void write_table(const Path& path, const Reading& reading) {
  const std::vector<double>& wavelengths = reading.detector.wavelengths;
  const Index rows = std::ssize(wavelengths.empty() ? reading.times : wavelengths);
  const Index columns = reading.values && rows > 0 ? reading.values.size() / rows : 0;
  OutputFile file(path);
  file.write(table_heading(reading));
  write_lines(file, rows, columns + 1, [&](Index row, std::string& text) {
    text += wavelengths.empty()
                ? fmt::format("{:.9g}", reading.times[row])
                : fmt::format("{:.9g},{:.9g}", wavelengths[row], 1 / wavelengths[row]);
    for (Index i = 0; i < columns; ++i) {
      text += fmt::format(",{}", reading.values.data<float>()[row * columns + i]);
    }
    if (!reading.values) text += fmt::format(",{:.7g}", reading.flux[row]);
    if (!reading.reference.empty()) {
      text += fmt::format(",{:.7g},{:.7g}", reading.reference[row],
                          reading.flux[row] / reading.reference[row]);
    }
    text += '\n';
  });
  file.commit();
}

Summary summary_of(const Reading& reading) {
  const Detector& detector = reading.detector;
  Summary summary{{"kind", name_of_choice(detector.kind, detector_names)}};
  if (!detector.wavelengths.empty()) summary["wavelengths"] = detector.wavelengths;
  if (detector.kind == Detector::Kind::snapshot) summary["times"] = reading.times;
  if (!reading.reference.empty()) summary["reference"] = reading.reference;
  if (!reading.values) {
    summary["flux"] = reading.flux;
    return summary;
  }
  summary["shape"] = reading.values.shape();
  for (const int component : detector.components) {
    summary["components"].push_back(component_names.at(component));
  }
  for (int a = 0; a < 3; ++a) summary[std::string(1, "xyz"[a])] = reading.corners[a];
  return summary;
}

std::vector<std::string> files_of(const Outcome& outcome) {
  std::vector<std::string> files{summary_file};
  for (const Reading& reading : outcome.readings) {
    if (reading.values) files.push_back(reading.detector.name + ".npy");
    if (is_table(reading)) files.push_back(reading.detector.name + ".csv");
  }
  for (const Picture& picture : outcome.pictures) files.push_back(picture.name + ".png");
  for (const auto& [name, text] : outcome.texts) files.push_back(name);
  return files;
}

bool is_listed(const Summary& summary, const Path& file) {
  if (!summary.is_object() || !summary.contains("time_step") || !summary.contains("files")) {
    return false;
  }
  const Summary& files = summary["files"];
  return !is_folder(file) &&
         std::find(files.begin(), files.end(), file.filename().string()) != files.end();
}

}  // namespace

std::string summarize(const Outcome& outcome) {
  const Solution& solution = outcome.solution;
  const Status& status = solution.status;
  Summary summary{{"format_version", 1},
                  {"cells", outcome.cells},
                  {"time_step", outcome.time_step},
                  {"steps", status.steps},
                  {"time", outcome.time_step * static_cast<double>(status.steps)},
                  {"decayed", solution.has_decayed},
                  {"level", status.level},
                  {"precision", precision_name(solution.storage)},
                  {"seconds", status.seconds},
                  {"gcells_per_second", status.gcells_per_second()},
                  {"warnings", outcome.warnings},
                  {"files", files_of(outcome)},
                  {"monitors", Summary::object()}};
  for (const Reading& reading : outcome.readings) {
    summary["monitors"][reading.detector.name] = summary_of(reading);
  }
  summary.merge_patch(Summary::parse(outcome.notes));
  return summary.dump(2) + "\n";
}

void check_results_folder(const Path& folder, bool overwrites, const std::vector<Path>& inputs) {
  const OutputFolder trial(folder);
  if (!is_folder(folder)) return;
  const Path listing = folder / summary_file;
  const Summary summary =
      is_there(listing) ? Summary::parse(MappedFile(listing).text(), nullptr, false) : Summary();
  const std::vector<Path> files = files_in(folder);
  for (const Path& file : files) {
    const auto is_this = [&](const Path& input) { return is_same_file(input, file); };
    if (is_listed(summary, file) && std::ranges::none_of(inputs, is_this)) continue;
    fail_in(folder, fmt::format("it holds {}, which would be lost; choose a new or empty folder",
                                file.filename().string()));
  }
  if (!overwrites && !files.empty()) require_free(folder);
}

void write_results(const Path& folder, const Outcome& outcome) {
  OutputFolder out(folder);
  for (const Reading& reading : outcome.readings) {
    if (reading.values) write_npy(out / (reading.detector.name + ".npy"), reading.values);
    if (is_table(reading)) write_table(out / (reading.detector.name + ".csv"), reading);
  }
  for (const auto& [name, image] : outcome.pictures) write_png(out / (name + ".png"), image);
  std::map<std::string, std::string> texts = outcome.texts;
  texts[summary_file] = summarize(outcome);
  for (const auto& [name, text] : texts) {
    OutputFile file(out / name);
    file.write(text);
    file.commit();
  }
  out.commit(summary_file);
}

}  // namespace vicinal::fdtd
