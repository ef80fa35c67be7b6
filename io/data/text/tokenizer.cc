#include "scull/io/data/text/tokenizer.h"

#include <utf8proc.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "scull/io/data/text/unicode.h"

namespace scull {
namespace {

constexpr size_t kLongestWord = 100;  // In characters.
constexpr uint64_t kMaxVocabularyBytes = uint64_t{32} << 20;

struct SpecialTokens {
  std::string padding, unknown, opening, closing;
  std::vector<std::string> others;  // A vocabulary need not have these.
};

SpecialTokens SpecialTokensNamed(const std::string& name) {
  if (name == "mpnet") return {"<pad>", "[UNK]", "<s>", "</s>", {"<mask>", "<unk>"}};
  return {"[PAD]", "[UNK]", "[CLS]", "[SEP]", {"[MASK]"}};
}

utf8proc_category_t CategoryOfPoint(char32_t point) {
  return utf8proc_category(static_cast<utf8proc_int32_t>(point));
}

bool IsSpace(char32_t point) {
  const utf8proc_category_t category = CategoryOfPoint(point);
  return point == '\t' || point == '\n' || point == '\r' ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

bool IsInvisible(char32_t point) {
  const utf8proc_category_t category = CategoryOfPoint(point);
  return category == UTF8PROC_CATEGORY_CC || category == UTF8PROC_CATEGORY_CF ||
         category == UTF8PROC_CATEGORY_CO || point == kReplacementCharacter;
}

bool IsPunctuation(char32_t point) {
  if (point < 0x80) return absl::ascii_ispunct(static_cast<unsigned char>(point));
  const utf8proc_category_t category = CategoryOfPoint(point);
  return category >= UTF8PROC_CATEGORY_PC && category <= UTF8PROC_CATEGORY_PO;
}

// Whether it is in a block of CJK ideographs. The other scripts of Japanese and Korean are not.
bool IsChinese(char32_t point) {
  constexpr std::pair<char32_t, char32_t> kBlocks[] = {
      {0x3400, 0x4DBF},   {0x4E00, 0x9FFF},   {0xF900, 0xFAFF},  {0x20000, 0x2A6DF},
      {0x2A700, 0x2B81F}, {0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}};
  return point >= kBlocks[0].first && std::ranges::any_of(kBlocks, [point](const auto& block) {
           return point >= block.first && point <= block.second;
         });
}

// The text with plain spaces only, a space on each side of a Chinese character, and nothing
// invisible.
std::string Cleaned(std::string_view text) {
  std::string clean;
  for (const char32_t point : CodePoints(text)) {
    const bool is_space = IsSpace(point), stands_alone = IsChinese(point);
    if (is_space || stands_alone) clean += ' ';
    if (!is_space && !IsInvisible(point)) AppendUtf8(point, clean);
    if (stands_alone) clean += ' ';
  }
  return clean;
}

std::string WithoutAccents(std::string_view text) {
  std::string bare;
  for (const char32_t point : CodePoints(Decomposed(text))) {
    if (CategoryOfPoint(point) != UTF8PROC_CATEGORY_MN) AppendUtf8(point, bare);
  }
  return bare;
}

// Splits at spaces and punctuation. A punctuation mark that is kept is a word of its own.
std::vector<std::string> Split(std::string_view clean, bool keeps_punctuation) {
  std::vector<std::string> words;
  bool in_word = false;
  for (const char32_t point : CodePoints(clean)) {
    const bool is_punctuation = IsPunctuation(point), is_letter = !is_punctuation && point != ' ';
    const bool is_kept = is_letter || (is_punctuation && keeps_punctuation);
    if (is_kept && !(in_word && is_letter)) words.emplace_back();
    if (is_kept) AppendUtf8(point, words.back());
    in_word = is_letter;
  }
  return words;
}

bool ContinuesCharacter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0) == 0x80; }

}  // namespace

std::vector<std::string> SplitWords(std::string_view text) {
  return Split(Lowercase(Composed(Cleaned(text))), /*keeps_punctuation=*/false);
}

absl::StatusOr<std::vector<std::string>> ReadVocabulary(const std::string& path,
                                                        FileSystem& files) {
  SCULL_ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxVocabularyBytes, files));
  if (ValidUtf8Length(text) < text.size()) return InvalidArgument(path, " is not UTF-8");
  if (text.starts_with("\uFEFF")) text.erase(0, 3);
  std::vector<std::string> tokens = absl::StrSplit(text, '\n');
  for (std::string& token : tokens) absl::StripTrailingAsciiWhitespace(&token);
  if (tokens.back().empty()) tokens.pop_back();
  return tokens;
}

absl::StatusOr<BertTokenizer> BertTokenizer::Create(const std::vector<std::string>& vocabulary,
                                                    bool lowercase,
                                                    const std::string& special_tokens) {
  const std::string family = special_tokens.empty() ? SpecialTokensOf(vocabulary) : special_tokens;
  if (family != "bert" && family != "mpnet")
    return InvalidArgument("special_tokens is '", family, "', expected bert or mpnet");
  BertTokenizer tokenizer;
  tokenizer.lowercase_ = lowercase;
  for (int64_t id = 0; id < std::ssize(vocabulary); ++id) tokenizer.ids_[vocabulary[id]] = id;
  const SpecialTokens tokens = SpecialTokensNamed(family);
  for (const auto& [token, id] : {std::pair{tokens.padding, &tokenizer.padding_id_},
                                  std::pair{tokens.unknown, &tokenizer.unknown_id_},
                                  std::pair{tokens.opening, &tokenizer.opening_id_},
                                  std::pair{tokens.closing, &tokenizer.closing_id_}}) {
    if (!tokenizer.ids_.contains(token)) {
      return InvalidArgument("the vocabulary has no line ", token, "; expected ",
                             family == "bert" ? "a BERT" : "an MPNet", " vocab.txt");
    }
    *id = tokenizer.ids_.at(token);
    tokenizer.special_tokens_.push_back(token);
  }
  for (const std::string& token : tokens.others) {
    if (tokenizer.ids_.contains(token)) tokenizer.special_tokens_.push_back(token);
  }
  return tokenizer;
}

std::string BertTokenizer::SpecialTokensOf(const std::vector<std::string>& vocabulary) {
  const SpecialTokens mpnet = SpecialTokensNamed("mpnet");
  const std::vector<std::string> start = {mpnet.opening, mpnet.padding, mpnet.closing};
  const bool starts_so = vocabulary.size() >= start.size() &&
                         std::is_permutation(start.begin(), start.end(), vocabulary.begin());
  return starts_so ? "mpnet" : "bert";
}

std::string BertTokenizer::PaddingToken(const std::string& special_tokens) {
  return SpecialTokensNamed(special_tokens).padding;
}

bool BertTokenizer::IsLowercase(const std::vector<std::string>& vocabulary) {
  return std::ranges::none_of(vocabulary, [](const std::string& token) {
    return !token.starts_with('[') && !token.starts_with('<') &&
           std::ranges::any_of(token, absl::ascii_isupper);
  });
}

// Takes the longest piece of the vocabulary that starts the word, again and again; "##" marks a
// piece that continues a word. If some part has no piece, the whole word is the unknown token.
void BertTokenizer::AppendPieces(const std::string& word, std::vector<int64_t>& ids) const {
  const size_t before = ids.size();
  bool is_known = word.size() - std::ranges::count_if(word, ContinuesCharacter) <= kLongestWord;
  for (size_t begin = 0; is_known && begin < word.size();) {
    is_known = false;
    for (size_t end = word.size(); !is_known && end > begin; --end) {
      if (ContinuesCharacter(word[end])) continue;
      const auto found = ids_.find((begin > 0 ? "##" : "") + word.substr(begin, end - begin));
      if (found == ids_.end()) continue;
      ids.push_back(found->second);
      begin = end;
      is_known = true;
    }
  }
  if (is_known) return;
  ids.resize(before);
  ids.push_back(unknown_id_);
}

std::vector<int64_t> BertTokenizer::Encode(std::string_view text, int64_t max_length) const {
  std::vector<int64_t> ids = {opening_id_};
  const int64_t most = std::max<int64_t>(1, max_length - 1);
  while (!text.empty() && std::ssize(ids) < most) {
    // A special token in the text is taken as it stands.
    size_t end = text.size();
    std::string special;
    for (const std::string& token : special_tokens_) {
      if (const size_t at = text.find(token); at < end) {
        end = at;
        special = token;
      }
    }
    std::string clean = Cleaned(text.substr(0, end));
    if (lowercase_) clean = Lowercase(WithoutAccents(clean));
    for (const std::string& word : Split(clean, /*keeps_punctuation=*/true)) {
      if (std::ssize(ids) < most) AppendPieces(word, ids);
    }
    if (!special.empty()) ids.push_back(ids_.at(special));
    text.remove_prefix(end + special.size());
  }
  ids.resize(std::min(std::ssize(ids), most));
  ids.push_back(closing_id_);
  return ids;
}

}  // namespace scull
