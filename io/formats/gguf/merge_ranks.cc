#include "scull/io/formats/gguf/merge_ranks.h"

namespace scull::gguf {
namespace {

bool ContinuesCharacter(char byte) { return (byte & 0xc0) == 0x80; }

std::vector<std::string_view> Characters(std::string_view text) {
  std::vector<std::string_view> characters;
  while (!text.empty()) {
    size_t size = 1;
    while (size < text.size() && ContinuesCharacter(text[size])) ++size;
    characters.push_back(text.substr(0, size));
    text.remove_prefix(size);
  }
  return characters;
}

}  // namespace

MergeRanks::MergeRanks(const std::vector<Merge>& merges) {
  int64_t rank = 0;
  for (const auto& [left, right] : merges) ranks_[{left, right}] = rank++;
}

MergeRanks::Outcome MergeRanks::Apply(std::string_view text) const {
  std::vector<std::string_view> pieces = Characters(text);
  std::optional<int64_t> last_rank;
  while (true) {
    std::optional<int64_t> best_rank;
    size_t best = 0;
    for (size_t i = 0; i + 1 < pieces.size(); ++i) {
      const auto merge = ranks_.find(std::pair(pieces[i], pieces[i + 1]));
      if (merge == ranks_.end() || (best_rank && *best_rank <= merge->second)) continue;
      best_rank = merge->second;
      best = i;
    }
    if (!best_rank) return {pieces.size(), last_rank};
    pieces[best] = {pieces[best].data(), pieces[best].size() + pieces[best + 1].size()};
    pieces.erase(pieces.begin() + static_cast<std::ptrdiff_t>(best) + 1);
    last_rank = best_rank;
  }
}

}  // namespace scull::gguf
