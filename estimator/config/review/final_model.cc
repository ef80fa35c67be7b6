#include "scull/estimator/config/review/final_model.h"

#include <algorithm>
#include <cmath>

#include "scull/estimator/loop/model_layout.h"
#include "scull/estimator/memory/process_memory.h"

namespace scull {
namespace {

constexpr double kStores = 3, kMostStoreBytes = 64 * kMegabyte, kLeastStoreBytes = 2 * kMegabyte;
// The weights are read, kept and packed, which itself takes a copy.
constexpr double kCopiesOfWeights = 4;
// A generous estimate of what compiling takes.
constexpr double kCompilingBytesPerOp = 64 << 10;

// Work is counted in floating-point operations and never timed, so that the report repeats. These
// are what other things cost in that unit, and what two cores do in a second.
constexpr double kWorkPerByte = 4, kWorkPerKernelCall = 50e3, kWorkPerScore = 5e3;
constexpr double kWorkPerSecond = 60e9;

// The bytes that the limit leaves for the stores, if `needed` more are taken first.
absl::StatusOr<double> RoomAfter(double needed, const RunConfig& config) {
  if (config.memory_limit_mb == 0) return HUGE_VAL;
  ReleaseFreedMemory();
  SCULL_ASSIGN_OR_RETURN(const ProcessMemory process, MeasureProcess());
  const double room =
      static_cast<double>(config.memory_limit_mb) * kMegabyte - process.resident - needed;
  if (room >= kStores * kLeastStoreBytes) return room;
  return absl::ResourceExhaustedError(
      "run.memory_limit_mb leaves too little room; to add them, run again with a higher limit");
}

absl::StatusOr<TensorMap> RowsOf(const TensorMap& batch, int64_t begin, int64_t end) {
  TensorMap rows;
  for (const auto& [name, tensor] : batch) {
    SCULL_ASSIGN_OR_RETURN(rows[name], tensor.Rows(begin, end));
  }
  return rows;
}

}  // namespace

absl::StatusOr<FinalModel> FinalModel::Load(const RunConfig& config, double reader_bytes) {
  const std::string folder = JoinPath(config.model_dir, kFinalExportFolder);
  SCULL_ASSIGN_OR_RETURN(const FileInfo weights,
                         config.files->Stat(JoinPath(folder, "weights.safetensors")));
  const auto weight_bytes = static_cast<double>(weights.size);
  SCULL_RETURN_IF_ERROR(RoomAfter(kCopiesOfWeights * weight_bytes + reader_bytes, config).status());
  PredictorOptions options{TrainerOptionsOf(config).executor, config.ops};
  options.executor.ranks = nullptr;  // The other ranks only wait.
  // Most batches have one shape, and each plan that is kept takes memory.
  options.executor.plan_cache_size = 4;
  options.exact_shapes = true;
  SCULL_ASSIGN_OR_RETURN(Predictor predictor, Predictor::Load(folder, options, *config.files));
  const auto ops = static_cast<double>(predictor.model().program.ops().size());
  SCULL_ASSIGN_OR_RETURN(const double room, RoomAfter((kCopiesOfWeights - 1) * weight_bytes +
                                                          reader_bytes + kCompilingBytesPerOp * ops,
                                                      config));
  return FinalModel(config, std::move(predictor), std::min(room / kStores, kMostStoreBytes));
}

absl::Status FinalModel::Plan(const Batch& batch) {
  piece_rows_ = batch.size();
  while (true) {
    SCULL_ASSIGN_OR_RETURN(const TensorMap piece, RowsOf(batch.tensors, 0, piece_rows_));
    SCULL_ASSIGN_OR_RETURN(const PlanSummary plan, predictor_.Compile(piece));
    double work = 0;
    for (const StepSummary& step : plan.steps)
      work += step.flops + kWorkPerByte * step.bytes + kWorkPerKernelCall;
    row_work_ = work / static_cast<double>(piece_rows_);
    auto bytes = static_cast<double>(plan.arena_bytes + plan.fetch_bytes);
    if (bytes <= store_bytes_) return {};
    // A piece cannot be smaller than a row, which then needs room of its own.
    if (piece_rows_ == 1) return RoomAfter(bytes + 2 * store_bytes_, *config_).status();
    for (; bytes > store_bytes_ && piece_rows_ > 1; bytes /= 2) piece_rows_ /= 2;
  }
}

absl::Status FinalModel::Predict(
    const TensorMap& batch,
    const std::function<absl::Status(const TensorMap& piece, const TensorMap& outputs)>& visit)
    const {
  const int64_t rows = batch.begin()->second.dims()[0];
  for (int64_t begin = 0; begin < rows; begin += piece_rows_) {
    SCULL_ASSIGN_OR_RETURN(const TensorMap piece,
                           RowsOf(batch, begin, std::min(rows, begin + piece_rows_)));
    SCULL_ASSIGN_OR_RETURN(const TensorMap outputs, predictor_.Predict(piece));
    SCULL_RETURN_IF_ERROR(visit(piece, outputs));
  }
  return {};
}

double FinalModel::AffordableRows(double trained_rows, size_t targets) const {
  constexpr double kPredictionsPerTrainedRow = 3;  // Its backward pass costs two more.
  const double training = trained_rows * kPredictionsPerTrainedRow * row_work_;
  // A tenth of the training, from half a second to two; or a hundredth, if that is more.
  const double work =
      std::max(std::clamp(training / 10, kWorkPerSecond / 2, 2 * kWorkPerSecond), training / 100);
  return work / (row_work_ + kWorkPerScore * static_cast<double>(targets));
}

}  // namespace scull
