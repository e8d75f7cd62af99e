#include "vicinal/runs/predict.hpp"

#include "vicinal/runs/wording.hpp"

namespace vicinal::runs {

Checkpoint read_model(const Path& path) {
  return read_checkpoint(is_folder(path) ? path / model_file : path);
}

Predicted predict(const PredictRequest& request, const Session& session,
                  const Checkpoint& checkpoint, const DatasetSource& source) {
  const Preparation& trained = checkpoint.preparation;

  DatasetOptions reading = reading_as_trained(session.reading(Needs::features), trained);
  reading.labels = LabelUse::optional;
  reading.task = checkpoint.readout.task;
  reading.has_class_names = !checkpoint.class_names.empty();
  reading.reads_edge_features = checkpoint.architecture.edge_features > 0;
  Dataset data = source(reading);
  conform(data, trained, checkpoint.architecture, reading.files);
  session.warn_of_unread_weights(data.graph, checkpoint.architecture);

  Prediction prediction{};
  Report devices;
  session.on_shards(data, [&](DatasetShard& shard) {
    scale_features(shard, trained.scale);
    if (trained.normalize_features || request.normalize_features) normalize_features(shard);
    for (const auto& [name, tensor] : checkpoint.weights) {
      shard.graph.communicator().require_same("the model", tensor);
    }
    const Model model(shard.graph.context(), checkpoint.architecture, checkpoint.weights);
    const Prediction mine =
        vicinal::predict(model, shard,
                         {.embeddings = request.embeddings,
                          .precision = session.options().precision,
                          .tuning = session.tuning(shard.graph, checkpoint.architecture)});
    if (shard.graph.communicator().rank() != 0) return;
    prediction = mine;
    devices = report_devices(shard.graph.communicator());
  });
  return {data, prediction, devices};
}

}  // namespace vicinal::runs
