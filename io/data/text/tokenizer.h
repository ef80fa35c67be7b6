// Splits text into tokens: plain words for a model that learns its own vocabulary, or the word
// pieces that a pretrained BERT or MPNet expects.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "scull/framework/file_system.h"

namespace scull {

// The words of `text`, in lower case and without punctuation. Each Chinese character is a word.
std::vector<std::string> SplitWords(std::string_view text);

// Reads a vocab.txt, which has one token on each line.
absl::StatusOr<std::vector<std::string>> ReadVocabulary(const std::string& path,
                                                        FileSystem& files = FileSystem::Default());

// The WordPiece tokeniser of BERT and MPNet, which gives the ids that Hugging Face's do.
// Thread-safe.
class BertTokenizer {
 public:
  // `lowercase` also strips accents. `special_tokens` is "bert", for [CLS], [SEP] and [PAD], or
  // "mpnet", for <s>, </s> and <pad>; by default it is SpecialTokensOf(vocabulary). The vocabulary
  // needs those three and [UNK].
  static absl::StatusOr<BertTokenizer> Create(const std::vector<std::string>& vocabulary,
                                              bool lowercase,
                                              const std::string& special_tokens = "");
  // Whether the vocabulary is an uncased model's.
  static bool IsLowercase(const std::vector<std::string>& vocabulary);
  // "mpnet" or "bert". MPNet's vocabulary has BERT's special tokens too, but starts with its own.
  static std::string SpecialTokensOf(const std::vector<std::string>& vocabulary);
  // The token that pads a row: "[PAD]" or "<pad>".
  static std::string PaddingToken(const std::string& special_tokens);

  // The opening token, as many pieces as fit in `max_length`, and the closing token.
  std::vector<int64_t> Encode(std::string_view text, int64_t max_length) const;
  int64_t padding_id() const { return padding_id_; }

 private:
  BertTokenizer() = default;
  void AppendPieces(const std::string& word, std::vector<int64_t>& ids) const;

  std::unordered_map<std::string, int64_t> ids_;
  // The special tokens that the vocabulary has.
  std::vector<std::string> special_tokens_;
  int64_t opening_id_ = 0, closing_id_ = 0, padding_id_ = 0, unknown_id_ = 0;
  bool lowercase_ = true;
};

}  // namespace scull
