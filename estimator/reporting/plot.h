// A Plot draws one chart of report.html as inline SVG. It scales to the page's width, and takes its
// colours from the page's style sheet, so that it suits a light and a dark page. The functions that
// put text and numbers into the page are here too.
#pragma once

#include <string>
#include <vector>

namespace scull {

// Makes any text safe between tags and in a quoted attribute.
std::string Escaped(const std::string& text);
// The text, or if it is too long for a heading, its start and its end.
std::string Shortened(const std::string& text);
// Whole numbers in full, and others to that many digits.
std::string Rounded(double value, int digits = 4);

struct Point {
  double x = 0, y = 0;
};

// What an axis must cover. It is widened to about five round ticks.
struct AxisSpan {
  std::string title;
  double least = 0, most = 1;
  double smallest_tick = 1e-12;
};

// All text is plain, and is escaped here. All numbers must be finite. Each `series` has a colour.
class Plot {
 public:
  Plot(const AxisSpan& x, const AxisSpan& y);

  void AddLine(const std::vector<Point>& points, int series);
  // A dashed line that shows what to compare with, such as a perfect prediction.
  void AddGuide(Point from, Point to);
  void AddDot(Point point, int series, double radius = 2.5);
  // Many faint dots, whose density shows.
  void AddCloud(const std::vector<Point>& points, int series);
  void AddBar(double left, double right, double height, int series);

  // These add a line below the chart.
  void AddKey(const std::string& text, int series);
  void AddRemark(const std::string& text);

  std::string ToFigure(const std::string& caption) const;

 private:
  class Axis {
   public:
    Axis(const AxisSpan& span, double from_pixel, double to_pixel);
    std::vector<double> Ticks() const;
    std::string Pixel(double value) const;

   private:
    double from_pixel_, to_pixel_;
    double tick_ = 1;
    double first_;  // The lowest tick, as a multiple of `tick_`.
    int intervals_;
  };

  std::string At(Point point) const;

  Axis x_, y_;
  std::string svg_, legend_;
};

}  // namespace scull
