// A StopTextFilter passes on a text that arrives in pieces, up to the first of some stop texts.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace scull {

class StopTextFilter {
 public:
  // None may be empty.
  explicit StopTextFilter(std::vector<std::string> stop_texts) : stops_(std::move(stop_texts)) {}

  // The text that is now known to be before any stop text. An end that may yet become one is held.
  std::string Add(std::string_view piece);
  // What is held, for when no more will come.
  std::string Finish() { return std::exchange(held_, ""); }
  bool has_stopped() const { return has_stopped_; }

 private:
  std::vector<std::string> stops_;
  std::string held_;
  bool has_stopped_ = false;
};

}  // namespace scull
