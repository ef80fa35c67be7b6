#include "scull/io/formats/gguf/vocabulary.h"

#include "absl/strings/str_format.h"
#include "scull/io/bytes/errors.h"
#include "scull/io/formats/gguf/merge_ranks.h"

namespace scull::gguf {
namespace {

// These numbers are the format's. llama.cpp finds user-defined tokens in the raw text, and control
// tokens too if it is asked to. It prints user-defined tokens as they are, and hides control
// tokens.
enum TokenType : int32_t { kNormal = 1, kControl = 3, kUserDefined = 4, kUnused = 5, kByte = 6 };

// Scoring a token takes time in the square of its length.
constexpr size_t kLongestMergedToken = 1024;

struct Vocabulary {
  // These two are by id.
  std::vector<std::string> texts;
  std::vector<int32_t> types;
  TokenIds ids;
};

// Whether the id is one of the embedding's rows.
absl::StatusOr<bool> HasRow(const Vocabulary& vocabulary, const std::string& text, const Json& id) {
  if (!id.is_number_unsigned())
    return Damaged("the token ", Shown(text), " has the id ", Shown(id));
  return id.get<uint64_t>() < vocabulary.texts.size();
}

absl::Status Place(const std::string& text, int64_t id, TokenType type, Vocabulary& vocabulary) {
  if (vocabulary.types[id] != kUnused && vocabulary.texts[id] != text)
    return Damaged(Shown(text), " and ", Shown(vocabulary.texts[id]), " both have the id ", id);
  if (const int64_t known = vocabulary.ids.emplace(text, id).first->second; known != id)
    return Damaged("the token ", Shown(text), " has both the ids ", known, " and ", id);
  // llama.cpp ends a token's text there, and then stops if it has become another token's.
  if (text.size() > 1 && text.find('\0') != std::string::npos)
    return NotInLlamaCpp("the token ", Shown(text), ", which holds a zero byte");
  vocabulary.texts[id] = text;
  vocabulary.types[id] = type;
  return {};
}

absl::Status PlaceModelTokens(const Json& tokens, Vocabulary& vocabulary) {
  if (!tokens.is_object() || tokens.empty()) return Damaged("the model has no vocab");
  for (const auto& [text, id] : tokens.items()) {
    SCULL_ASSIGN_OR_RETURN(const bool has_row, HasRow(vocabulary, text, id));
    if (!has_row)
      return InvalidArgument("the token ", Shown(text), " has the id ", Shown(id),
                             ", but config.json's vocab_size is ", vocabulary.texts.size());
    SCULL_RETURN_IF_ERROR(Place(text, id.get<int64_t>(), kNormal, vocabulary));
  }
  return {};
}

// Refuses an added token that is not simply found wherever its text is.
absl::Status CheckMatching(const Json& token, const std::string& text, const TextStages& stages) {
  for (const char* option : {"lstrip", "rstrip", "single_word"}) {
    if (Member(token, option) == true)
      return NotInLlamaCpp("the added token ", Shown(text), ", which has ", option);
  }
  // The normalisers apply to its own text too, so it matches only after a space, or matches spaces.
  const bool is_changed = stages.space_prefix == SpacePrefix::kEachPart ||
                          (!stages.byte_level && text.find(kSpaceMark) != std::string::npos);
  if (is_changed && Member(token, "normalized") == true && Member(token, "special") != true)
    return NotInLlamaCpp("the added token ", Shown(text), ", which is normalized");
  return {};
}

absl::Status PlaceAddedTokens(const Json& tokens, const TextStages& stages,
                              Vocabulary& vocabulary) {
  for (const Json& token : tokens) {
    if (!Member(token, "content").is_string()) return Damaged("an added token is ", Shown(token));
    const auto text = Member(token, "content").get<std::string>();
    SCULL_ASSIGN_OR_RETURN(const bool has_row, HasRow(vocabulary, text, Member(token, "id")));
    if (!has_row) continue;  // Such as Gemma 3's token for images, in a model for text alone.
    SCULL_RETURN_IF_ERROR(CheckMatching(token, text, stages));
    const TokenType type = Member(token, "special") == true ? kControl : kUserDefined;
    SCULL_RETURN_IF_ERROR(Place(text, Member(token, "id").get<int64_t>(), type, vocabulary));
  }
  return {};
}

// llama.cpp needs every token to have a text of its own.
void NameUnusedTokens(Vocabulary& vocabulary) {
  for (size_t id = 0; id < vocabulary.texts.size(); ++id) {
    if (vocabulary.types[id] != kUnused) continue;
    std::string& text = vocabulary.texts[id];
    text = Text("[PAD", id, "]");
    while (vocabulary.ids.contains(text)) text += '_';
  }
}

// A merge is a list of two pieces or, in older files, one text with a space between them.
absl::StatusOr<std::vector<Merge>> ReadMerges(const Json& list) {
  if (!list.is_array()) return Damaged("the model has no list of merges");
  std::vector<Merge> merges;
  for (const Json& merge : list) {
    const std::string text = merge.is_string() ? merge.get<std::string>() : "";
    if (const size_t space = text.find(' '); space != std::string::npos) {
      merges.emplace_back(text.substr(0, space), text.substr(space + 1));
    } else if (merge.is_array() && merge.size() == 2 && merge[0].is_string() &&
               merge[1].is_string()) {
      merges.emplace_back(merge[0].get<std::string>(), merge[1].get<std::string>());
    } else {
      return Damaged("the merge ", Shown(merge), " is not two pieces");
    }
  }
  return merges;
}

// Byte-level text has no plain spaces, so a space can part the two pieces.
std::vector<std::string> MergeTexts(const std::vector<Merge>& merges) {
  std::vector<std::string> texts;
  texts.reserve(merges.size());
  for (const auto& [left, right] : merges) texts.push_back(Text(left, ' ', right));
  return texts;
}

absl::Status MarkByteTokens(Vocabulary& vocabulary) {
  for (int byte = 0; byte < 256; ++byte) {
    const std::string text = absl::StrFormat("<0x%02X>", byte);
    if (const auto token = vocabulary.ids.find(text); token != vocabulary.ids.end()) {
      vocabulary.types[token->second] = kByte;
    } else if (!vocabulary.ids.contains(std::string(1, static_cast<char>(byte)))) {
      return NotInLlamaCpp("byte_fallback without the token ", text);
    }
  }
  return {};
}

// See merge_ranks.h. It also corrects the type of the added tokens that merges make from spaces.
absl::StatusOr<std::vector<float>> ScoreTokens(const std::vector<Merge>& merges,
                                               Vocabulary& vocabulary) {
  const MergeRanks ranks(merges);
  std::vector<float> scores(vocabulary.texts.size(), -static_cast<float>(merges.size()));
  for (const auto& [text, id] : vocabulary.ids) {
    int32_t& type = vocabulary.types[id];
    // Gemma lists its runs of spaces as added tokens, which llama.cpp would print as marks.
    const bool may_be_spaces = type == kUserDefined && text.find(kSpaceMark) != std::string::npos;
    if (type != kNormal && !may_be_spaces) continue;
    if (text.size() > kLongestMergedToken)
      return InvalidArgument("the token ", Shown(text), " has over ", kLongestMergedToken,
                             " bytes");
    const MergeRanks::Outcome outcome = ranks.Apply(text);
    if (outcome.pieces == 2 && type == kNormal)
      return NotInLlamaCpp("the token ", Shown(text),
                           ": no merge joins its two pieces, and llama.cpp would join them");
    if (outcome.pieces != 1) continue;
    type = kNormal;
    if (outcome.last_rank) scores[id] = -static_cast<float>(*outcome.last_rank);
  }
  return scores;
}

}  // namespace

absl::StatusOr<TokenIds> PlanVocabulary(const Json& tokenizer, const TextStages& stages,
                                        Plan& plan) {
  const Json& model = Member(tokenizer, "model");
  Vocabulary vocabulary;
  vocabulary.texts.resize(plan.vocabulary_size);
  vocabulary.types.resize(plan.vocabulary_size, kUnused);
  SCULL_RETURN_IF_ERROR(PlaceModelTokens(Member(model, "vocab"), vocabulary));
  SCULL_RETURN_IF_ERROR(PlaceAddedTokens(Member(tokenizer, "added_tokens"), stages, vocabulary));
  NameUnusedTokens(vocabulary);

  SCULL_ASSIGN_OR_RETURN(const std::vector<Merge> merges, ReadMerges(Member(model, "merges")));
  if (stages.byte_level) {
    plan.keys["tokenizer.ggml.merges"] = MergeTexts(merges);
  } else {
    SCULL_RETURN_IF_ERROR(MarkByteTokens(vocabulary));
    SCULL_ASSIGN_OR_RETURN(plan.keys["tokenizer.ggml.scores"], ScoreTokens(merges, vocabulary));
  }
  plan.keys["tokenizer.ggml.tokens"] = std::move(vocabulary.texts);
  plan.keys["tokenizer.ggml.token_type"] = std::move(vocabulary.types);
  return std::move(vocabulary.ids);
}

}  // namespace scull::gguf
