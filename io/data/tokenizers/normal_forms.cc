// Unicode's normal forms, a character at a time, so that each keeps its origin. utf8proc has the
// tables.
#include <utf8proc.h>

#include <algorithm>

#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {
namespace {

struct Point {
  utf8proc_int32_t code;
  Span origin;

  // 0 for a character that marks attach to. Marks are kept in the order of their classes.
  int combining_class() const { return utf8proc_get_property(code)->combining_class; }
};

std::vector<Point> Decomposed(const AlignedText& text, bool is_compatible) {
  constexpr int kLongestDecomposition = 18;
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_DECOMPOSE | (is_compatible ? UTF8PROC_COMPAT : 0));
  std::vector<Point> points;
  text.ForCharacters([&](char32_t point, Span bytes) {
    utf8proc_int32_t parts[kLongestDecomposition];
    const utf8proc_ssize_t count = utf8proc_decompose_char(
        static_cast<utf8proc_int32_t>(point), parts, kLongestDecomposition, options, nullptr);
    for (int i = 0; i < std::min<int>(count, kLongestDecomposition); ++i)
      points.push_back({parts[i], text.OriginOf(bytes)});
  });
  const auto is_mark = [](const Point& point) { return point.combining_class() != 0; };
  for (auto marks = points.begin(); marks != points.end();) {
    marks = std::find_if(marks, points.end(), is_mark);
    const auto end = std::find_if_not(marks, points.end(), is_mark);
    std::ranges::stable_sort(marks, end, {}, &Point::combining_class);
    marks = end;
  }
  return points;
}

// Makes `base` the one character that stands for it and `next`, if there is one.
bool Absorbs(Point& base, const Point& next) {
  utf8proc_int32_t pair[] = {base.code, next.code};
  const auto options = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  if (next.code < 0x80 || utf8proc_normalize_utf32(pair, 2, options) != 1) return false;
  base = {pair[0], {base.origin.begin, std::max(base.origin.end, next.origin.end)}};
  return true;
}

// A character joins the last base, unless a mark of its own class or a later one lies between.
std::vector<Point> Composed(const std::vector<Point>& points) {
  std::vector<Point> composed;
  std::optional<size_t> base;
  for (const Point& point : points) {
    const bool reaches_base = base && (*base + 1 == composed.size() ||
                                       composed.back().combining_class() < point.combining_class());
    if (reaches_base && Absorbs(composed[*base], point)) continue;
    if (point.combining_class() == 0) base = composed.size();
    composed.push_back(point);
  }
  return composed;
}

}  // namespace

void ToNormalForm(AlignedText& text, bool is_compatible, bool composes) {
  if (IsAscii(text.text())) return;
  std::vector<Point> points = Decomposed(text, is_compatible);
  if (composes) points = Composed(points);
  text = {};
  for (const Point& point : points) text.Append(point.code, point.origin);
}

}  // namespace scull::tokenizers
