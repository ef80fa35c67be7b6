// A chip for tests, which runs calls with the CPU's kernels in memory of its own. It has no
// features, and takes no norm, softmax, activation or attention whole.
//
// It is as late and as strict as scull_chip.h allows: launches wait in the queue until a result is
// read, new memory holds NaN, and a breach of the header's promises fails the test.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "scull/executor/chip/scull_chip.h"

namespace scull {

// While one exists, it is the device "mock". It must outlive the executors and scopes that use it.
class MockChip {
 public:
  MockChip();
  MockChip(const MockChip&) = delete;
  MockChip& operator=(const MockChip&) = delete;
  // Expects that everything has been given back.
  ~MockChip();

  static ScullChip Table();
  void TakeOnly(const std::vector<int>& kernels);

  std::function<bool(const ScullCall& call)> takes = [](const ScullCall&) { return true; };
  uint64_t largest_allocation = 0;
  // Asked before each "allocate", "write", "read", "compile", "launch", "record", "replay" and
  // "finish", and with "run" when a launch leaves the queue. True makes it fail.
  std::function<bool(const std::string& action)> fails = [](const std::string&) { return false; };

  // How often each of those has been asked, and the bytes that were copied.
  std::map<std::string, int64_t> counts;
  uint64_t bytes_written = 0, bytes_read = 0;

 private:
  friend struct ::ScullDevice;
  int open_handles_ = 0;
};

}  // namespace scull
