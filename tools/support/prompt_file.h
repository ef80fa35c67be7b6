// Makes the requests of `scull generate`, from a typed text or from the lines of --input.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "scull/estimator/generation/request.h"

namespace scull {

// What the command line says about every request.
struct RequestStyle {
  // The messages that start a chat.
  std::vector<ChatMessage> Opening() const;
  // For a user's message or, if `is_raw`, a text to continue.
  absl::StatusOr<GenerationRequest> For(const std::string& text) const;

  bool is_raw = false;
  std::optional<std::string> system;
  GenerationOptions options;
};

struct NumberedRequest {
  int64_t line = 0;  // From 1.
  GenerationRequest request;
};

// Each line that is not blank is a JSON object with "messages" or else a "prompt", and perhaps a
// "seed". If the last message is the assistant's, it is the one to answer anew, and is left out. An
// error names its line.
absl::StatusOr<std::vector<NumberedRequest>> ParsePromptLines(std::string_view text,
                                                              const RequestStyle& style);

}  // namespace scull
