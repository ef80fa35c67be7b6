// A Sequence is one request while it is being answered. It is given the logits for each next token,
// and it chooses the token, streams the text and decides when to stop. It runs no model itself.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "scull/estimator/generation/answer_rules.h"
#include "scull/estimator/generation/request.h"
#include "scull/estimator/generation/stop_texts.h"
#include "scull/io/data/text/text_stream.h"
#include "scull/io/formats/language.h"

namespace scull {

class Sequence {
 public:
  // Refuses bad options, and a prompt that the model cannot read or that leaves no room to answer.
  static absl::StatusOr<Sequence> Start(const GenerationRequest& request, const Language& language,
                                        const ModelDefaults& defaults, int64_t vocabulary);

  // The prompt, and the answer so far.
  const std::vector<int64_t>& tokens() const { return tokens_; }
  // The most that there will ever be.
  int64_t most_tokens() const { return most_tokens_; }

  void NoteReused(int64_t tokens) { answer_.reused_tokens = tokens; }
  // Counts the time of a run that has read some of the tokens. If it read the last, its logits
  // follow, and the sequence gains a token.
  void Advance(double seconds, std::span<const float> logits);
  void Fail(const absl::Status& error) { status_.Update(error); }

  bool has_ended() const { return has_stopped_ || !status_.ok(); }
  absl::StatusOr<Answer> Result() &&;

 private:
  Sequence(std::vector<int64_t> prompt, const AnswerRules& rules, int64_t context, TextStream text,
           TextSink on_text);

  absl::Status Append(int64_t token);
  // False if the sink wants no more.
  bool Give(const std::string& piece);

  std::vector<int64_t> tokens_;
  AnswerRules rules_;
  int64_t most_tokens_;
  TextStream text_;
  StopTextFilter filter_;
  TextSink on_text_;

  Answer answer_;
  bool has_stopped_ = false;
  absl::Status status_;
};

}  // namespace scull
