#include "scull/estimator/generation/request.h"

namespace scull {
namespace {

double Rate(int64_t tokens, double seconds) {
  return seconds > 0 ? static_cast<double>(tokens) / seconds : 0;
}

}  // namespace

std::string ToString(StopReason reason) {
  switch (reason) {
    case StopReason::kStopToken:
      return "stop_token";
    case StopReason::kStopText:
      return "stop_text";
    case StopReason::kMaxTokens:
      return "max_tokens";
    case StopReason::kContextFull:
      return "context_full";
    case StopReason::kCancelled:
      return "cancelled";
  }
  return "unknown";
}

double Answer::prompt_tokens_per_second() const {
  return Rate(prompt_tokens - reused_tokens, prompt_seconds);
}

double Answer::tokens_per_second() const {
  const int64_t tokens = std::ssize(token_ids);
  return tokens > 1 ? Rate(tokens - 1, decoding_seconds) : Rate(tokens, prompt_seconds);
}

}  // namespace scull
