#include "scull/estimator/config/review/job_reviewer.h"

#include <algorithm>
#include <cmath>

#include "scull/estimator/config/review/final_model.h"
#include "scull/estimator/config/review/importance.h"
#include "scull/estimator/config/review/label_tally.h"

namespace scull {
namespace {

constexpr double kMostReviewedRows = 200'000;
constexpr int64_t kMostSampleRows = 5'000;
constexpr size_t kMostLabelsWithFindings = 4;
// A batch has this many rows, or fewer if they would pass this many bytes.
constexpr int64_t kReviewBatchRows = 128, kBatchBytes = 2 << 20;

// What the review needs of a job.
struct ReviewedJob {
  bool is_forecast() const { return preprocessing && preprocessing->forecast; }

  std::vector<LossBinding> losses;
  std::optional<Preprocessing> preprocessing;
  std::vector<ColumnSummary> columns;
  std::map<std::string, Ints> class_counts;
  DatasetPtr train;
  DatasetPtr eval;  // May be null.
  std::string rows_name;
};

BatchOptions ReadingOf(const Dataset& data, const RunConfig& config) {
  constexpr int64_t kUsualLength = 512;
  int64_t row_bytes = 1;
  for (Field field : data.fields()) {
    std::ranges::replace(field.row_dims, kAnyLength, kUsualLength);
    row_bytes += ElementCount(field.row_dims) * static_cast<int64_t>(SizeOf(field.dtype));
  }
  return {.batch_size = std::clamp<int64_t>(kBatchBytes / row_bytes, 2, kReviewBatchRows),
          .shuffle = true,
          .seed = static_cast<uint64_t>(config.seed)};
}

// A generous estimate of what it takes to read the job's rows in a shuffled order. Tensors need
// only that order. A table's reader holds up to 8 MiB of text, and an index of its rows and cells.
double ReaderBytes(const ReviewedJob& job) {
  constexpr double kBufferBytes = 16 << 20, kBytesPerEntry = 12, kMostEntries = 10e6;
  constexpr double kEntriesPerRow = 3;
  const auto rows = static_cast<double>(
      std::max(job.train->row_count().value_or(0), job.eval->row_count().value_or(0)));
  if (!job.preprocessing) return kBufferBytes + kBytesPerEntry * rows;
  const double entries = rows * (kEntriesPerRow + static_cast<double>(job.columns.size()));
  return kBufferBytes + kBytesPerEntry * std::min(entries, kMostEntries);
}

// One review of one model. Its arguments must outlive it.
class Examination {
 public:
  Examination(const ReviewedJob& job, const RunConfig& config, FinalModel model)
      : job_(job), config_(config), model_(std::move(model)) {}

  // Reads the evaluation rows. It adds no label if the job has no target that can be reviewed.
  absl::Status AddLabels(Review& review) {
    const BatchOptions reading = ReadingOf(*job_.eval, config_);
    SCULL_RETURN_IF_ERROR(SettleTargets(reading));
    if (targets_.empty()) return {};
    SCULL_RETURN_IF_ERROR(LearnBaselines(*job_.train, reading, job_.class_counts, targets_));
    for (const Target& target : targets_)
      tallies_.emplace_back(target, tallies_.size() < kMostLabelsWithFindings);

    const auto with_findings =
        static_cast<double>(std::min(targets_.size(), kMostLabelsWithFindings));
    const double row_bytes = LabelTally::kBytesPerRow * static_cast<double>(targets_[0].steps());
    const auto most_rows = static_cast<int64_t>(
        std::min(kMostReviewedRows, model_.store_bytes() / (with_findings * row_bytes)));
    SCULL_ASSIGN_OR_RETURN(const auto batches, job_.eval->Open(reading));
    while (true) {
      SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
      review.is_sample = batch.has_value();
      if (!batch || review.rows >= most_rows) break;
      SCULL_RETURN_IF_ERROR(Tally(*batch));
      KeepInSample(*batch);
      review.rows += batch->size();
    }
    review.step = model_.predictor().model().info.step.value_or(0);
    for (const LabelTally& tally : tallies_) {
      if (tally.has_rows()) review.labels.push_back(tally.Finish());
    }
    return {};
  }

  // Comes after AddLabels. A lone input, such as a folder's images, has nothing to be ranked with.
  absl::Status AddImportance(double trained_rows, Review& review) const {
    SCULL_ASSIGN_OR_RETURN(const std::vector<InputColumn> columns, InputColumns());
    if (columns.size() < 2) return {};
    if (sample_.empty()) return InvalidArgument("it needs at least two rows");
    SCULL_ASSIGN_OR_RETURN(review.importance,
                           MeasureImportance(columns, sample_, Error(),
                                             model_.AffordableRows(trained_rows, targets_.size())));
    if (review.importance) return {};
    return absl::ResourceExhaustedError("it would take too long beside so short a training");
  }

 private:
  // Learns from the first batch what the model costs and what it predicts.
  absl::Status SettleTargets(const BatchOptions& reading) {
    SCULL_ASSIGN_OR_RETURN(const auto batches, job_.eval->Open(reading));
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> first, batches->Next());
    if (!first) return InvalidArgument("there are no rows");
    SCULL_RETURN_IF_ERROR(model_.Plan(*first));
    const std::vector<Column> none;
    const std::vector<Column>& labels = job_.preprocessing ? job_.preprocessing->labels : none;
    return model_.Predict(first->tensors, [&](const TensorMap& piece, const TensorMap& outputs) {
      if (!targets_.empty()) return absl::OkStatus();
      targets_ = job_.is_forecast() ? FindForecastTargets(*job_.preprocessing, outputs)
                                    : FindTargets(job_.losses, labels, piece, outputs);
      return absl::OkStatus();
    });
  }

  absl::Status Tally(const Batch& batch) {
    return model_.Predict(batch.tensors, [&](const TensorMap& piece, const TensorMap& outputs) {
      for (size_t i = 0; i < targets_.size(); ++i)
        SCULL_RETURN_IF_ERROR(tallies_[i].Add(TargetRows(targets_[i], piece, outputs)));
      return absl::OkStatus();
    });
  }

  void KeepInSample(const Batch& batch) {
    // Each tensor also has some bookkeeping, which counts where there are thousands of fields.
    constexpr double kBytesPerTensor = 512;
    for (const auto& [name, tensor] : batch.tensors)
      offered_bytes_ += static_cast<double>(tensor.byte_size()) + kBytesPerTensor;
    const bool has_room = offered_bytes_ <= model_.store_bytes() && sample_rows_ < kMostSampleRows;
    if (batch.size() < 2 || !(has_room || sample_.empty())) return;
    sample_.push_back(batch.tensors);
    sample_rows_ += batch.size();
  }

  // Tensor data has no columns, so each field that the model reads stands for one.
  absl::StatusOr<std::vector<InputColumn>> InputColumns() const {
    if (job_.preprocessing) return FindInputColumns(*job_.preprocessing, job_.eval->fields());
    SCULL_ASSIGN_OR_RETURN(const SignatureTypes types, model_.predictor().Types());
    std::vector<InputColumn> columns;
    for (const auto& [name, type] : types.inputs) columns.push_back({name, {FieldPart{name}}});
    return columns;
  }

  // Several labels may differ in their units, so each one's loss counts as a share of its
  // baseline's.
  ErrorMeasure Error() const {
    ErrorMeasure error{"loss, as a share of the baseline's and averaged over the labels,"};
    std::vector<double> weights;
    for (const LabelTally& tally : tallies_) {
      const double baseline = tally.has_rows() ? tally.BaselineLoss() : 0;
      weights.push_back(baseline > 0 ? 1 / baseline / static_cast<double>(tallies_.size()) : 0);
    }
    if (targets_.size() == 1) {
      weights = {1};
      error.is_root = targets_[0].is_number();
      error.name = error.is_root ? "RMSE" : "log loss";
    }
    error.row_losses = [this, weights](const TensorMap& batch) { return Losses(batch, weights); };
    return error;
  }

  absl::StatusOr<std::vector<double>> Losses(const TensorMap& batch,
                                             const std::vector<double>& weights) const {
    std::vector<double> losses;
    const auto add = [&](const TensorMap& piece, const TensorMap& outputs) {
      const size_t first = losses.size();
      for (size_t i = 0; i < targets_.size(); ++i) {
        const TargetRows rows(targets_[i], piece, outputs);
        const int64_t steps = targets_[i].steps();
        losses.resize(first + rows.size() / steps);
        for (int64_t row = 0; row < rows.size(); ++row)
          losses[first + row / steps] += weights[i] * rows.Loss(row) / static_cast<double>(steps);
      }
      return absl::OkStatus();
    };
    SCULL_RETURN_IF_ERROR(model_.Predict(batch, add));
    return losses;
  }

  const ReviewedJob& job_;
  const RunConfig& config_;
  FinalModel model_;
  std::vector<Target> targets_;
  std::vector<LabelTally> tallies_;  // One for each target.
  std::vector<TensorMap> sample_;    // The first batches.
  int64_t sample_rows_ = 0;
  double offered_bytes_ = 0;
};

class JobReviewer final : public Reviewer {
 public:
  explicit JobReviewer(ReviewedJob job) : job_(std::move(job)) {}

  Review Examine(const RunConfig& config, double trained_rows) const override {
    Review review{.columns = job_.columns, .rows_name = job_.rows_name};
    if (job_.eval == nullptr || job_.losses.empty()) return review;
    if (const absl::Status status = AddFindings(config, trained_rows, review); !status.ok()) {
      const char* missing = review.labels.empty() ? "the scores and charts of the final model are"
                                                  : "the importance of the columns is";
      review.omissions.push_back(Text(missing, " left out: ", status.message()));
    }
    return review;
  }

 private:
  absl::Status AddFindings(const RunConfig& config, double trained_rows, Review& review) const {
    SCULL_ASSIGN_OR_RETURN(FinalModel model, FinalModel::Load(config, ReaderBytes(job_)));
    Examination examination(job_, config, std::move(model));
    SCULL_RETURN_IF_ERROR(examination.AddLabels(review));
    if (review.labels.empty()) return {};
    return examination.AddImportance(trained_rows, review);
  }

  ReviewedJob job_;
};

std::vector<LossBinding> BindingsOf(const ConfigNode& section, const std::string& label) {
  std::vector<LossBinding> bindings;
  for (const ConfigNode& loss : section.is_list() ? section.children : std::vector{section}) {
    if (loss.is_null() || loss["train_only"].AsBool().value_or(false)) continue;
    bindings.push_back({.type = loss.TypeName(),
                        .output = loss["output"].text,
                        .target = loss["target"].is_null() ? label : loss["target"].text});
    int64_t& ignored = bindings.back().ignore_index;
    ignored = loss["ignore_index"].AsInt().value_or(ignored);
  }
  return bindings;
}

}  // namespace

std::shared_ptr<const Reviewer> MakeReviewer(const ConfigNode& config, const JobData& data,
                                             const std::string& label) {
  ReviewedJob job{.losses = BindingsOf(config["loss"], label),
                  .preprocessing = data.preprocessing,
                  .class_counts = data.class_counts,
                  .train = data.train,
                  .eval = data.held_out};
  const char* const rows_word = job.is_forecast() ? "windows" : "rows";
  job.rows_name = Text("held-out ", rows_word);
  if (data.preprocessing) job.columns = SummarizeColumns(*data.preprocessing, data.columns);
  if (!data.evals.empty()) {
    const auto& [name, rows] = data.evals[0];
    job.eval = rows;
    job.rows_name =
        Text(rows_word, name.empty() ? " of data.eval" : Text(" of the set '", name, "'"));
  }
  return std::make_shared<const JobReviewer>(std::move(job));
}

}  // namespace scull
