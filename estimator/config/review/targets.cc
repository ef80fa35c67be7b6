#include "scull/estimator/config/review/targets.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "scull/estimator/preprocessed.h"

namespace scull {
namespace {

// A field of tensor data with more values than this is a picture or a signal, and not labels.
constexpr int64_t kMostTensorLabels = 100;
// A baseline is learned from the training rows up to either of these.
constexpr int64_t kMostBaselineRows = 200'000;
constexpr size_t kMostBaselineBytes = size_t{256} << 20;

int64_t WidthOf(const Tensor& rows) { return rows.size() / rows.dims()[0]; }

// Whether the tensor has a value, or a list of values, for each of that many rows.
bool IsTable(const Tensor& tensor, int64_t rows) {
  return (tensor.rank() == 1 || tensor.rank() == 2) && tensor.dims()[0] == rows;
}

std::optional<double> LabelIn(const Tensor& labels, int64_t row, const Target& target) {
  const int64_t width = WidthOf(labels) / target.steps();
  const double label = labels.At(row * width + target.label.index) + target.origin;
  if (target.is_number()) return std::isfinite(label) ? std::optional(label) : std::nullopt;
  const bool is_class =
      label >= 0 && label < static_cast<double>(target.class_count) && label == std::floor(label);
  if (!is_class || label == static_cast<double>(target.ignore_index)) return std::nullopt;
  return label;
}

// A target for each value that a row has in the field, so far with only its name and its label.
// `column` is null for tensor data.
std::vector<Target> LabelsInField(const std::string& field, const Column* column,
                                  const TensorMap& batch) {
  const auto found = batch.find(field);
  if (found == batch.end() || found->second.rank() == 0 || found->second.rank() > 2) return {};
  const int64_t width = WidthOf(found->second);
  if (column == nullptr && width > kMostTensorLabels) return {};
  const std::string name = column != nullptr ? column->name : field;
  const std::vector<std::string> words =
      column != nullptr ? column->vocabulary : std::vector<std::string>();
  const double origin = column != nullptr && !column->values.empty() ? column->values[0].origin : 0;
  const bool has_tags = column != nullptr && column->type == ColumnType::kTags;
  const bool is_yes_no = has_tags || (column != nullptr && column->type == ColumnType::kYesNo);
  const auto class_names = is_yes_no ? std::vector<std::string>{"no", "yes"} : words;
  if (width == 1 && !has_tags)
    return {{.name = name, .label = {field}, .origin = origin, .class_names = class_names}};
  std::vector<Target> targets;
  for (int64_t i = 0; i < width; ++i) {
    const std::string part = std::ssize(words) == width ? words[i] : Text(i);
    targets.push_back(
        {.name = Text(name, ": ", part), .label = {field, i}, .class_names = class_names});
  }
  return targets;
}

std::vector<Target> LabelsOf(const LossBinding& loss, const std::vector<Column>& columns,
                             const TensorMap& batch) {
  if (columns.empty()) return LabelsInField(loss.target, nullptr, batch);
  const bool means_all = loss.target == kLabelsField && !batch.contains(kLabelsField);
  std::vector<Target> targets;
  for (const Column& column : columns) {
    if ((means_all || column.field == loss.target) && !LabelsPositions(column))
      std::ranges::move(LabelsInField(column.field, &column, batch), std::back_inserter(targets));
  }
  return targets;
}

// The name and the kind of the output in which the export predicts what the loss reads.
std::optional<std::pair<std::string, Target::Kind>> OutputOf(const LossBinding& loss,
                                                             const TensorMap& outputs) {
  static const std::map<std::string, std::pair<std::string, Target::Kind>> kOutputOfLoss = {
      {"softmax_cross_entropy", {"probabilities", Target::Kind::kClasses}},
      {"cross_entropy", {"probabilities", Target::Kind::kClasses}},
      {"nll", {"probabilities", Target::Kind::kClasses}},
      {"sigmoid_cross_entropy", {"probability", Target::Kind::kYesOrNo}},
      {"binary_cross_entropy", {"prediction", Target::Kind::kYesOrNo}},
      {"mse", {"prediction", Target::Kind::kNumber}},
      {"l1", {"prediction", Target::Kind::kNumber}},
      {"huber", {"prediction", Target::Kind::kNumber}}};
  const auto known = kOutputOfLoss.find(loss.type);
  if (known == kOutputOfLoss.end()) return std::nullopt;
  const auto& [name, kind] = known->second;
  // Only a model with several outputs puts their names in front.
  for (const std::string& candidate : {Text(loss.output, ".", name), name}) {
    if (outputs.contains(candidate)) return std::pair(candidate, kind);
  }
  if (kind == Target::Kind::kYesOrNo && outputs.contains("probability"))
    return std::pair("probability", kind);
  // An imported model's output may keep the name that its file gives it.
  if (name == "prediction" && outputs.size() == 1) return std::pair(outputs.begin()->first, kind);
  return std::nullopt;
}

// Turns a target's counts of classes, or its sum, into shares or a mean.
void NormalizeTarget(Target& target, double rows) {
  if (rows == 0) return;
  target.mean /= rows;
  for (double& share : target.class_shares) share /= rows;
}

absl::Status ReadBaselines(const Dataset& train, const BatchOptions& reading,
                           const std::vector<Target*>& targets) {
  std::vector<double> counted(targets.size());
  SCULL_ASSIGN_OR_RETURN(const auto batches, train.Open(reading));
  int64_t rows = 0;
  size_t bytes = 0;
  while (rows < kMostBaselineRows && bytes < kMostBaselineBytes) {
    SCULL_ASSIGN_OR_RETURN(const std::optional<Batch> batch, batches->Next());
    if (!batch) break;
    rows += batch->size();
    for (const auto& [name, tensor] : batch->tensors) bytes += tensor.byte_size();
    for (size_t i = 0; i < targets.size(); ++i) {
      Target& target = *targets[i];
      const Tensor& labels = batch->tensors.at(target.label.name);
      for (int64_t row = 0; row < batch->size(); ++row) {
        const std::optional<double> label = LabelIn(labels, row, target);
        if (!label) continue;
        ++counted[i];
        if (target.is_number()) {
          target.mean += *label;
        } else {
          ++target.class_shares[static_cast<size_t>(*label)];
        }
      }
    }
  }
  for (size_t i = 0; i < targets.size(); ++i) NormalizeTarget(*targets[i], counted[i]);
  return {};
}

}  // namespace

std::string Target::ClassName(int64_t index) const {
  return index < std::ssize(class_names) ? class_names[index] : Text(index);
}

std::vector<Target> FindTargets(const std::vector<LossBinding>& losses,
                                const std::vector<Column>& labels, const TensorMap& batch,
                                const TensorMap& outputs) {
  std::vector<Target> all;
  for (const LossBinding& loss : losses) {
    std::vector<Target> targets = LabelsOf(loss, labels, batch);
    const auto output = OutputOf(loss, outputs);
    if (targets.empty() || !output) continue;
    const auto& [name, kind] = *output;
    const Tensor& predicted = outputs.at(name);
    if (!IsTable(predicted, batch.at(targets[0].label.name).dims()[0])) continue;
    const int64_t width = WidthOf(predicted);
    const bool fits = kind == Target::Kind::kClasses ? targets.size() == 1 && width > 1
                                                     : std::ssize(targets) == width;
    const auto is_same_label = [&](const Target& earlier) {
      return earlier.label.name == targets[0].label.name;
    };
    if (!fits || std::ranges::any_of(all, is_same_label)) continue;
    for (int64_t i = 0; i < std::ssize(targets); ++i) {
      Target& target = all.emplace_back(std::move(targets[i]));
      target.kind = kind;
      target.output = {name, i};
      if (kind != Target::Kind::kNumber)
        target.class_count = kind == Target::Kind::kClasses ? width : 2;
      target.ignore_index = loss.ignore_index;
    }
  }
  return all;
}

std::vector<Target> FindForecastTargets(const Preprocessing& preprocessing,
                                        const TensorMap& outputs) {
  constexpr char kOutput[] = "prediction";
  const Forecast& forecast = *preprocessing.forecast;
  if (!outputs.contains(kOutput) || WidthOf(outputs.at(kOutput)) != forecast.horizon) return {};
  const Column& label = preprocessing.labels[0];
  return {{.name = label.name,
           .label = {label.field},
           .output = {kOutput},
           .origin = label.values[0].origin,
           .forecast = &forecast}};
}

absl::Status LearnBaselines(const Dataset& train, const BatchOptions& reading,
                            const std::map<std::string, Ints>& class_counts,
                            std::vector<Target>& targets) {
  std::vector<Target*> unknown;
  for (Target& target : targets) {
    if (target.forecast != nullptr) continue;  // Its baselines come from each window.
    std::vector<double>& shares = target.class_shares;
    shares.assign(target.class_count, 0);
    const auto counts = class_counts.find(target.label.name);
    const bool is_counted = counts != class_counts.end() && !target.class_names.empty() &&
                            std::ssize(counts->second) == target.class_count;
    if (!is_counted) {
      unknown.push_back(&target);
      continue;
    }
    for (int64_t i = 0; i < target.class_count; ++i) {
      if (i != target.ignore_index) shares[i] = static_cast<double>(counts->second[i]);
    }
    NormalizeTarget(target, std::accumulate(shares.begin(), shares.end(), 0.0));
  }
  return unknown.empty() ? absl::OkStatus() : ReadBaselines(train, reading, unknown);
}

double LogLoss(double probability) {
  return -std::log(std::max(probability, std::numeric_limits<double>::epsilon()));
}

TargetRows::TargetRows(const Target& target, const TensorMap& batch, const TensorMap& outputs)
    : target_(target),
      labels_(batch.at(target.label.name)),
      outputs_(outputs.at(target.output.name)),
      history_(target.forecast == nullptr ? nullptr : &batch.at(kHistoryField)),
      output_width_(WidthOf(outputs_) / target.steps()) {}

std::optional<double> TargetRows::Label(int64_t row) const {
  return LabelIn(labels_, row, target_);
}

double TargetRows::Prediction(int64_t row) const {
  if (target_.is_number()) return outputs_.At(row * output_width_ + target_.output.index);
  int64_t likeliest = 0;
  double highest = Probability(row, 0);
  for (int64_t candidate = 1; candidate < target_.class_count; ++candidate) {
    if (const double probability = Probability(row, candidate); probability > highest) {
      likeliest = candidate;
      highest = probability;
    }
  }
  return static_cast<double>(likeliest);
}

double TargetRows::Probability(int64_t row, int64_t of_class) const {
  if (target_.kind == Target::Kind::kClasses) return outputs_.At(row * output_width_ + of_class);
  const double yes = outputs_.At(row * output_width_ + target_.output.index);
  return of_class == 1 ? yes : 1 - yes;
}

double TargetRows::NaiveForecast(int64_t row, int64_t season) const {
  const int64_t window = row / target_.steps(), step = row % target_.steps();
  const int64_t window_end = (window + 1) * target_.forecast->window;
  return history_->At(window_end - season + step % season) + target_.origin;
}

double TargetRows::Loss(int64_t row) const {
  const std::optional<double> label = Label(row);
  if (!label) return 0;
  if (!target_.is_number()) return LogLoss(Probability(row, static_cast<int64_t>(*label)));
  const double residual = *label - Prediction(row);
  return residual * residual;
}

}  // namespace scull
