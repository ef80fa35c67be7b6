// This file writes a Review for the log and as report.json. review_html.cc writes it for the page.
#include "scull/estimator/reporting/review.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_join.h"
#include "scull/framework/status.h"

namespace scull {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr std::string_view kJsonStart = R"({"scull_report":)";
constexpr size_t kMostLoggedLabels = 5;

OrderedJson JsonOf(const std::vector<Point>& points) {
  OrderedJson list = OrderedJson::array();
  for (const Point point : points) list.push_back({point.x, point.y});
  return list;
}

void AddFindings(const ClassFindings& findings, OrderedJson& label) {
  label["classes"] = findings.class_count;
  label["curves"] = OrderedJson::array();
  for (const ClassCurves& curves : findings.curves) {
    label["curves"].push_back({{"class", curves.name},
                               {"roc_auc", curves.roc_auc},
                               {"pr_auc", curves.average_precision},
                               {"roc", JsonOf(curves.roc)},
                               {"precision_recall", JsonOf(curves.precision_recall)}});
  }
  label["calibration_error"] = findings.calibration_error;
  for (const CalibrationBin& bin : findings.calibration) {
    label["calibration"].push_back(
        {{"predicted", bin.predicted}, {"observed", bin.observed}, {"rows", bin.rows}});
  }
}

OrderedJson JsonOf(const LabelReview& label) {
  OrderedJson json = {{"name", label.name}};
  for (const Scores& scores : label.scores) {
    OrderedJson entry = {{"predictor", scores.predictor}};
    for (const auto& [name, value] : scores.metrics) entry[name] = value;
    json["scores"].push_back(entry);
  }
  if (label.classes) AddFindings(*label.classes, json);
  if (label.numbers) {
    json["residuals"] = {{"mean", label.numbers->mean_residual},
                         {"percentile_5", label.numbers->low_residual},
                         {"percentile_95", label.numbers->high_residual}};
  }
  return json;
}

OrderedJson JsonOf(const Importance& importance) {
  OrderedJson json = {
      {"error", importance.error_name}, {"rows", importance.rows}, {"repeats", importance.repeats}};
  for (const ColumnImportance& entry : importance.ranking) {
    json["ranking"].push_back({{"columns", entry.columns},
                               {"rise", entry.rise},
                               {"low", entry.low},
                               {"high", entry.high}});
  }
  return json;
}

}  // namespace

std::string RowsOf(const Review& review) {
  return Text(review.is_sample ? "a sample of " : "", review.rows, " ", review.rows_name);
}

std::vector<std::string> ToLogLines(const Review& review) {
  std::vector<std::string> lines;
  for (const LabelReview& label : review.labels) {
    if (lines.size() == kMostLoggedLabels) {
      lines.push_back(
          Text("the report scores ", review.labels.size() - kMostLoggedLabels, " more labels"));
      break;
    }
    std::vector<std::string> parts;
    for (const Scores& scores : label.scores) {
      std::string& part = parts.emplace_back(scores.predictor);
      for (const auto& [name, value] : scores.metrics)
        part += Text("  ", name, " ", Rounded(value));
    }
    lines.push_back(
        Text(Shortened(label.name), ", on ", RowsOf(review), ": ", absl::StrJoin(parts, "; ")));
  }
  for (const std::string& omission : review.omissions) lines.push_back("report: " + omission);
  return lines;
}

std::string ToJson(const Review& review) {
  OrderedJson json = {{"scull_report", 1}};
  json["columns"] = OrderedJson::array();
  for (const ColumnSummary& column : review.columns) {
    json["columns"].push_back(
        {{"name", column.name}, {"role", column.role}, {"description", column.description}});
  }
  if (!review.labels.empty()) {
    json["step"] = review.step;
    json["rows"] = review.rows;
    json["is_sample"] = review.is_sample;
  }
  json["labels"] = OrderedJson::array();
  for (const LabelReview& label : review.labels) json["labels"].push_back(JsonOf(label));
  if (review.importance) json["importance"] = JsonOf(*review.importance);
  json["omissions"] = review.omissions;
  return json.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) + "\n";
}

bool IsReviewJson(std::string_view start) { return start.starts_with(kJsonStart); }

}  // namespace scull
