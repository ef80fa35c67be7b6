// The unigram model gives each token a score, and cuts a word so that the sum of the scores is the
// highest.
#include <algorithm>

#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {
namespace {

class Unigram final : public Model {
 public:
  explicit Unigram(Settings& settings)
      : falls_back_on_bytes_(settings.Get("byte_fallback", false)) {
    for (const auto& [token, score] :
         settings.Get<std::vector<std::pair<std::string, double>>>("vocab")) {
      vocabulary_.Add(token, static_cast<int32_t>(scores_.size()));
      scores_.push_back(score);
    }
    if (scores_.empty()) Refuse("'vocab' is empty");
    constexpr double kUnknownPenalty = 10;
    unknown_score_ = std::ranges::min(scores_) - kUnknownPenalty;
    if (settings.Has("unk_id")) unknown_ = IdIn(settings.Raw("unk_id"));
    if (unknown_ >= std::ssize(scores_)) Refuse("'unk_id' is past the end of the vocabulary");
  }

  void Split(std::string_view word, std::vector<Piece>& pieces) const override {
    for (const auto& [id, bytes] : BestCut(word)) {
      const std::string_view text = word.substr(bytes.begin, bytes.end - bytes.begin);
      const std::optional<int32_t> known = id == unknown_ ? vocabulary_.IdOf(text) : id;
      if (known || !falls_back_on_bytes_ || !AppendBytes(text, bytes, pieces))
        pieces.push_back({known.value_or(id), bytes});
    }
  }

 private:
  static constexpr int32_t kNone = -1;

  // The best way found so far to cut the bytes before some position, by its last token.
  struct Path {
    double score = 0;
    size_t last_begin = 0;
    int32_t last_id = kNone;
  };

  // Unknown characters that follow each other are one piece.
  std::vector<Piece> BestCut(std::string_view word) const {
    std::vector<Path> paths(word.size() + 1);
    for (size_t at = 0; at < word.size();) {
      const size_t character = FirstCharacter(word.substr(at)).bytes;
      const auto offer = [&](int32_t id, size_t length, double score) {
        Path& path = paths[at + length];
        score += paths[at].score;
        if (path.last_id == kNone || score > path.score) path = {score, at, id};
      };
      bool is_known = false;
      vocabulary_.ForStarts("", word.substr(at), [&](int32_t id, size_t length) {
        offer(id, length, scores_[id]);
        is_known |= length == character;
      });
      if (!is_known && unknown_ == kNone)
        Refuse("the text has a character with no token, and the model has no unk_id");
      if (!is_known) offer(unknown_, character, unknown_score_);
      at += character;
    }
    std::vector<Piece> cut;
    for (size_t end = word.size(); end > 0; end = paths[end].last_begin) {
      const Path& path = paths[end];
      if (path.last_id == unknown_ && !cut.empty() && cut.back().id == unknown_) {
        cut.back().bytes.begin = path.last_begin;
      } else {
        cut.push_back({path.last_id, {path.last_begin, end}});
      }
    }
    std::ranges::reverse(cut);
    return cut;
  }

  const bool falls_back_on_bytes_;
  std::vector<double> scores_;
  double unknown_score_;
  int32_t unknown_ = kNone;
};

}  // namespace

std::unique_ptr<const Model> ReadUnigram(Settings& settings) {
  return std::make_unique<Unigram>(settings);
}

}  // namespace scull::tokenizers
