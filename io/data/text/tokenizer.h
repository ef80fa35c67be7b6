// A Tokenizer turns text into the ids that a pretrained model expects, and back. It reads the
// tokenizer.json of a Hugging Face model, and gives the ids that the `tokenizers` package does.
//
// A text goes through five stages, each of which the file describes. Added tokens, such as [MASK],
// are cut out first. What is left is normalised, and split into words. A model cuts each word into
// tokens, and a template puts special tokens around them.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "scull/framework/file_system.h"
#include "scull/io/data/text/token.h"

namespace scull {

// Copies share their tables. Thread-safe.
class Tokenizer {
 public:
  // A stage or a setting that Scull does not know is refused by name.
  static absl::StatusOr<Tokenizer> FromJson(std::string_view json);
  // `path` is a tokenizer.json of at most 256 MiB.
  static absl::StatusOr<Tokenizer> Load(const std::string& path,
                                        FileSystem& files = FileSystem::Default());

  // A text may have up to 64 MiB. A byte that is not UTF-8 counts as the character U+FFFD.
  absl::StatusOr<std::vector<Token>> Encode(std::string_view text,
                                            const EncodeOptions& options = {}) const;
  absl::StatusOr<std::vector<Token>> EncodePair(std::string_view first, std::string_view second,
                                                const EncodeOptions& options = {}) const;
  // An id that no token has is passed over, since a model may have more rows than there are tokens.
  absl::StatusOr<std::string> Decode(std::span<const int64_t> ids,
                                     bool keeps_special_tokens = false) const;

  std::optional<int64_t> IdOf(std::string_view token) const;
  // The token as the file spells it, such as "##ing".
  std::optional<std::string> TokenOf(int64_t id) const;
  // One more than the largest id, which is how many rows a model's table needs.
  int64_t size() const;

 private:
  struct Stages;
  explicit Tokenizer(std::shared_ptr<const Stages> stages) : stages_(std::move(stages)) {}

  std::shared_ptr<const Stages> stages_;
};

std::vector<int64_t> IdsOf(const std::vector<Token>& tokens);

}  // namespace scull
