#include "scull/estimator/generation/stop_texts.h"

#include <algorithm>

namespace scull {

std::string StopTextFilter::Add(std::string_view piece) {
  if (has_stopped_) return "";
  const std::string text = Finish().append(piece);
  size_t first_stop = std::string::npos;
  for (const std::string& stop : stops_) first_stop = std::min(first_stop, text.find(stop));
  has_stopped_ = first_stop != std::string::npos;
  if (has_stopped_) return text.substr(0, first_stop);

  const auto may_become_stop = [&](std::string_view end) {
    return std::ranges::any_of(stops_, [&](const auto& stop) { return stop.starts_with(end); });
  };
  size_t safe = 0;
  while (safe < text.size() && !may_become_stop(std::string_view(text).substr(safe))) ++safe;
  held_ = text.substr(safe);
  return text.substr(0, safe);
}

}  // namespace scull
