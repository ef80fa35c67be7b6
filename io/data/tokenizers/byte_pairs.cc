// Byte-pair encoding starts with a token for each character of a word. It then merges neighbours
// for as long as it can, always the pair that comes first in the file's list, and of equal pairs
// the leftmost.
#include <algorithm>
#include <queue>

#include "absl/strings/str_split.h"
#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {
namespace {

class BytePairs final : public Model {
 public:
  explicit BytePairs(Settings& settings)
      : prefix_(settings.Get<std::string>("continuing_subword_prefix", "")),
        suffix_(settings.Get<std::string>("end_of_word_suffix", "")),
        fuses_unknown_(settings.Get("fuse_unk", false)),
        falls_back_on_bytes_(settings.Get("byte_fallback", false)),
        takes_whole_words_(settings.Get("ignore_merges", false)) {
    if (settings.Get("dropout", 0.0) != 0)
      Refuse("'dropout' is set, which makes the tokens random");
    vocabulary_ = Vocabulary::Of(settings.Raw("vocab"));
    if (settings.Has("unk_token")) unknown_ = settings.Get<std::string>("unk_token");
    if (!settings.Raw("merges").is_array()) Refuse("'merges' is not a list");
    for (int32_t rank = 0; const nlohmann::json& pair : settings.Raw("merges"))
      AddMerge(pair, rank++);
  }

  void Split(std::string_view word, std::vector<Piece>& pieces) const override {
    if (const std::optional<int32_t> whole =
            takes_whole_words_ ? vocabulary_.IdOf(word) : std::nullopt)
      return pieces.push_back({*whole, {0, word.size()}});
    std::vector<Piece> symbols = CharactersOf(word);
    MergeAll(symbols);
    std::ranges::copy_if(symbols, std::back_inserter(pieces),
                         [](const Piece& symbol) { return symbol.id != kGone; });
  }

 private:
  static constexpr int32_t kGone = -1;  // The id of a symbol that has joined the one before it.

  struct Merge {
    int32_t rank, id;
  };

  static uint64_t KeyOf(int32_t left, int32_t right) {
    return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
  }

  int32_t RequiredId(const std::string& token) const {
    const std::optional<int32_t> id = vocabulary_.IdOf(token);
    if (!id) Refuse("the token '", token, "' is not in the vocabulary");
    return *id;
  }

  // A pair is a list of two tokens, or in older files one text with a space between them.
  void AddMerge(const nlohmann::json& pair, int32_t rank) {
    // The heading of a merges.txt is sometimes copied along.
    if (pair.is_string() && pair.get<std::string>().starts_with("#version")) return;
    const std::vector<std::string> parts =
        pair.is_string() ? std::vector<std::string>(absl::StrSplit(pair.get<std::string>(), ' '))
                         : pair.get<std::vector<std::string>>();
    if (parts.size() != 2 || parts[1].size() < prefix_.size())
      Refuse("merge ", rank + 1, " is not a pair of tokens");
    for (const std::string& part : parts) {
      if (!vocabulary_.IdOf(part))
        Refuse("merge ", rank + 1, " has the unknown token '", part, "'");
    }
    merges_[KeyOf(RequiredId(parts[0]), RequiredId(parts[1]))] = {
        rank, RequiredId(parts[0] + parts[1].substr(prefix_.size()))};
  }

  // A character that has no token, and no unknown token to stand for it, is left out.
  std::vector<Piece> CharactersOf(std::string_view word) const {
    std::vector<Piece> symbols;
    bool follows_unknown = false;
    for (Span bytes; bytes.end < word.size(); bytes.begin = bytes.end) {
      bytes.end += FirstCharacter(word.substr(bytes.begin)).bytes;
      std::string token = bytes.begin > 0 ? prefix_ : "";
      token += word.substr(bytes.begin, bytes.end - bytes.begin);
      if (bytes.end == word.size()) token += suffix_;
      const std::optional<int32_t> id = vocabulary_.IdOf(token);
      if (id) symbols.push_back({*id, bytes});
      const bool is_unknown =
          !id && !(falls_back_on_bytes_ && AppendBytes(token, bytes, symbols)) && unknown_;
      if (is_unknown && follows_unknown && fuses_unknown_) {
        symbols.back().bytes.end = bytes.end;
      } else if (is_unknown) {
        symbols.push_back({RequiredId(*unknown_), bytes});
      }
      follows_unknown = is_unknown;
    }
    return symbols;
  }

  // The symbols form a linked list, and a queue holds the merges that were possible when they were
  // found.
  void MergeAll(std::vector<Piece>& symbols) const {
    const int count = static_cast<int>(symbols.size());
    std::vector<int> next(count), previous(count);
    using Candidate = std::pair<int32_t, int>;  // A rank, and the position of the left symbol.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    const auto merge_at = [&](int left) -> const Merge* {
      if (left < 0 || next[left] == count || symbols[left].id == kGone) return nullptr;
      const auto found = merges_.find(KeyOf(symbols[left].id, symbols[next[left]].id));
      return found == merges_.end() ? nullptr : &found->second;
    };
    const auto offer = [&](int left) {
      if (const Merge* merge = merge_at(left)) queue.emplace(merge->rank, left);
    };
    for (int i = 0; i < count; ++i) {
      previous[i] = i - 1;
      next[i] = i + 1;
      offer(i);
    }
    while (!queue.empty()) {
      const auto [rank, left] = queue.top();
      queue.pop();
      const Merge* merge = merge_at(left);
      if (merge == nullptr || merge->rank != rank) continue;
      const int right = next[left];
      symbols[left] = {merge->id, {symbols[left].bytes.begin, symbols[right].bytes.end}};
      symbols[right].id = kGone;
      next[left] = next[right];
      if (next[left] < count) previous[next[left]] = left;
      offer(previous[left]);
      offer(left);
    }
  }

  // They mark a token that continues a word, and one that ends it.
  const std::string prefix_, suffix_;
  const bool fuses_unknown_, falls_back_on_bytes_, takes_whole_words_;
  std::optional<std::string> unknown_;
  std::unordered_map<uint64_t, Merge> merges_;
};

}  // namespace

std::unique_ptr<const Model> ReadBytePairs(Settings& settings) {
  return std::make_unique<BytePairs>(settings);
}

}  // namespace scull::tokenizers
