#include "scull/estimator/reporting/report_page.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/str_replace.h"

namespace scull {
namespace {

using Curves = std::map<std::string, ReportPage::Curve>;

// A curve keeps at most so many points, and marks each with a dot only if they are few.
constexpr size_t kMostPoints = 512, kMostDots = 30;
constexpr int64_t kLargestTable = 100;  // In rows, and in columns.
// The edges of a chart's plotting area, in pixels.
constexpr double kLeft = 56, kRight = 430, kTop = 12, kBottom = 210;

constexpr char kHead[] = R"(<!DOCTYPE html>
<html lang="en"><meta charset="utf-8"><title>Training report</title>
<style>
body { font: 14px system-ui, sans-serif; color: #222; background: #fff; margin: 24px }
figure { display: inline-block; margin: 0 24px 24px 0; vertical-align: top; width: 450px }
h2, figcaption { font-size: 16px; font-weight: 600; margin: 8px 0 }
text { font-size: 11px; fill: #555 } line { stroke: #e4e4e4 } polyline { fill: none; stroke-width: 1.5 }
figure p { margin: 2px 0 2px 56px } table { border-collapse: collapse; margin-bottom: 24px }
td, th { padding: 4px 8px; text-align: right; border: 1px solid #e4e4e4 } th { font-weight: 500 }
</style>
<h1>Training report</h1>
)";

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

// Whole numbers in full, and others to that many digits.
std::string Number(double value, int digits = 4) {
  if (value == std::floor(value) && std::abs(value) < 1e9) return Text(static_cast<int64_t>(value));
  char text[32];
  return {text, std::to_chars(text, std::end(text), value, std::chars_format::general, digits).ptr};
}

// An axis with about five round ticks that cover the values.
struct Axis {
  Axis(double least, double most, double smallest_tick, double from_pixel, double to_pixel)
      : from(from_pixel), to(to_pixel) {
    const double rough = std::max({most / 5 - least / 5, std::abs(most) * 1e-3, smallest_tick});
    const double power = std::pow(10, std::floor(std::log10(rough)));
    for (const double factor : {1, 2, 5, 10}) {
      tick = power * factor;
      if (tick >= rough) break;
    }
    first = std::floor(least / tick);
    count = static_cast<int>(std::max(1.0, std::ceil(most / tick) - first));
  }
  double Tick(int index) const { return (first + index) * tick; }
  std::string Pixel(double value) const {
    return Number(std::lerp(from, to, (value / tick - first) / count));
  }

  double from, to, tick, first;
  int count;
};

std::string Grid(const Axis& x, const Axis& y) {
  std::string svg;
  for (int i = 0; i <= y.count; ++i) {
    const std::string at = y.Pixel(y.Tick(i));
    svg +=
        Text("<line x1=", kLeft, " x2=", kRight, " y1=", at, " y2=", at, " /><text x=", kLeft - 6,
             " y=", at, " dy=4 text-anchor=end>", Number(y.Tick(i)), "</text>");
  }
  for (int i = 0; i <= x.count; ++i) {
    svg += Text("<text x=", x.Pixel(x.Tick(i)), " y=", kBottom + 16, " text-anchor=middle>",
                Number(x.Tick(i)), "</text>");
  }
  return Text(svg, "<text x=", (kLeft + kRight) / 2, " y=", kBottom + 32,
              " text-anchor=middle>step</text>");
}

std::string Chart(const std::string& name, const Curves& curves,
                  const std::vector<std::string>& splits) {
  constexpr const char* kColors[] = {"#d55e00", "#009e73", "#cc79a7", "#e69f00", "#555555"};
  double least = HUGE_VAL, most = -HUGE_VAL, last_step = 1;
  for (const auto& [split, curve] : curves) {
    last_step = std::max(last_step, curve.last.step);
    for (const ReportPage::Point& point : curve.points) {
      least = std::min(least, point.value);
      most = std::max(most, point.value);
    }
  }
  if (least > most) least = most = 0;
  const Axis x(0, last_step, 1, kLeft, kRight), y(least, most, 1e-12, kBottom, kTop);
  std::string svg = Grid(x, y), legend;
  for (const auto& [split, curve] : curves) {
    const size_t place = std::ranges::find(splits, split) - splits.begin();
    const char* color = split == "train" ? "#0072b2" : kColors[place % std::size(kColors)];
    std::string points;
    for (const ReportPage::Point& point : curve.points) {
      points += Text(x.Pixel(point.step), ",", y.Pixel(point.value), " ");
      if (curve.points.size() <= kMostDots)
        svg += Text("<circle r=2.5 fill=", color, " cx=", x.Pixel(point.step),
                    " cy=", y.Pixel(point.value), " />");
    }
    svg += Text("<polyline stroke=", color, " points=\"", points, "\" />");
    legend += Text("<p><span style=\"color:", color, "\">&#9632;</span> ", Escaped(split), ": ",
                   Number(curve.last.value), " at step ", Number(curve.last.step), "</p>");
  }
  return Text("<figure><figcaption>", Escaped(name),
              "</figcaption><svg width=450 height=248 role=img>", svg, "</svg>", legend,
              "</figure>\n");
}

// Each cell is shaded by its share of its row.
std::string Matrix(const Tensor& table, const std::vector<std::string>& class_names,
                   bool is_confusion) {
  const int64_t rows = table.rank() < 2 ? 1 : table.dims()[0],
                columns = rows == 0 ? 0 : table.size() / rows;
  if (std::max(rows, columns) > kLargestTable)
    return Text("<p>Too large to show: ", table.dims(), ".</p>\n");
  const auto header = [&](int64_t index, int64_t count) {
    return Text("<th>",
                count == std::ssize(class_names) ? Escaped(class_names[index]) : Text(index));
  };
  std::string html = Text("<table><tr><th>", is_confusion ? "label &#8595; predicted &#8594;" : "");
  for (int64_t column = 0; column < columns; ++column) html += header(column, columns);
  for (int64_t row = 0; row < rows; ++row) {
    double total = 0;
    for (int64_t column = 0; column < columns; ++column)
      total += std::abs(table.At(row * columns + column));
    html += Text("\n<tr>", header(row, rows));
    for (int64_t column = 0; column < columns; ++column) {
      const double value = table.At(row * columns + column);
      const double shade = std::isnormal(total) ? 0.55 * std::sqrt(std::abs(value) / total) : 0;
      html +=
          Text("<td style=\"background:rgba(0,114,178,", Number(shade, 2), ")\">", Number(value));
    }
  }
  return html + "</table>\n";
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
    html += Text("<p><strong>Warning:</strong> ", Escaped(warning), "</p>\n");
  html += losses + others;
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
