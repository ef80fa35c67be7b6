// A SequencePool decides what a Generator runs next: which waiting sequence gets which slot of the
// cache, when the cache grows, and whose tokens each run reads.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "scull/estimator/generation/cached_decoder.h"
#include "scull/estimator/generation/sequence.h"

namespace scull {

class SequencePool {
 public:
  // GeneratorOptions and Language explain these.
  struct Limits {
    int64_t most_sequences = 1;
    int64_t longest_piece = 1;
    int64_t context = 1;
  };

  SequencePool(CachedDecoder decoder, const Limits& limits)
      : decoder_(std::move(decoder)), limits_(limits) {}

  // Gives its ticket.
  int64_t Add(Sequence sequence);
  // As Generator::Step. Gives those that have ended, by their tickets.
  std::map<int64_t, Sequence> Step();
  void Cancel(int64_t ticket);
  bool is_empty() const { return waiting_.empty() && running_.empty(); }

  // As Generator::Profile. The pool must be empty.
  absl::StatusOr<PlanSummary> Profile(int64_t past, int64_t tokens, int repeats);

  const CachedDecoder& decoder() const { return decoder_; }

 private:
  static constexpr int64_t kNoSlot = -1;
  struct Running {
    Sequence sequence;
    int64_t slot = kNoSlot;
  };

  // Makes room for this many sequences of this many tokens.
  absl::Status Reserve(int64_t sequences, int64_t tokens);
  // Starts as many waiting sequences as may run.
  void Admit();
  void GiveSlot(Running& running);
  // How many of its tokens its slot lacks; 0 once it has ended.
  int64_t Unread(const Running& running) const;
  // Reads the next `count` tokens of each, in one run.
  void Read(const std::vector<Running*>& group, int64_t count);

  CachedDecoder decoder_;
  Limits limits_;
  // Both are by ticket, and so in the order of arrival.
  std::map<int64_t, Sequence> waiting_;
  std::map<int64_t, Running> running_;
  int64_t next_ticket_ = 0;
};

}  // namespace scull
