// A run's epochs, for spreadsheets and for the eye. Both write and commit the file.
#pragma once

#include "vicinal/gnn/trainer.hpp"
#include "vicinal/io/output_file.hpp"

namespace vicinal {

/// Such as "roc_auc": as in JSON keys and the columns of tables.
std::string key_of(Metric metric);
/// Such as "ROC AUC".
std::string_view title_of(Metric metric);

void write_history_csv(OutputFile& file, const std::vector<Epoch>& history, Metric metric);
/// The loss and the metric, side by side, with the best epoch marked.
void write_history_svg(OutputFile& file, const TrainResult& result);

}  // namespace vicinal
