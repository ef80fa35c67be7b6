// TokenTally counts the categories or words of a column, and chooses its vocabulary from them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace scull {

struct TokenTally {
  // Once a feature has very many different tokens, forgets the rarest, to bound memory. `size` is
  // that of the vocabulary, if the user gave one.
  void ForgetRare(std::optional<int64_t> size);
  // Counts each group of equivalent spellings under its most frequent one. Returns an example such
  // as "'Yes' for 'YES'", or nothing if no two were merged.
  std::string MergeSpellings();
  // The most frequent tokens, in the order of their code points. Without a `size`, those that were
  // seen once are dropped if there are many, as most will never be seen again.
  std::vector<std::string> Vocabulary(std::optional<int64_t> size, int64_t default_size) const;

  std::unordered_map<std::string, int64_t> counts;
};

// Puts the names in numeric order if they are all numbers, and returns whether they are.
bool SortIfNumbers(std::vector<std::string>& names);

}  // namespace scull
