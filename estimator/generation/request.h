// What a Generator is asked, and what it answers.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "scull/io/data/chat/conversation.h"

namespace scull {

// A text to continue, which gets the tokeniser's start token if it has one; a conversation to
// answer, through the chat template; or the ids to continue, exactly as they are.
using Prompt = std::variant<std::string, Conversation, std::vector<int64_t>>;

// The first five take their defaults from the model's generation_config.json.
struct GenerationOptions {
  // By default its max_new_tokens, or else 1,024.
  std::optional<int64_t> max_tokens = {};
  // Divides the logits; 0 always takes the likeliest token. By default it is 0 unless the file has
  // do_sample, or top_k or top_p is set here. Then it is the file's, or else 1.
  std::optional<double> temperature = {};
  // Draws only from this many of the likeliest tokens; 0 is all of them.
  std::optional<int64_t> top_k = {};
  // Of those, draws only from the fewest that together have this probability.
  std::optional<double> top_p = {};
  // Above 1, makes the tokens of the prompt and of the answer so far less likely.
  std::optional<double> repetition_penalty = {};
  // A draw depends only on the seed, the token's position and the logits.
  int64_t seed = 0;
  // The answer ends before the first of these texts.
  std::vector<std::string> stop_texts = {};
  // These end the answer, as the model's own stop tokens do.
  std::vector<int64_t> stop_ids = {};
  // Goes on past the model's own stop tokens, as a benchmark must.
  bool ignores_model_stop_ids = false;
};

// Gets the answer's text as it comes, in whole UTF-8 characters and never empty. False ends the
// answer. It must not call the generator.
using TextSink = std::function<bool(std::string_view piece)>;

struct GenerationRequest {
  Prompt prompt = {};
  GenerationOptions options = {};
  TextSink on_text = {};  // Optional.
};

enum class StopReason : uint8_t { kStopToken, kStopText, kMaxTokens, kContextFull, kCancelled };
// Such as "stop_token".
std::string ToString(StopReason reason);

struct Answer {
  // The first token comes from reading the prompt, so each rate leaves out the other's work. The
  // prompt's rate also leaves out its reused tokens.
  double prompt_tokens_per_second() const;
  double tokens_per_second() const;

  // What the sink was given. It has no special tokens and no stop text.
  std::string text;
  // All that were generated, with the stop token or those of the stop text.
  std::vector<int64_t> token_ids;
  StopReason stop_reason = StopReason::kStopToken;
  int64_t prompt_tokens = 0;
  // Those at the prompt's start that the cache still held from an earlier request.
  int64_t reused_tokens = 0;
  // The time of the runs that it took part in, up to its first token and after it. Loading and
  // compiling are left out.
  double prompt_seconds = 0, decoding_seconds = 0;
};

}  // namespace scull
