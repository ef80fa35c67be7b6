// The program with which a Generator reads tokens. One run reads a few new tokens for each of some
// sequences, adds their keys and values to the cache, and gives the logits for what follows.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "scull/io/formats/imported_model.h"

namespace scull {

// The inputs, all int64. These three are [batch, length].
inline constexpr char kNewIds[] = "input_ids";
inline constexpr char kNewPositions[] = "position_ids";
inline constexpr char kNewRows[] = "cache_rows";  // Where each is kept; -1 for padding.
// These three are [batch]. AttentionCache explains the first two.
inline constexpr char kCacheStarts[] = "cache_starts";
inline constexpr char kCachePast[] = "cache_past";
inline constexpr char kLastToken[] = "last_token";  // Its index among all batch * length.

// Each of the cache's tables has `capacity` adjacent rows for each slot.
struct CacheSize {
  int64_t slots = 1;
  int64_t capacity = 1;

  bool operator==(const CacheSize&) const = default;
};

struct DecoderProgram {
  static absl::StatusOr<DecoderProgram> Build(const ImportedModel& model, const CacheSize& size);

  ProgramPair programs;
  std::string logits;               // To fetch; float32[batch, vocabulary].
  std::vector<std::string> tables;  // The states that are the cache: each layer's keys and values.
};

}  // namespace scull
