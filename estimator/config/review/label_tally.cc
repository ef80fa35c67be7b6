#include "scull/estimator/config/review/label_tally.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace scull {
namespace {

constexpr size_t kMostChartedClasses = 6, kMostDrawnRows = 500;
constexpr int kCalibrationBins = 10;
constexpr size_t kFewestHistogramBins = 5, kMostHistogramBins = 30;

// Drops each point that a chart could not tell from the one before it. The ends stay.
std::vector<Point> Thinned(const std::vector<Point>& curve) {
  constexpr double kLeastMove = 0.005;
  std::vector<Point> kept = {curve.front()};
  for (size_t i = 1; i < curve.size(); ++i) {
    const double move = std::hypot(curve[i].x - kept.back().x, curve[i].y - kept.back().y);
    if (move >= kLeastMove || i + 1 == curve.size()) kept.push_back(curve[i]);
  }
  return kept;
}

// No value unless there are rows of the class and of others.
std::optional<ClassCurves> CurvesOf(std::string name, const std::vector<ScoredRow>& rows) {
  const Sweep sweep = SweepOf(rows);
  ClassCurves curves{.name = std::move(name),
                     .roc_auc = RocArea(sweep),
                     .average_precision = AveragePrecision(sweep)};
  if (std::isnan(curves.roc_auc)) return std::nullopt;
  const RowsAbove all = sweep.back();
  curves.share = all.positives / (all.positives + all.negatives);
  std::vector<Point> points;
  for (const RowsAbove above : sweep)
    points.push_back({above.negatives / all.negatives, above.positives / all.positives});
  curves.roc = Thinned(points);
  // Each precision holds over the recall that it gained, so that the area is the average precision.
  points.clear();
  for (size_t i = 1; i < sweep.size(); ++i) {
    const double precision = sweep[i].positives / (sweep[i].positives + sweep[i].negatives);
    if (sweep[i].positives == sweep[i - 1].positives) continue;
    points.push_back({sweep[i - 1].positives / all.positives, precision});
    points.push_back({sweep[i].positives / all.positives, precision});
  }
  curves.precision_recall = Thinned(points);
  return curves;
}

void AddCalibration(const std::vector<ScoredRow>& forecasts, ClassFindings& findings) {
  std::array<CalibrationBin, kCalibrationBins> sums;
  for (const auto [probability, came_true] : forecasts) {
    // A bin includes its upper edge, as scikit-learn's do.
    const double bin = std::ceil(probability * kCalibrationBins) - 1;
    CalibrationBin& sum = sums[static_cast<size_t>(std::clamp(bin, 0.0, kCalibrationBins - 1.0))];
    sum.predicted += probability;
    sum.observed += came_true ? 1 : 0;
    ++sum.rows;
  }
  for (const CalibrationBin& sum : sums) {
    if (sum.rows == 0) continue;
    const auto rows = static_cast<double>(sum.rows);
    findings.calibration.push_back({sum.predicted / rows, sum.observed / rows, sum.rows});
    findings.calibration_error +=
        std::abs(sum.predicted - sum.observed) / static_cast<double>(forecasts.size());
  }
}

// Interpolates between neighbours, as NumPy does.
double Quantile(const std::vector<double>& sorted, double share) {
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)],
                   place - static_cast<double>(below));
}

// The rows come in a random order, so the first ones are a fair sample.
NumberFindings FindingsOnNumbers(const std::vector<Point>& predicted_and_actual) {
  const size_t rows = predicted_and_actual.size();
  NumberFindings findings;
  std::copy_n(predicted_and_actual.begin(), std::min(rows, kMostDrawnRows),
              std::back_inserter(findings.sample));
  std::vector<double> residuals;
  for (const auto [predicted, actual] : predicted_and_actual)
    residuals.push_back(actual - predicted);
  std::ranges::sort(residuals);
  findings.mean_residual =
      std::accumulate(residuals.begin(), residuals.end(), 0.0) / static_cast<double>(rows);
  findings.low_residual = Quantile(residuals, 0.05);
  findings.high_residual = Quantile(residuals, 0.95);

  // One wild row must not squeeze all others into one bin.
  constexpr double kOutlierShare = 0.005;
  const size_t bins = std::clamp(static_cast<size_t>(1.5 * std::sqrt(rows)), kFewestHistogramBins,
                                 kMostHistogramBins);
  findings.histogram_start = Quantile(residuals, kOutlierShare);
  const double range = Quantile(residuals, 1 - kOutlierShare) - findings.histogram_start;
  findings.bin_width = (range > 0 ? range : 1) / static_cast<double>(bins);
  findings.histogram.resize(bins);
  for (const double residual : residuals) {
    const double bin = (residual - findings.histogram_start) / findings.bin_width;
    ++findings.histogram[static_cast<size_t>(std::clamp(bin, 0.0, static_cast<double>(bins - 1)))];
  }
  return findings;
}

}  // namespace

void LabelTally::Sums::AddNumber(double label, double predicted) {
  loss += (label - predicted) * (label - predicted);
  absolute_errors += std::abs(label - predicted);
}

void LabelTally::Sums::AddClass(bool is_right, double probability_of_label) {
  loss += LogLoss(probability_of_label);
  right += is_right ? 1 : 0;
}

LabelTally::LabelTally(const Target& target, bool has_findings)
    : target_(target), has_findings_(has_findings), model_{"model"} {
  if (target.forecast != nullptr) {
    baselines_.push_back({"naive (last value)"});
    if (const int64_t season = target.forecast->season; season > 1)
      baselines_.push_back({Text("seasonal naive (", season, " steps before)")});
    return;
  }
  baselines_.push_back({target.is_number() ? "baseline (mean)" : "baseline (class shares)"});
  if (target.is_number()) return;
  Ints by_share(target.class_count);
  std::iota(by_share.begin(), by_share.end(), 0);
  std::ranges::stable_sort(by_share, std::greater(),
                           [&](int64_t index) { return target.class_shares[index]; });
  commonest_class_ = by_share[0];
  if (target.class_count == 2) by_share = {1};
  by_share.resize(std::min(by_share.size(), kMostChartedClasses));
  for (const int64_t index : by_share) charted_.push_back({index});
}

absl::Status LabelTally::Add(const TargetRows& rows) {
  for (int64_t row = 0; row < rows.size(); ++row) {
    const std::optional<double> label = rows.Label(row);
    if (!label) continue;
    if (!std::isfinite(rows.Loss(row)))
      return InvalidArgument("a prediction of '", target_.name, "' is not finite");
    ++rows_;
    if (target_.is_number()) {
      AddNumber(rows, row, *label);
    } else {
      AddClass(rows, row, static_cast<int64_t>(*label));
    }
  }
  return {};
}

void LabelTally::AddNumber(const TargetRows& rows, int64_t row, double label) {
  const double predicted = rows.Prediction(row);
  model_.AddNumber(label, predicted);
  const Forecast* const forecast = target_.forecast;
  baselines_[0].AddNumber(label, forecast == nullptr ? target_.mean : rows.NaiveForecast(row, 1));
  if (forecast != nullptr && forecast->season > 1)
    baselines_[1].AddNumber(label, rows.NaiveForecast(row, forecast->season));
  const double from_old_mean = label - label_mean_;
  label_mean_ += from_old_mean / rows_;
  label_spread_ += from_old_mean * (label - label_mean_);
  if (has_findings_) predicted_and_actual_.push_back({predicted, label});
}

void LabelTally::AddClass(const TargetRows& rows, int64_t row, int64_t label) {
  const auto likeliest = static_cast<int64_t>(rows.Prediction(row));
  model_.AddClass(likeliest == label, rows.Probability(row, label));
  baselines_[0].AddClass(commonest_class_ == label, target_.class_shares[label]);
  if (!has_findings_) return;
  for (ChartedClass& charted : charted_)
    charted.rows.push_back({rows.Probability(row, charted.index), label == charted.index});
  const int64_t foretold = target_.class_count == 2 ? 1 : likeliest;
  forecasts_.push_back({rows.Probability(row, foretold), label == foretold});
}

Scores LabelTally::ScoresOf(const Sums& sums) const {
  if (!target_.is_number())
    return {sums.predictor, {{"log_loss", sums.loss / rows_}, {"accuracy", sums.right / rows_}}};
  const double for_constant_label = sums.loss == 0 ? 1 : 0;
  return {sums.predictor,
          {{"rmse", std::sqrt(sums.loss / rows_)},
           {"mae", sums.absolute_errors / rows_},
           {"r2", label_spread_ > 0 ? 1 - sums.loss / label_spread_ : for_constant_label}}};
}

ClassFindings LabelTally::FindingsOnClasses() const {
  ClassFindings findings{.class_count = target_.class_count};
  for (const ChartedClass& charted : charted_) {
    if (auto curves = CurvesOf(target_.ClassName(charted.index), charted.rows))
      findings.curves.push_back(*std::move(curves));
  }
  AddCalibration(forecasts_, findings);
  return findings;
}

LabelReview LabelTally::Finish() const {
  LabelReview review{.name = target_.name, .scores = {ScoresOf(model_)}};
  for (const Sums& baseline : baselines_) review.scores.push_back(ScoresOf(baseline));
  if (!has_findings_) return review;
  if (target_.is_number()) {
    review.numbers = FindingsOnNumbers(predicted_and_actual_);
  } else {
    review.classes = FindingsOnClasses();
  }
  return review;
}

}  // namespace scull
