// Shows on standard error how the download of a model is going.
#pragma once

#include <chrono>
#include <string>

#include "scull/io/hub/hub.h"

namespace scull {

// It writes a line when a large file starts, every few seconds, and when the file is whole.
class DownloadDisplay {
 public:
  void operator()(const HubProgress& progress);

 private:
  std::string file_;
  bool is_finished_ = false;
  std::chrono::steady_clock::time_point shown_at_;
};

}  // namespace scull
