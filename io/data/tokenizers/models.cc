// What the models share, the choice among them, and WordPiece.
#include "scull/io/data/tokenizers/stages.h"

namespace scull::tokenizers {
namespace {

// BERT's model takes the longest token that starts the word, again and again. A prefix marks the
// tokens that continue a word. If some part has no token, the whole word is the unknown token.
class WordPiece final : public Model {
 public:
  explicit WordPiece(Settings& settings)
      : prefix_(settings.Get<std::string>("continuing_subword_prefix", "##")),
        most_characters_(settings.Get<size_t>("max_input_chars_per_word", 100)) {
    if (!settings.Get("max_input_chars_per_word", nlohmann::json(0U)).is_number_unsigned())
      Refuse("'max_input_chars_per_word' is not a whole number");
    vocabulary_ = Vocabulary::Of(settings.Raw("vocab"));
    const auto unknown = settings.Get<std::string>("unk_token");
    if (!vocabulary_.IdOf(unknown))
      Refuse("the unk_token '", unknown, "' is not in the vocabulary");
    unknown_ = *vocabulary_.IdOf(unknown);
  }

  void Split(std::string_view word, std::vector<Piece>& pieces) const override {
    const size_t before = pieces.size();
    const bool is_too_long =
        word.size() > most_characters_ && CodePoints(word).size() > most_characters_;
    if (!is_too_long && AppendKnown(word, pieces)) return;
    pieces.resize(before);
    pieces.push_back({unknown_, {0, word.size()}});
  }

 private:
  bool AppendKnown(std::string_view word, std::vector<Piece>& pieces) const {
    for (size_t at = 0; at < word.size(); at = pieces.back().bytes.end) {
      std::optional<Piece> longest;
      vocabulary_.ForStarts(at > 0 ? std::string_view(prefix_) : "", word.substr(at),
                            [&](int32_t id, size_t length) { longest = {id, {at, at + length}}; });
      if (!longest) return false;
      pieces.push_back(*longest);
    }
    return true;
  }

  const std::string prefix_;
  const size_t most_characters_;
  int32_t unknown_;
};

// Older files do not name the type.
std::string TypeOf(Settings& settings) {
  if (settings.Has("type")) return settings.Get<std::string>("type");
  if (settings.Has("merges")) return "BPE";
  if (settings.Raw("vocab").is_array()) return "Unigram";
  return settings.Has("continuing_subword_prefix") ? "WordPiece" : "WordLevel";
}

}  // namespace

bool Model::AppendBytes(std::string_view text, Span bytes, std::vector<Piece>& pieces) const {
  std::vector<Piece> spelled;
  for (const unsigned char byte : text) {
    constexpr char kDigits[] = "0123456789ABCDEF";
    const std::optional<int32_t> id =
        vocabulary_.IdOf(std::string{'<', '0', 'x', kDigits[byte / 16], kDigits[byte % 16], '>'});
    if (!id) return false;
    spelled.push_back({*id, bytes});
  }
  pieces.insert(pieces.end(), spelled.begin(), spelled.end());
  return true;
}

std::unique_ptr<const Model> ReadModel(Settings& settings) {
  const std::string type = TypeOf(settings);
  if (type == "BPE") return ReadBytePairs(settings);
  if (type == "Unigram") return ReadUnigram(settings);
  if (type != "WordPiece") Refuse("Scull does not know the type '", type, "'");
  return std::make_unique<WordPiece>(settings);
}

}  // namespace scull::tokenizers
