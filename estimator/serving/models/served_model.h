// A ServedModel is what one name stands for: its current version, and its queue.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "scull/estimator/serving/budget.h"
#include "scull/estimator/serving/models/batcher.h"
#include "scull/estimator/serving/models/version.h"

namespace scull::serving {

// LoadFirst and Follow are for one thread at a time. The rest is thread-safe.
class ServedModel {
 public:
  // `options` must outlive it, and have a log.
  ServedModel(ModelToServe source, const ServerOptions& options, Poster to_listener);
  // Waits for the requests that still use it.
  ~ServedModel();

  // A run that has exported nothing yet is no error, if it is being followed.
  absl::Status LoadFirst();
  // If there is a new export, loads and warms it and then makes it current. One that cannot be
  // loaded is logged, and is tried again when it changes. Frees the versions that nobody uses.
  void Follow(const std::function<bool()>& should_stop);

  const std::string& name() const { return source_.name; }
  // Null until there is one.
  std::shared_ptr<const Version> current() const;
  Counters& counters() { return counters_; }
  // Each request that the model has taken holds 1 of this.
  const Budget& queue() const { return queue_; }
  // The requests that wait hold the bytes of their tensors.
  const Budget& tensor_memory() const { return tensor_memory_; }
  // The quick one is only for the listener's thread.
  Batcher& batcher(bool is_quick) { return is_quick ? quick_batcher_ : batcher_; }

 private:
  absl::Status Load(const std::string& path, const std::function<bool()>& should_stop);

  const ModelToServe source_;
  const ServerOptions& options_;
  Counters counters_;
  const Budget queue_, tensor_memory_;

  bool is_followed_ = false, serves_best_ = false;
  std::string tried_stamp_;
  // Earlier versions are held here until their requests have ended. A version is then freed by the
  // thread that follows, and never by one that it would stall or that it owns.
  std::vector<std::shared_ptr<const Version>> retired_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Version> current_;

  Batcher quick_batcher_, batcher_;
  WorkQueue thread_{1};
};

using Models = std::vector<std::unique_ptr<ServedModel>>;

}  // namespace scull::serving
