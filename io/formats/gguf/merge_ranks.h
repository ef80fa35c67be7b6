// Relates the two ways of describing byte-pair encoding.
//
// tokenizer.json ranks pairs of pieces. llama.cpp's SentencePiece has no pairs: it joins any two
// neighbours that spell a token, the token with the best score first. The two agree if each token
// is scored by the pair that completes it when its own text is merged, because no other two pieces
// that spell it can ever be neighbours.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

namespace scull::gguf {

using Merge = std::pair<std::string, std::string>;

class MergeRanks {
 public:
  // The first merge has the best rank, 0. The list must outlive this.
  explicit MergeRanks(const std::vector<Merge>& merges);

  struct Outcome {
    size_t pieces = 0;
    std::optional<int64_t> last_rank;  // Of the last merge, if there was any.
  };
  // Splits UTF-8 text into characters, and merges them for as long as it can.
  Outcome Apply(std::string_view text) const;

 private:
  using Pair = std::pair<std::string_view, std::string_view>;
  struct PairHash {
    size_t operator()(const Pair& pair) const {
      const std::hash<std::string_view> hash;
      return 31 * hash(pair.first) + hash(pair.second);
    }
  };

  std::unordered_map<Pair, int64_t, PairHash> ranks_;
};

}  // namespace scull::gguf
