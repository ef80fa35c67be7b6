#include "scull/io/data/rows/change_watch.h"

#include "scull/io/bytes/errors.h"
#include "scull/io/bytes/running_checksum.h"

namespace scull {

absl::Status ChangeWatch::Check(const std::string& path, const std::string& piece,
                                std::string_view bytes) {
  RunningChecksum place, contents;
  place.Add(path);
  place.Add(piece);
  contents.Add(bytes);
  const std::scoped_lock lock(mutex_);
  const uint64_t first_seen = checksums_.try_emplace(place.value(), contents.value()).first->second;
  if (first_seen == contents.value()) return {};
  return Damaged(path, " has changed while it was in use");
}

}  // namespace scull
