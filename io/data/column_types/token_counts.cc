#include "scull/io/data/column_types/token_counts.h"

#include <algorithm>

namespace scull {
namespace {

constexpr size_t kFewTokens = 100, kCountedTokens = 100'000;

}  // namespace

void TokenCounts::ForgetRare(std::optional<int64_t> size) {
  const size_t limit = std::max<size_t>(kCountedTokens, 4 * size.value_or(0));
  if (counts.size() <= limit) return;
  for (int64_t rare = 1; counts.size() > limit / 2; rare += 1 + rare / 4)
    std::erase_if(counts, [rare](const auto& entry) { return entry.second <= rare; });
}

std::vector<std::string> TokenCounts::Vocabulary(std::optional<int64_t> size,
                                                 int64_t default_size) const {
  const int64_t least = counts.size() > kFewTokens && !size ? 2 : 1;
  std::vector<std::pair<int64_t, std::string>> ranked;
  for (const auto& [token, count] : counts) {
    if (count >= least) ranked.emplace_back(-count, token);
  }
  std::ranges::sort(ranked);
  ranked.resize(std::clamp<int64_t>(size.value_or(default_size), 0, std::ssize(ranked)));
  std::vector<std::string> tokens;
  tokens.reserve(ranked.size());
  for (auto& [count, token] : ranked) tokens.push_back(std::move(token));
  std::ranges::sort(tokens);
  return tokens;
}

}  // namespace scull
