#include "scull/io/data/splits/split.h"

namespace scull {

std::string ToString(SplitBy by) {
  if (by == SplitBy::kRandom) return "random";
  return by == SplitBy::kTime ? "time" : "group";
}

std::optional<SplitBy> ParseSplitBy(const std::string& name) {
  for (const SplitBy by : {SplitBy::kRandom, SplitBy::kTime, SplitBy::kGroup}) {
    if (ToString(by) == name) return by;
  }
  return std::nullopt;
}

}  // namespace scull
