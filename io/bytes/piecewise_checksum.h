// Gives the Checksum (running_checksum.h) of bytes that are too many to hold at once.
#pragma once

#include <xxhash.h>

#include <memory>
#include <string>
#include <string_view>

#include "scull/io/bytes/running_checksum.h"

namespace scull {

// Its value does not depend on where the pieces end.
class PiecewiseChecksum {
 public:
  PiecewiseChecksum() { XXH3_64bits_reset(state_.get()); }

  void Add(std::string_view piece) { XXH3_64bits_update(state_.get(), piece.data(), piece.size()); }
  std::string ToText() const { return RunningChecksum(XXH3_64bits_digest(state_.get())).ToText(); }

 private:
  std::unique_ptr<XXH3_state_t, decltype(&XXH3_freeState)> state_{XXH3_createState(),
                                                                  XXH3_freeState};
};

}  // namespace scull
