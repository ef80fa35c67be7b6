#include "scull/io/data/column_types/token_tally.h"

#include <algorithm>
#include <map>

#include "scull/framework/status.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/columns/spellings.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

constexpr size_t kFewTokens = 100, kCountedTokens = 100'000;

}  // namespace

void TokenTally::ForgetRare(std::optional<int64_t> size) {
  const size_t limit = std::max<size_t>(kCountedTokens, 4 * size.value_or(0));
  if (counts.size() <= limit) return;
  for (int64_t rare = 1; counts.size() > limit / 2; rare += 1 + rare / 4)
    std::erase_if(counts, [rare](const auto& entry) { return entry.second <= rare; });
}

std::string TokenTally::MergeSpellings() {
  std::vector<std::string> names = NamesOf(counts), spellings;
  std::ranges::sort(names);
  spellings.reserve(names.size());
  for (const std::string& name : names) spellings.push_back(WithoutSlips(Lowercase(name)));
  const bool are_truths = AreTruths(spellings);
  std::map<std::string, std::vector<std::string>> groups;
  for (size_t i = 0; i < names.size(); ++i) {
    const std::optional<bool> truth = are_truths ? TruthOf(spellings[i]) : std::nullopt;
    groups[truth ? Text(*truth) : spellings[i]].push_back(names[i]);
  }
  std::string example;
  for (const auto& [meaning, group] : groups) {
    const std::string& usual = *std::ranges::max_element(
        group, {}, [this](const std::string& name) { return counts.at(name); });
    for (const std::string& name : group) {
      if (name == usual) continue;
      counts[usual] += counts.extract(name).mapped();
      if (example.empty()) example = Text(Quoted(usual), " for ", Quoted(name));
    }
  }
  return example;
}

std::vector<std::string> TokenTally::Vocabulary(std::optional<int64_t> size,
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

bool SortIfNumbers(std::vector<std::string>& names) {
  const auto number = [](const std::string& name) {
    return ParseNumber(name, DecimalMark::kPoint);
  };
  if (!std::ranges::all_of(names, &std::optional<double>::has_value, number)) return false;
  std::ranges::stable_sort(names, {}, number);
  return true;
}

}  // namespace scull
