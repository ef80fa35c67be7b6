#include "scull/estimator/serving/models/batcher.h"

namespace scull::serving {

int64_t RowsIn(const TensorMap& inputs) {
  for (const auto& [name, tensor] : inputs) {
    if (tensor.rank() > 0) return tensor.dims()[0];
  }
  return 1;
}

void Batcher::Add(Prediction prediction) {
  const std::lock_guard lock(mutex_);
  waiting_.push_back(std::move(prediction));
  if (!is_due_) post_([this] { RunBatch(); });
  is_due_ = true;
}

std::vector<Prediction> Batcher::TakeBatch() {
  const std::lock_guard lock(mutex_);
  is_due_ = false;
  std::vector<Prediction> batch;
  int64_t rows = 0;
  const auto joins_batch = [&](const Prediction& next) {
    return next.predictor == batch[0].predictor && next.signature == batch[0].signature &&
           rows + RowsIn(next.inputs) <= most_rows_ &&
           next.predictor->HasIndependentRows(next.signature);
  };
  while (!waiting_.empty() && (batch.empty() || joins_batch(waiting_.front()))) {
    rows += RowsIn(waiting_.front().inputs);
    batch.push_back(std::move(waiting_.front()));
    waiting_.pop_front();
  }
  if (!waiting_.empty()) post_([this] { RunBatch(); });
  is_due_ = !waiting_.empty();
  return batch;
}

void Batcher::RunBatch() {
  std::vector<Prediction> wanted;
  std::vector<TensorMap> inputs;
  for (Prediction& prediction : TakeBatch()) {
    if (prediction.is_abandoned()) {
      prediction.finish(absl::CancelledError("the client has left"));
      continue;
    }
    counters_.rows += RowsIn(prediction.inputs);
    inputs.push_back(std::move(prediction.inputs));
    wanted.push_back(std::move(prediction));
  }
  if (wanted.empty()) return;
  ++counters_.batches;
  auto outputs = wanted[0].predictor->PredictTogether(inputs, wanted[0].signature);
  for (size_t i = 0; i < wanted.size(); ++i) wanted[i].finish(std::move(outputs[i]));
}

}  // namespace scull::serving
