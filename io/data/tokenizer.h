// From text to tokens.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "scull/framework/file_system.h"

namespace scull {

// In lower case and without punctuation. Each Chinese character is a word.
std::vector<std::string> SplitWords(std::string_view text);

// A vocab.txt: one token on each line.
absl::StatusOr<std::vector<std::string>> ReadVocabulary(const std::string& path,
                                                        FileSystem& files = FileSystem::Default());

// BERT's WordPiece tokeniser, which gives the ids that Hugging Face's does. Thread-safe.
class BertTokenizer {
 public:
  // Needs the tokens [PAD], [UNK], [CLS] and [SEP]. `lowercase` also strips accents.
  static absl::StatusOr<BertTokenizer> Create(const std::vector<std::string>& vocabulary,
                                              bool lowercase);
  // Whether the vocabulary is an uncased model's.
  static bool IsLowercase(const std::vector<std::string>& vocabulary);

  // [CLS], as many pieces as fit in `max_length`, and [SEP].
  std::vector<int64_t> Encode(std::string_view text, int64_t max_length) const;
  int64_t padding_id() const { return ids_.at("[PAD]"); }

 private:
  BertTokenizer() = default;
  void AppendPieces(const std::string& word, std::vector<int64_t>& ids) const;

  std::unordered_map<std::string, int64_t> ids_;
  bool lowercase_ = true;
};

}  // namespace scull
