// A CachedDecoder runs a language model on new tokens only. It keeps the keys and values of the
// tokens that it has read in a cache, which has a slot for each sequence.
#pragma once

#include <cstdint>
#include <set>
#include <span>
#include <utility>
#include <vector>

#include "scull/estimator/generation/decoder_program.h"
#include "scull/executor/executor.h"

namespace scull {

// Tokens that follow those which a slot holds.
struct Piece {
  int64_t slot = 0;
  std::span<const int64_t> tokens;
};

struct NextLogits {
  // For the token that follows a piece.
  std::span<const float> Of(size_t piece) const {
    return logits.data<float>().subspan(piece * logits.dims()[1], logits.dims()[1]);
  }

  Tensor logits;
  double seconds = 0;  // Without compiling.
};

// Each shape of a run compiles a plan, so pieces are padded to one of a few lengths. This is how
// many of the tokens that are waiting to give in the next piece, so that little is padding.
int64_t NextPieceLength(int64_t waiting, int64_t longest);

class CachedDecoder {
 public:
  static absl::StatusOr<CachedDecoder> Create(const ImportedModel& model,
                                              const ExecutorOptions& options);

  // Makes the cache at least this large, and keeps its contents. A new size needs new plans. Memory
  // on the CPU is taken only as tokens are written to it.
  absl::Status Reserve(const CacheSize& least);
  const CacheSize& size() const { return size_; }

  const std::vector<int64_t>& TokensIn(int64_t slot) const { return slots_[slot]; }
  // Forgets all but the slot's first tokens.
  void Truncate(int64_t slot, int64_t count) { slots_[slot].resize(count); }

  // Reads the pieces in one run. Each has a slot of its own and at least one token, and must fit.
  absl::StatusOr<NextLogits> Read(std::span<const Piece> pieces);
  // Times each kernel of that run. The slots stay as they were.
  absl::StatusOr<PlanSummary> Profile(std::span<const Piece> pieces, int repeats);

  int64_t vocabulary() const;
  const Executor& executor() const { return executor_; }

 private:
  CachedDecoder(ImportedModel model, const ExecutorOptions& options)
      : model_(std::move(model)), executor_(options) {}

  absl::StatusOr<TensorMap> FeedsFor(std::span<const Piece> pieces) const;
  // Does the work that only a first run has, so that it is not timed.
  absl::Status Prepare(const TensorMap& feeds);
  // A copy of one of the cache's tables, in the layout of a larger cache.
  absl::StatusOr<Tensor> Enlarged(const std::string& table, const CacheSize& larger) const;

  ImportedModel model_;
  Executor executor_;
  Scope scope_;  // The weights, which share the model's memory, and the cache.
  CacheSize size_;
  DecoderProgram program_;  // For that size.
  std::vector<std::vector<int64_t>> slots_;
  std::set<Ints> compiled_shapes_;  // Of that program.
  bool has_read_weights_ = false;
};

}  // namespace scull
