// A Generator answers prompts with a language model. docs/reference/generation.md is the guide.
//
// It shares the model's weights, and owns a cache of keys and values with a slot for each sequence
// that it is answering. A step gives each of those its next token, in one run of the model, and
// sequences may join and leave between steps. A slot keeps its tokens after its answer has ended,
// so a prompt that starts with them, as a chat's next turn does, is read only from there on.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "scull/estimator/generation/request.h"
#include "scull/executor/executor.h"
#include "scull/io/formats/imported_model.h"
#include "scull/io/formats/language.h"

namespace scull {

struct GeneratorOptions {
  // Here passes.packed_bytes is 0 by default, so that the weights are in memory only once.
  // DefaultPrecision (settings/precision.h) gives the precision that the command would choose.
  ExecutorOptions executor = {};
  // How many are answered at once, up to 1,024. Others wait for their turn.
  int64_t most_sequences = 16;
  // A longer prompt is read in pieces, between which the other sequences go on.
  int64_t longest_piece = 512;
};

struct FinishedRequest {
  int64_t ticket = 0;
  absl::StatusOr<Answer> answer;
};

// The logits have the same bits on any number of threads. Other sequences, earlier requests and the
// cutting of a prompt change them only within rounding. Not thread-safe.
class Generator {
 public:
  // The model is a decoder with a tokeniser, such as LoadLanguageModel gives.
  static absl::StatusOr<Generator> Create(const ImportedModel& model,
                                          const GeneratorOptions& options = {});
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  // These two return when all is answered, and need an idle generator. A bad request fails the call
  // before anything is generated. A prompt that fills the model's context is OutOfRange.

  absl::StatusOr<Answer> Generate(const GenerationRequest& request);
  absl::StatusOr<std::vector<Answer>> GenerateAll(const std::vector<GenerationRequest>& requests);

  // These are for a caller whose requests come and go, such as a server.

  // Checks the request and queues it. Gives a ticket; they count up from 0.
  absl::StatusOr<int64_t> Add(const GenerationRequest& request);
  // Reads about one piece's worth of prompts, and gives a token to each sequence whose prompt has
  // been read. Returns the requests that have ended or failed.
  std::vector<FinishedRequest> Step();
  // Forgets a request that has not been returned yet.
  void Cancel(int64_t ticket);
  bool is_idle() const;

  // Executor::Profile for the run that reads `tokens` new tokens after `past` earlier ones. It
  // needs an idle generator.
  absl::StatusOr<PlanSummary> Profile(int64_t past, int64_t tokens, int repeats);

  const Language& language() const;
  const Executor& executor() const;

 private:
  class Impl;
  explicit Generator(std::unique_ptr<Impl> impl);

  std::unique_ptr<Impl> impl_;
};

}  // namespace scull
