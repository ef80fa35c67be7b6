#include "scull/estimator/generation/cached_decoder.h"

#include <algorithm>
#include <bit>
#include <chrono>

namespace scull {
namespace {

int64_t PowerOfTwoFor(int64_t count) {
  return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(count)));
}

int64_t PaddedLength(int64_t tokens) {
  constexpr int64_t kShortestPiece = 16;
  return tokens == 1 ? 1 : PowerOfTwoFor(std::max(tokens, kShortestPiece));
}

}  // namespace

int64_t NextPieceLength(int64_t waiting, int64_t longest) {
  if (waiting >= longest) return longest;
  // Up to here, padding costs less than a second run.
  constexpr int64_t kShort = 64;
  const int64_t padded = PaddedLength(waiting);
  return padded <= kShort || 4 * waiting > 3 * padded ? waiting : padded / 2;
}

absl::StatusOr<CachedDecoder> CachedDecoder::Create(const ImportedModel& model,
                                                    const ExecutorOptions& options) {
  CachedDecoder decoder(model, options);
  SCULL_ASSIGN_OR_RETURN(decoder.program_, DecoderProgram::Build(model, decoder.size_));
  // On the CPU, the startup program shares the weights and does not copy them.
  const Executor starter({.threads = options.threads, .host_arena = options.host_arena});
  SCULL_RETURN_IF_ERROR(
      starter.Run(decoder.program_.programs.startup, {}, {}, decoder.scope_).status());
  SCULL_RETURN_IF_ERROR(decoder.executor_.Run(Program(), {}, {}, Scope()).status());
  decoder.slots_.resize(decoder.size_.slots);
  return decoder;
}

int64_t CachedDecoder::vocabulary() const {
  return program_.programs.main.FindVar(program_.logits)->type.shape[1].value();
}

absl::Status CachedDecoder::Reserve(const CacheSize& least) {
  const CacheSize larger{std::max(size_.slots, least.slots),
                         std::max(size_.capacity, least.capacity)};
  if (larger == size_) return {};
  SCULL_ASSIGN_OR_RETURN(DecoderProgram program, DecoderProgram::Build(model_, larger));
  TensorMap tables;
  for (const std::string& name : program.tables) {
    SCULL_ASSIGN_OR_RETURN(tables[name], Enlarged(name, larger));
  }
  slots_.resize(larger.slots);
  for (const auto& [name, table] : tables) scope_.Set(name, table);
  size_ = larger;
  program_ = std::move(program);
  compiled_shapes_.clear();
  return {};
}

absl::StatusOr<Tensor> CachedDecoder::Enlarged(const std::string& table,
                                               const CacheSize& larger) const {
  SCULL_ASSIGN_OR_RETURN(const Tensor old, scope_.Get(table));
  const int64_t width = old.dims()[1];
  // It is left uninitialised, so that the system lends its pages only as they are written.
  SCULL_ASSIGN_OR_RETURN(Tensor enlarged,
                         Tensor::Allocate(old.dtype(), {larger.slots * larger.capacity, width}));
  for (int64_t slot = 0; slot < size_.slots; ++slot) {
    std::ranges::copy(
        old.data<float>().subspan(slot * size_.capacity * width, slots_[slot].size() * width),
        enlarged.mutable_data<float>().begin() + slot * larger.capacity * width);
  }
  return enlarged;
}

// Padding is the token 0 at position 0. It comes after the real tokens, so none of them sees it.
absl::StatusOr<TensorMap> CachedDecoder::FeedsFor(std::span<const Piece> pieces) const {
  int64_t longest = 1;
  for (const Piece& piece : pieces) longest = std::max(longest, std::ssize(piece.tokens));
  const int64_t batch = PowerOfTwoFor(std::ssize(pieces)), length = PaddedLength(longest);
  Ints ids(batch * length), positions(batch * length), rows(batch * length, -1);
  Ints starts(batch), past(batch), last(batch);
  for (int64_t row = 0; row < std::ssize(pieces); ++row) {
    const Piece& piece = pieces[row];
    const int64_t count = std::ssize(piece.tokens);
    starts[row] = piece.slot * size_.capacity;
    past[row] = std::ssize(slots_[piece.slot]);
    last[row] = row * length + count - 1;
    if (past[row] + count > size_.capacity)
      return absl::InternalError(Text("a slot of the cache holds ", size_.capacity, " tokens"));
    for (int64_t token = 0; token < count; ++token) {
      const int64_t at = row * length + token;
      ids[at] = piece.tokens[token];
      positions[at] = past[row] + token;
      rows[at] = starts[row] + positions[at];
    }
  }
  TensorMap feeds;
  SCULL_ASSIGN_OR_RETURN(feeds[kNewIds], Tensor::FromValues({batch, length}, ids));
  SCULL_ASSIGN_OR_RETURN(feeds[kNewPositions], Tensor::FromValues({batch, length}, positions));
  SCULL_ASSIGN_OR_RETURN(feeds[kNewRows], Tensor::FromValues({batch, length}, rows));
  SCULL_ASSIGN_OR_RETURN(feeds[kCacheStarts], Tensor::FromValues({batch}, starts));
  SCULL_ASSIGN_OR_RETURN(feeds[kCachePast], Tensor::FromValues({batch}, past));
  SCULL_ASSIGN_OR_RETURN(feeds[kLastToken], Tensor::FromValues({batch}, last));
  return feeds;
}

absl::Status CachedDecoder::Prepare(const TensorMap& feeds) {
  const Program& program = program_.programs.main;
  if (!has_read_weights_) {
    // A run on padding alone brings the weights in from their file.
    SCULL_ASSIGN_OR_RETURN(const TensorMap padding, FeedsFor({}));
    SCULL_RETURN_IF_ERROR(executor_.Run(program, padding, {program_.logits}, scope_).status());
    has_read_weights_ = true;
  }
  if (!compiled_shapes_.insert(feeds.at(kNewIds).dims()).second) return {};
  return executor_.Compile(program, feeds, {program_.logits}).status();
}

absl::StatusOr<NextLogits> CachedDecoder::Read(std::span<const Piece> pieces) {
  SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, FeedsFor(pieces));
  SCULL_RETURN_IF_ERROR(Prepare(feeds));
  const auto start = std::chrono::steady_clock::now();
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> fetched,
                         executor_.Run(program_.programs.main, feeds, {program_.logits}, scope_));
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  for (const auto& [slot, tokens] : pieces)
    slots_[slot].insert(slots_[slot].end(), tokens.begin(), tokens.end());
  return NextLogits{fetched[0], time.count()};
}

absl::StatusOr<PlanSummary> CachedDecoder::Profile(std::span<const Piece> pieces, int repeats) {
  SCULL_ASSIGN_OR_RETURN(const TensorMap feeds, FeedsFor(pieces));
  SCULL_RETURN_IF_ERROR(Prepare(feeds));
  return executor_.Profile(program_.programs.main, feeds, {program_.logits}, scope_, repeats);
}

}  // namespace scull
