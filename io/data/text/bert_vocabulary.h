// Makes the tokeniser of a BERT or an MPNet from its vocab.txt alone.
//
// `special_tokens` is "bert", for [CLS], [SEP] and [PAD], or "mpnet", for <s>, </s> and <pad>.
#pragma once

#include <string>
#include <vector>

#include "scull/io/data/text/tokenizer.h"

namespace scull {

// Reads a vocab.txt, which has one token on each line.
absl::StatusOr<std::vector<std::string>> ReadVocabulary(const std::string& path,
                                                        FileSystem& files = FileSystem::Default());
// The same from the file's contents.
absl::StatusOr<std::vector<std::string>> ParseVocabulary(std::string text, const std::string& path);

// Whether the vocabulary is an uncased model's.
bool IsLowercase(const std::vector<std::string>& vocabulary);
// MPNet's vocabulary has BERT's special tokens too, but starts with its own.
std::string SpecialTokensOf(const std::vector<std::string>& vocabulary);
std::string PaddingToken(const std::string& special_tokens);

// `lowercase` also strips accents. The vocabulary needs the three special tokens and [UNK].
absl::StatusOr<Tokenizer> BertTokenizer(const std::vector<std::string>& vocabulary, bool lowercase,
                                        const std::string& special_tokens);
// The text of the tokenizer.json that says the same.
absl::StatusOr<std::string> BertTokenizerJson(const std::vector<std::string>& vocabulary,
                                              bool lowercase, const std::string& special_tokens);

}  // namespace scull
