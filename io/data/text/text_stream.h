// A TextStream turns a model's ids into text while they are being generated.
//
// Decoding each id alone would be wrong: one character may take several ids, and whether a token
// starts with a space depends on what is before it. So the stream decodes each id together with a
// few earlier ones, and gives only what no later id can change.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/io/data/text/tokenizer.h"

namespace scull {

// The pieces that Add and Finish give are whole UTF-8 characters, and together they are what
// Tokenizer::Decode gives for all the ids. The time is linear in the number of ids.
class TextStream {
 public:
  explicit TextStream(Tokenizer tokenizer, bool keeps_special_tokens = false)
      : tokenizer_(std::move(tokenizer)), keeps_special_tokens_(keeps_special_tokens) {}

  // The text that `id` settles, which may be empty. A run of byte tokens such as <0xE2> is held
  // until it ends, because one bad byte makes all of the run unreadable. Fails if the tokeniser's
  // decoder rewrites text that was already given, as one that replaces across tokens may.
  absl::StatusOr<std::string> Add(int64_t id);
  // The text that is still held. The stream can then start on a new text.
  absl::StatusOr<std::string> Finish();

 private:
  // Whether Decode passes over the id, as it does over unknown ones and may over special ones.
  absl::StatusOr<bool> IsPassedOver(int64_t id) const;
  // The text of the window that has not been given yet.
  absl::StatusOr<std::string> Ungiven() const;

  Tokenizer tokenizer_;
  bool keeps_special_tokens_;
  std::vector<int64_t> window_;  // The latest ids, without those that are passed over.
  std::string given_;            // The start of the window's text that counts as given.
};

}  // namespace scull
