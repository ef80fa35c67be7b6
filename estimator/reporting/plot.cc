#include "scull/estimator/reporting/plot.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "absl/strings/str_replace.h"
#include "scull/framework/status.h"

namespace scull {
namespace {

// The size of a chart and the edges of its plotting area, in pixels before it is scaled.
constexpr int kWidth = 400, kHeight = 268;
constexpr int kLeft = 54, kRight = 380, kTop = 26, kBottom = 228;
constexpr int kColours = 6;  // The style sheet has the classes s0 to s5.

std::string ClassOf(int series) { return Text("s", series % kColours); }

// Large numbers are abbreviated, to fit beside the axis.
std::string TickLabel(double value) {
  const double size = std::abs(value);
  if (size >= 1e4 && size < 1e6) return Rounded(value / 1e3) + "k";
  if (size >= 1e6 && size < 1e9) return Rounded(value / 1e6) + "M";
  if (size >= 1e9 && size < 1e12) return Rounded(value / 1e9) + "G";
  return Rounded(value);
}

}  // namespace

std::string Escaped(const std::string& text) {
  return absl::StrReplaceAll(text,
                             {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}});
}

std::string Shortened(const std::string& text) {
  constexpr size_t kFromStart = 50, kFromEnd = 20;  // In characters.
  std::vector<size_t> starts;
  for (size_t i = 0; i < text.size(); ++i) {
    const bool continues_character = (text[i] & 0xc0) == 0x80;
    if (!continues_character) starts.push_back(i);
  }
  if (starts.size() <= kFromStart + kFromEnd + 1) return text;
  return Text(text.substr(0, starts[kFromStart]), "…",
              text.substr(starts[starts.size() - kFromEnd]));
}

std::string Rounded(double value, int digits) {
  const double size = std::abs(value);
  const bool needs_no_fraction = value == std::floor(value) || size >= std::pow(10, digits - 1);
  if (needs_no_fraction && size < 1e9) return Text(std::llround(value));
  if (std::isnan(value)) return "nan";
  char text[32];
  return {text, std::to_chars(text, std::end(text), value, std::chars_format::general, digits).ptr};
}

Plot::Axis::Axis(const AxisSpan& span, double from_pixel, double to_pixel)
    : from_pixel_(from_pixel), to_pixel_(to_pixel) {
  // A label has four digits, so ticks that are closer than this would look alike.
  const double distinct = std::max(std::abs(span.least), std::abs(span.most)) * 1e-3;
  const double rough = std::max({span.most / 6 - span.least / 6, distinct, span.smallest_tick});
  const double power = std::pow(10, std::floor(std::log10(rough)));
  for (const double factor : {1, 2, 5, 10}) {
    tick_ = power * factor;
    if (tick_ >= rough) break;
  }
  first_ = std::floor(span.least / tick_);
  intervals_ = static_cast<int>(std::max(1.0, std::ceil(span.most / tick_) - first_));
}

std::vector<double> Plot::Axis::Ticks() const {
  std::vector<double> ticks;
  for (int i = 0; i <= intervals_; ++i) ticks.push_back((first_ + i) * tick_);
  return ticks;
}

std::string Plot::Axis::Pixel(double value) const {
  return Rounded(std::lerp(from_pixel_, to_pixel_, (value / tick_ - first_) / intervals_));
}

Plot::Plot(const AxisSpan& x, const AxisSpan& y) : x_(x, kLeft, kRight), y_(y, kBottom, kTop) {
  for (const double tick : y_.Ticks()) {
    const std::string at = y_.Pixel(tick);
    svg_ += Text("<path class=grid d=\"M", kLeft, ",", at, "H", kRight, "\"/><text x=", kLeft - 6,
                 " y=", at, " dy=4 text-anchor=end>", TickLabel(tick), "</text>");
  }
  for (const double tick : x_.Ticks()) {
    svg_ += Text("<text x=", x_.Pixel(tick), " y=", kBottom + 17, " text-anchor=middle>",
                 TickLabel(tick), "</text>");
  }
  svg_ += Text("<text x=", (kLeft + kRight) / 2, " y=", kBottom + 34, " text-anchor=middle>",
               Escaped(x.title), "</text><text x=", kLeft, " y=", kTop - 10, ">", Escaped(y.title),
               "</text>");
}

std::string Plot::At(Point point) const { return Text(x_.Pixel(point.x), ",", y_.Pixel(point.y)); }

void Plot::AddLine(const std::vector<Point>& points, int series) {
  svg_ += Text("<polyline class=", ClassOf(series), " points=\"");
  for (const Point point : points) svg_ += Text(At(point), " ");
  svg_ += "\"/>";
}

void Plot::AddGuide(Point from, Point to) {
  svg_ += Text("<path class=guide d=\"M", At(from), "L", At(to), "\"/>");
}

void Plot::AddDot(Point point, int series, double radius) {
  svg_ += Text("<circle class=", ClassOf(series), " r=", Rounded(radius, 2),
               " cx=", x_.Pixel(point.x), " cy=", y_.Pixel(point.y), " />");
}

void Plot::AddCloud(const std::vector<Point>& points, int series) {
  svg_ += "<g class=cloud>";
  for (const Point point : points) AddDot(point, series);
  svg_ += "</g>";
}

void Plot::AddBar(double left, double right, double height, int series) {
  svg_ += Text("<path class=\"bar ", ClassOf(series), "\" d=\"M", At({left, 0}), "V",
               y_.Pixel(height), "H", x_.Pixel(right), "V", y_.Pixel(0), "z\"/>");
}

void Plot::AddKey(const std::string& text, int series) {
  legend_ += Text("<p><span class=", ClassOf(series), ">&#9632;</span> ", Escaped(text), "</p>");
}

void Plot::AddRemark(const std::string& text) {
  legend_ += Text("<p class=remark>", Escaped(text), "</p>");
}

std::string Plot::ToFigure(const std::string& caption) const {
  return Text("<figure><figcaption>", Escaped(caption), "</figcaption><svg viewBox=\"0 0 ", kWidth,
              " ", kHeight, "\" role=img aria-label=\"", Escaped(caption), "\">", svg_, "</svg>",
              legend_, "</figure>\n");
}

}  // namespace scull
