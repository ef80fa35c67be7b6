#include "scull/estimator/generation/sequence_pool.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <ranges>

namespace scull {
namespace {

// A new sequence has room for this much of its answer, so that few answers pause while the cache
// grows, and a high limit takes no memory before it is reached.
constexpr int64_t kRoomForAnswer = 768;
constexpr int64_t kLeastCapacity = 256;

// Sizes double, because each new one compiles the plans again.
int64_t RoundedUp(int64_t size, int64_t most) {
  return std::min(static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(size))), most);
}

// The prompt's last token is always read, since its logits are needed.
int64_t ReusableTokens(const std::vector<int64_t>& cached, const std::vector<int64_t>& prompt) {
  const int64_t shared = std::ranges::mismatch(cached, prompt).in1 - cached.begin();
  return std::min(shared, std::ssize(prompt) - 1);
}

}  // namespace

int64_t SequencePool::Add(Sequence sequence) {
  waiting_.emplace(next_ticket_, std::move(sequence));
  return next_ticket_++;
}

void SequencePool::Cancel(int64_t ticket) {
  waiting_.erase(ticket);
  running_.erase(ticket);
}

std::map<int64_t, Sequence> SequencePool::Step() {
  Admit();
  std::vector<Running*> decoding;
  int64_t prompt_tokens = 0;
  for (Running& running : running_ | std::views::values) {
    if (Unread(running) == 1) {
      decoding.push_back(&running);
    } else if (Unread(running) > 1 && prompt_tokens < limits_.longest_piece) {
      const int64_t count = NextPieceLength(Unread(running), limits_.longest_piece);
      Read({&running}, count);
      prompt_tokens += count;
    }
  }
  if (!decoding.empty()) Read(decoding, 1);

  std::map<int64_t, Sequence> ended;
  for (auto& [ticket, running] : running_) {
    if (running.sequence.has_ended()) ended.emplace(ticket, std::move(running.sequence));
  }
  for (const int64_t ticket : ended | std::views::keys) running_.erase(ticket);
  return ended;
}

absl::Status SequencePool::Reserve(int64_t sequences, int64_t tokens) {
  const CacheSize size{RoundedUp(sequences, limits_.most_sequences),
                       RoundedUp(std::max(tokens, kLeastCapacity), limits_.context)};
  return WithContext(decoder_.Reserve(size), "the cache of keys and values");
}

void SequencePool::Admit() {
  std::vector<Running*> admitted;
  int64_t room = 0;
  while (!waiting_.empty() && std::ssize(running_) < limits_.most_sequences) {
    auto first = waiting_.extract(waiting_.begin());
    Sequence& sequence = first.mapped();
    room = std::max(
        room, std::min(sequence.most_tokens(), std::ssize(sequence.tokens()) + kRoomForAnswer));
    admitted.push_back(&running_.emplace(first.key(), Running{std::move(sequence)}).first->second);
  }
  if (admitted.empty()) return;
  const absl::Status reserved = Reserve(std::ssize(running_), room);
  for (Running* running : admitted) {
    if (reserved.ok()) GiveSlot(*running);
    running->sequence.Fail(reserved);
  }
}

// It takes the free slot where it reuses the most and overwrites the least, so that a new chat does
// not throw out another's turns for the sake of the few tokens that they share.
void SequencePool::GiveSlot(Running& running) {
  std::vector<bool> is_taken(decoder_.size().slots);
  for (const Running& other : running_ | std::views::values) {
    if (other.slot != kNoSlot) is_taken[other.slot] = true;
  }
  const std::vector<int64_t>& prompt = running.sequence.tokens();
  int64_t best_gain = std::numeric_limits<int64_t>::min();
  for (int64_t slot = 0; slot < std::ssize(is_taken); ++slot) {
    if (is_taken[slot]) continue;
    const int64_t reused = ReusableTokens(decoder_.TokensIn(slot), prompt);
    const int64_t gain = reused - (std::ssize(decoder_.TokensIn(slot)) - reused);
    if (gain <= best_gain) continue;
    best_gain = gain;
    running.slot = slot;
  }
  const int64_t reused = ReusableTokens(decoder_.TokensIn(running.slot), prompt);
  decoder_.Truncate(running.slot, reused);
  running.sequence.NoteReused(reused);
}

int64_t SequencePool::Unread(const Running& running) const {
  if (running.sequence.has_ended()) return 0;
  return std::ssize(running.sequence.tokens()) - std::ssize(decoder_.TokensIn(running.slot));
}

void SequencePool::Read(const std::vector<Running*>& group, int64_t count) {
  std::vector<Piece> pieces;
  int64_t longest = 0;
  for (const Running* running : group) {
    const int64_t past = std::ssize(decoder_.TokensIn(running->slot));
    pieces.push_back({running->slot, std::span(running->sequence.tokens()).subspan(past, count)});
    longest = std::max(longest, past + count);
  }
  const absl::Status reserved = Reserve(1, longest);
  const absl::StatusOr<NextLogits> next = reserved.ok() ? decoder_.Read(pieces) : reserved;
  for (size_t i = 0; i < group.size(); ++i) {
    Sequence& sequence = group[i]->sequence;
    if (next.ok()) {
      sequence.Advance(next->seconds,
                       Unread(*group[i]) == 0 ? next->Of(i) : std::span<const float>());
    } else {
      sequence.Fail(next.status());
    }
  }
}

absl::StatusOr<PlanSummary> SequencePool::Profile(int64_t past, int64_t tokens, int repeats) {
  if (past < 0 || tokens < 1 || tokens > limits_.context - past) {
    return InvalidArgument("cannot read ", tokens, " tokens after ", past, " in a context of ",
                           limits_.context);
  }
  SCULL_RETURN_IF_ERROR(Reserve(1, past + tokens));
  // The time does not depend on which tokens they are, so those that the first slot holds will do.
  const std::vector<int64_t> zeros(past + tokens);
  const auto held = [&] { return std::ssize(decoder_.TokensIn(0)); };
  decoder_.Truncate(0, std::min(held(), past));
  while (held() < past) {
    const Piece filling{0, std::span(zeros).first(std::min(past - held(), limits_.longest_piece))};
    SCULL_RETURN_IF_ERROR(decoder_.Read({&filling, 1}).status());
  }
  const Piece timed{0, std::span(zeros).first(tokens)};
  return decoder_.Profile({&timed, 1}, repeats);
}

}  // namespace scull
