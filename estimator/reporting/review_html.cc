// This file writes a Review as sections of report.html. Long lists are cut, so the page stays
// small.
#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>

#include "scull/estimator/reporting/review.h"
#include "scull/framework/status.h"

namespace scull {
namespace {

constexpr size_t kMostScoredLabels = 50, kMostRanked = 30, kMostColumns = 300;
// A longer list of columns is folded away.
constexpr size_t kMostUnfoldedColumns = 40;

template <typename T>
std::span<const T> FirstOf(const std::vector<T>& all, size_t most) {
  return std::span(all).first(std::min(all.size(), most));
}

std::string Remark(const std::string& text) {
  return Text("<p class=remark>", Escaped(text), "</p>\n");
}

// Says how many entries of a list are not shown, if any.
std::string RemarkOnRest(size_t all, size_t most) {
  return all <= most ? "" : Remark(Text("report.json has the other ", all - most, "."));
}

std::string TextCellHtml(const std::string& text) { return Text("<td class=text>", Escaped(text)); }

std::string ScoreSection(const Review& review) {
  const bool has_several = review.labels.size() > 1;
  std::string html = "<h2>Score</h2>\n";
  html += Remark(Text("The final model, of step ", review.step, ", on ", RowsOf(review),
                      ". A baseline reads no feature, so a useful model must beat it."));
  html += "<div class=scroll><table class=list>";
  std::string last_header;
  for (const LabelReview& label : FirstOf(review.labels, kMostScoredLabels)) {
    std::string header =
        Text("<tr><th class=text>", has_several ? "label<th>" : Escaped(Shortened(label.name)));
    for (const auto& [name, value] : label.scores[0].metrics) header += Text("<th>", Escaped(name));
    if (header != last_header) html += header;
    last_header = header;
    for (const Scores& scores : label.scores) {
      const bool is_model = &scores == &label.scores[0];
      html += is_model ? "\n<tr class=main>" : "\n<tr>";
      if (has_several) html += TextCellHtml(is_model ? Shortened(label.name) : "");
      html += TextCellHtml(scores.predictor);
      for (const auto& [name, value] : scores.metrics) html += Text("<td>", Rounded(value));
    }
  }
  return Text(html, "</table></div>\n", RemarkOnRest(review.labels.size(), kMostScoredLabels));
}

// Wraps a user's text in Unicode's isolates, so that a right-to-left name moves no number near it.
std::string Isolated(const std::string& name) { return Text("\u2068", Shortened(name), "\u2069"); }

std::string RankingFigures(const ClassFindings& findings) {
  if (findings.curves.empty())
    return Remark("There are no ROC or precision-recall curves: these rows have too few classes.");
  Plot roc({"false positive rate"}, {"true positive rate"});
  Plot precision({"recall"}, {"precision"});
  roc.AddGuide({0, 0}, {1, 1});
  int series = 0;
  for (const ClassCurves& curves : findings.curves) {
    roc.AddLine(curves.roc, series);
    roc.AddKey(Text(Isolated(curves.name), ": area ", Rounded(curves.roc_auc)), series);
    precision.AddLine(curves.precision_recall, series);
    precision.AddKey(
        Text(Isolated(curves.name), ": average precision ", Rounded(curves.average_precision)),
        series);
    ++series;
  }
  roc.AddRemark("A guess lies on the dashed line.");
  if (findings.class_count == 2) {
    const double share = findings.curves[0].share;
    precision.AddGuide({0, share}, {1, share});
    precision.AddRemark(Text("A guess lies on the dashed line, at ", Rounded(share, 3), "."));
  } else if (std::ssize(findings.curves) < findings.class_count) {
    precision.AddRemark(Text("These are ", findings.curves.size(), " of the ", findings.class_count,
                             " classes, the commonest in training, each against the rest."));
  } else {
    precision.AddRemark("Each class is taken against the rest.");
  }
  return roc.ToFigure("ROC curve") + precision.ToFigure("Precision and recall");
}

std::string CalibrationFigure(const ClassFindings& findings) {
  const bool is_binary = findings.class_count == 2;
  Plot plot({is_binary ? "predicted probability" : "probability of the likeliest class"},
            {is_binary ? "observed share" : "share that is right"});
  plot.AddGuide({0, 0}, {1, 1});
  const auto fullest =
      static_cast<double>(std::ranges::max(findings.calibration, {}, &CalibrationBin::rows).rows);
  std::vector<Point> points;
  for (const CalibrationBin& bin : findings.calibration) {
    points.push_back({bin.predicted, bin.observed});
    plot.AddDot(points.back(), 0, 2 + 4 * std::sqrt(static_cast<double>(bin.rows) / fullest));
  }
  plot.AddLine(points, 0);
  plot.AddKey(Text("expected calibration error ", Rounded(findings.calibration_error, 3)), 0);
  plot.AddRemark("Calibrated probabilities lie on the dashed line. A larger dot has more rows.");
  return plot.ToFigure("Calibration");
}

AxisSpan SpanOf(std::string title, const std::vector<Point>& points, double Point::* coordinate) {
  const auto [least, most] = std::ranges::minmax(points, {}, coordinate);
  return {std::move(title), least.*coordinate, most.*coordinate};
}

std::string PredictionFigure(const NumberFindings& findings) {
  AxisSpan x = SpanOf("predicted", findings.sample, &Point::x);
  AxisSpan y = SpanOf("actual", findings.sample, &Point::y);
  x.least = y.least = std::min(x.least, y.least);
  x.most = y.most = std::max(x.most, y.most);
  Plot plot(x, y);
  plot.AddCloud(findings.sample, 0);
  plot.AddGuide({x.least, y.least}, {x.most, y.most});
  plot.AddRemark(Text(findings.sample.size(), " rows are drawn. An exact prediction lies on the ",
                      "dashed line."));
  return plot.ToFigure("Predicted and actual");
}

std::string ResidualFigure(const NumberFindings& findings) {
  std::vector<Point> residuals;
  for (const auto [predicted, actual] : findings.sample)
    residuals.push_back({predicted, actual - predicted});
  const AxisSpan x = SpanOf("predicted", residuals, &Point::x);
  AxisSpan y = SpanOf("actual − predicted", residuals, &Point::y);
  y.least = std::min(y.least, 0.0);
  y.most = std::max(y.most, 0.0);
  Plot plot(x, y);
  plot.AddCloud(residuals, 0);
  plot.AddGuide({x.least, 0}, {x.most, 0});
  plot.AddRemark("A slope or a bend is a pattern that the model has missed.");
  return plot.ToFigure("Residuals");
}

std::string HistogramFigure(const NumberFindings& findings) {
  const std::vector<int64_t>& counts = findings.histogram;
  const auto edge = [&](size_t bin) {
    return findings.histogram_start + findings.bin_width * static_cast<double>(bin);
  };
  Plot plot({"actual − predicted", edge(0), edge(counts.size())},
            {"rows", 0, static_cast<double>(std::ranges::max(counts)), 1});
  for (size_t bin = 0; bin < counts.size(); ++bin)
    plot.AddBar(edge(bin), edge(bin + 1), static_cast<double>(counts[bin]), 0);
  plot.AddKey(Text("mean ", Rounded(findings.mean_residual), "; nine in ten lie from ",
                   Rounded(findings.low_residual), " to ", Rounded(findings.high_residual)),
              0);
  plot.AddRemark("The outer bars also count the outliers beyond them.");
  return plot.ToFigure("Spread of the residuals");
}

std::string LabelSection(const LabelReview& label) {
  if (!label.classes && !label.numbers) return "";
  const std::string figures =
      label.classes ? RankingFigures(*label.classes) + CalibrationFigure(*label.classes)
                    : PredictionFigure(*label.numbers) + ResidualFigure(*label.numbers) +
                          HistogramFigure(*label.numbers);
  return Text("<h2>Predictions of ", Escaped(Isolated(label.name)), "</h2>\n<div class=figures>",
              figures, "</div>\n");
}

std::string NameOf(const ColumnImportance& entry) {
  const std::vector<std::string>& columns = entry.columns;
  if (columns.size() == 1) return Shortened(columns[0]);
  return Text(columns.size(), " columns, ", Isolated(columns.front()), " to ",
              Isolated(columns.back()));
}

// A bar from 0 to the rise, and a line across its interval, on a scale from `least` to `most`.
std::string ImportanceBar(const ColumnImportance& entry, double least, double most) {
  const double percent = most > least ? 100 / (most - least) : 0;
  const auto across = [&](double from, double to) {
    return Text(" x=", Rounded((std::min(from, to) - least) * percent, 3),
                "% width=", Rounded(std::abs(to - from) * percent, 3), "% />");
  };
  return Text("<svg height=14><rect height=14 class=", entry.low > 0 ? "s0" : "noise",
              across(0, entry.rise), "<rect y=6 height=2", across(entry.low, entry.high), "</svg>");
}

// Gives all numbers of a list the same decimals, as many as show three digits of `scale`.
std::string OnScale(double value, double scale) {
  if (scale < 1e-6 || std::max(scale, std::abs(value)) > 1e9) return Rounded(value, 3);
  const int decimals = std::max(0, 2 - static_cast<int>(std::floor(std::log10(scale))));
  const bool rounds_to_zero = std::abs(value) < 0.5 * std::pow(10, -decimals);
  char text[32];
  return {text, std::to_chars(text, std::end(text), rounds_to_zero ? 0 : value,
                              std::chars_format::fixed, decimals)
                    .ptr};
}

std::string ImportanceSection(const Importance& importance) {
  std::string html = "<h2>Permutation importance</h2>\n";
  html += Remark(Text("How much the ", importance.error_name,
                      " rises when a column's cells are shuffled among the rows: measured on ",
                      importance.rows, " of the rows, with ", importance.repeats,
                      importance.repeats == 1 ? " shuffle" : " shuffles",
                      ". The line is the 95% interval, and a grey bar is within the noise. ",
                      "Columns that repeat one another share their importance."));
  const auto is_group = [](const ColumnImportance& entry) { return entry.columns.size() > 1; };
  if (std::ranges::any_of(importance.ranking, is_group)) {
    html += Remark(
        "There are too many columns to try one by one. Neighbours were shuffled in groups, and the "
        "groups that mattered most were split further.");
  }
  const auto shown = FirstOf(importance.ranking, kMostRanked);
  const double least = std::min(0.0, std::ranges::min(shown, {}, &ColumnImportance::low).low);
  const double most = std::max(0.0, std::ranges::max(shown, {}, &ColumnImportance::high).high);
  html += "<table class=\"list ranking\"><tr><th class=text>column<th><th>rise";
  for (const ColumnImportance& entry : shown) {
    html += Text("\n<tr>", TextCellHtml(NameOf(entry)), "<td>", ImportanceBar(entry, least, most),
                 "<td>", OnScale(entry.rise, most - least), " <small>&plusmn;&nbsp;",
                 OnScale((entry.high - entry.low) / 2, most - least), "</small>");
  }
  return Text(html, "</table>\n", RemarkOnRest(importance.ranking.size(), kMostRanked));
}

std::string ColumnSection(const std::vector<ColumnSummary>& columns) {
  std::string html = Text(
      "<h2>Columns</h2>\n<details", columns.size() <= kMostUnfoldedColumns ? " open" : "",
      "><summary>", columns.size(), " columns, as they were understood</summary>",
      "<table class=list><tr><th class=text>column<th class=text>role", "<th class=text>read as");
  for (const ColumnSummary& column : FirstOf(columns, kMostColumns)) {
    html += Text("\n<tr>", TextCellHtml(Shortened(column.name)), "<td class=word>",
                 Escaped(column.role), TextCellHtml(column.description));
  }
  return Text(html, "</table>", RemarkOnRest(columns.size(), kMostColumns), "</details>\n");
}

}  // namespace

std::string ToHtml(const Review& review) {
  std::string html;
  for (const std::string& omission : review.omissions)
    html += Text("<p class=notice><strong>Note:</strong> ", Escaped(omission), "</p>\n");
  if (!review.labels.empty()) html += ScoreSection(review);
  for (const LabelReview& label : review.labels) html += LabelSection(label);
  if (review.importance) html += ImportanceSection(*review.importance);
  if (!review.columns.empty()) html += ColumnSection(review.columns);
  return html;
}

}  // namespace scull
