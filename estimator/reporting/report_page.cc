#include "scull/estimator/reporting/report_page.h"

#include <algorithm>
#include <cmath>

#include "scull/estimator/reporting/plot.h"

namespace scull {
namespace {

using Curves = std::map<std::string, ReportPage::Curve>;

// A curve keeps at most so many points, and marks each with a dot only if they are few.
constexpr size_t kMostPoints = 512, kMostDots = 30;
constexpr int64_t kLargestTable = 100;  // In rows, and in columns.
// A larger confusion matrix is too wide to read, so its commonest mistakes are listed.
constexpr int64_t kLargestConfusion = 30;
constexpr size_t kMostMistakes = 20;
constexpr size_t kMostStepsWithAnswers = 30;

// Wrote knows a page by what comes before its style sheet, so that part must not change.
constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>Training report</title>
<style>
:root { color-scheme: light dark; --ink: #222; --paper: #fff; --faint: #5c6166; --rule: #e1e3e6 }
.s0 { color: #0072b2 } .s1 { color: #d55e00 } .s2 { color: #009e73 }
.s3 { color: #cc79a7 } .s4 { color: #c99700 } .s5 { color: #8064d0 } .noise { color: #9aa0a6 }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e4e6e8; --paper: #16181b; --faint: #a4aab0; --rule: #34383d }
  .s0 { color: #4aa8e8 } .s1 { color: #f08a3c } .s2 { color: #2fc79c } .s4 { color: #e6cf4a }
  .s5 { color: #a893f0 } .noise { color: #6b7178 }
}
body { font: 14px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
  max-width: 1240px; margin: 0 auto; padding: 8px 16px 32px; overflow-wrap: break-word }
h2 { font-size: 18px; margin: 32px 0 8px } figcaption { font-weight: 600 } summary { cursor: pointer }
.remark, small { color: var(--faint) } .remark { max-width: 60em }
.notice { border-left: 3px solid #d55e00; padding-left: 10px }
.figures { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(320px, 100%), 1fr));
  gap: 20px 24px }
figure { margin: 0; min-width: 0 } figure p { margin: 2px 0; font-size: 13px }
svg { display: block; width: 100%; overflow: visible } text { font-size: 12px; fill: var(--faint) }
circle, rect, .bar { fill: currentColor } .bar { stroke: var(--paper) } .cloud { fill-opacity: .35 }
polyline { fill: none; stroke: currentColor; stroke-width: 1.6; stroke-linejoin: round }
.grid { stroke: var(--rule) } .guide { stroke: var(--faint); stroke-dasharray: 4 4 }
.scroll { overflow-x: auto } table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { padding: 4px 8px; text-align: right; border: 1px solid var(--rule) }
th, .main { font-weight: 600 } .list td, .list th { border-width: 0 0 1px }
.matrix th { font-weight: 500; max-width: 11em; unicode-bidi: plaintext }
.text, .word { text-align: left } .word { white-space: nowrap }
.text { overflow-wrap: anywhere; unicode-bidi: plaintext; min-width: 5em; max-width: 36em }
.ranking { table-layout: fixed; width: 100%; max-width: 60em } .ranking th:last-child { width: 26% }
@media (max-width: 480px) { td, th { padding: 4px } .ranking th:first-child { width: 42% } }
</style>
<meta name="viewport" content="width=device-width, initial-scale=1">
<h1>Training report</h1>
)";

std::string Chart(const std::string& name, const Curves& curves,
                  const std::vector<std::string>& eval_splits) {
  double least = HUGE_VAL, most = -HUGE_VAL, last_step = 1;
  for (const auto& [split, curve] : curves) {
    last_step = std::max(last_step, curve.last.step);
    for (const ReportPage::Point& point : curve.points) {
      least = std::min(least, point.value);
      most = std::max(most, point.value);
    }
  }
  if (least > most) least = most = 0;
  Plot plot({"step", 0, last_step, 1}, {"", least, most});
  for (const auto& [split, curve] : curves) {
    const auto place = std::ranges::find(eval_splits, split) - eval_splits.begin();
    const int series = split == "train" ? 0 : 1 + static_cast<int>(place);
    std::vector<Point> points;
    for (const ReportPage::Point& point : curve.points) {
      points.push_back({point.step, point.value});
      if (curve.points.size() <= kMostDots) plot.AddDot(points.back(), series);
    }
    plot.AddLine(points, series);
    plot.AddKey(Text(split, ": ", Rounded(curve.last.value), " at step ", Rounded(curve.last.step)),
                series);
  }
  return plot.ToFigure(name);
}

// The heading of one of `count` rows or columns, as HTML.
std::string Heading(int64_t index, int64_t count, const std::vector<std::string>& class_names) {
  return count == std::ssize(class_names) ? Escaped(Shortened(class_names[index])) : Text(index);
}

std::string CommonestMistakes(const Tensor& confusion,
                              const std::vector<std::string>& class_names) {
  const int64_t classes = confusion.dims()[0];
  const std::span<const double> counts = confusion.data<double>();
  Ints cells;
  for (int64_t cell = 0; cell < std::ssize(counts); ++cell) {
    if (counts[cell] > 0 && cell / classes != cell % classes) cells.push_back(cell);
  }
  if (cells.empty()) return "<p>There are no mistakes.</p>\n";
  std::ranges::stable_sort(cells, std::greater(), [&](int64_t cell) { return counts[cell]; });
  cells.resize(std::min(cells.size(), kMostMistakes));
  std::string html =
      Text("<p class=remark>The commonest mistakes among the ", classes, " classes.</p>\n",
           "<table class=list><tr><th class=text>label<th class=text>predicted<th>rows");
  for (const int64_t cell : cells) {
    html += Text("\n<tr><td class=text>", Heading(cell / classes, classes, class_names),
                 "<td class=text>", Heading(cell % classes, classes, class_names), "<td>",
                 Rounded(counts[cell]));
  }
  return html + "</table>\n";
}

// Each cell is shaded by its share of its row.
std::string Matrix(const Tensor& table, const std::vector<std::string>& class_names,
                   bool is_confusion) {
  const int64_t rows = table.rank() < 2 ? 1 : table.dims()[0],
                columns = rows == 0 ? 0 : table.size() / rows;
  if (is_confusion && rows == columns && rows > kLargestConfusion &&
      table.dtype() == DType::kFloat64)
    return CommonestMistakes(table, class_names);
  if (std::max(rows, columns) > kLargestTable)
    return Text("<p>Too large to show: ", table.dims(), ".</p>\n");
  std::string html = Text("<div class=scroll><table class=matrix><tr><th>",
                          is_confusion ? "label&nbsp;&#8595; predicted&nbsp;&#8594;" : "");
  for (int64_t column = 0; column < columns; ++column)
    html += Text("<th>", Heading(column, columns, class_names));
  for (int64_t row = 0; row < rows; ++row) {
    double total = 0;
    for (int64_t column = 0; column < columns; ++column)
      total += std::abs(table.At(row * columns + column));
    html += Text("\n<tr><th>", Heading(row, rows, class_names));
    for (int64_t column = 0; column < columns; ++column) {
      const double value = table.At(row * columns + column);
      const double shade = std::isnormal(total) ? 0.55 * std::sqrt(std::abs(value) / total) : 0;
      html += shade == 0
                  ? "<td>"
                  : Text("<td style=\"background:rgba(0,114,178,", Rounded(shade, 2), ")\">");
      html += Rounded(value);
    }
  }
  return html + "</table></div>\n";
}

void Merge(const ReportPage::Point& point, ReportPage::Point& into) {
  into.count += point.count;
  const double share = static_cast<double>(point.count) / static_cast<double>(into.count);
  into.step = std::lerp(into.step, point.step, share);
  into.value = std::lerp(into.value, point.value, share);
}

}  // namespace

void ReportPage::Add(const std::string& split, int64_t step,
                     const std::map<std::string, double>& values) {
  for (const auto& [name, value] : values) {
    Curve& curve = curves_[name][split];
    std::vector<Point>& points = curve.points;
    curve.last = {static_cast<double>(step), value, 1};
    if (!(std::abs(value) < 1e300)) continue;  // No axis could hold it, or it is NaN.
    if (points.empty() || points.back().count == curve.points_in_each) points.emplace_back();
    Merge(curve.last, points.back());
    if (points.size() <= kMostPoints) continue;
    std::vector<Point> halved((points.size() + 1) / 2);
    for (size_t i = 0; i < points.size(); ++i) Merge(points[i], halved[i / 2]);
    points = std::move(halved);
    curve.points_in_each *= 2;
  }
}

void ReportPage::SetTables(const std::string& split, int64_t step, const TensorMap& tables) {
  tables_[split] = {step, tables};
}

void ReportPage::AddAnswers(int64_t step, std::vector<SampleAnswer> answers) {
  answers_[step] = std::move(answers);
  if (answers_.size() > kMostStepsWithAnswers) answers_.erase(std::next(answers_.begin()));
}

bool ReportPage::Wrote(std::string_view start) {
  const std::string_view head = kHead;
  return start.starts_with(head.substr(0, head.find("<style>")));
}

std::string ReportPage::ToHtml(const std::vector<std::string>& warnings) const {
  std::string losses, others;
  for (const auto& [name, curves] : curves_)
    (name == "loss" ? losses : others) += Chart(name, curves, NamesOf(tables_));
  std::string html = kHead;
  for (const std::string& warning : warnings)
    html += Text("<p class=notice><strong>Warning:</strong> ", Escaped(warning), "</p>\n");
  html += Text(review_html_, "<h2>Training</h2>\n<div class=figures>", losses, others, "</div>\n");
  html += scull::ToHtml(answers_);
  for (const auto& [split, tables] : tables_) {
    for (const auto& [name, table] : tables.second) {
      html +=
          Text("<h2>", Escaped(name), ": ", Escaped(split), " at step ", tables.first, "</h2>\n",
               Matrix(table, class_names_, name.find("confusion") != std::string::npos));
    }
  }
  return html + "</html>\n";
}

}  // namespace scull
