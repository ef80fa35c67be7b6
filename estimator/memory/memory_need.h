// A MemoryForecast works out the peak memory of a training run before any weight is allocated.
//
// What the process already holds, and what compiling takes, are measured. What the run will
// allocate is read from the summaries of its compiled plans. The need is what stays for the whole
// run (the process so far, plans, state and packed weights) plus the larger of what resuming and
// running take for a time (working memory, batches and an evaluation's totals), with a margin.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "scull/estimator/run_config.h"

namespace scull {

struct BatchSizes {
  // The parts in which each training batch runs: a power of two, or the batch's size.
  int64_t parts = 1;
  // The rows that an evaluation takes at a time.
  int64_t eval_rows = 1;
  // The executor's option of that name, which makes plans recompute values.
  std::optional<size_t> arena_budget;
};

struct MemoryNeed {
  double total = 0;           // In bytes.
  double working = 0;         // The part of it that smaller batches could shrink.
  double training_arena = 0;  // The largest of the training plans' arenas.
  // How many kernel calls that plan repeats, and their arithmetic as a share of the others'.
  int64_t recomputed_steps = 0;
  double recomputed_share = 0;
};

class MemoryForecast {
 public:
  // Reads a batch of each set, and a whole epoch of one whose rows vary in length. The arguments
  // must outlive the result.
  static absl::StatusOr<MemoryForecast> For(const ModelFunction& model, const RunConfig& config,
                                            const Dataset& train, const Dataset* eval);

  // Builds the model and compiles every plan that a run with these sizes would use, so it is slow.
  absl::StatusOr<MemoryNeed> NeedWith(const BatchSizes& sizes);

  // The largest value of each symbol that stands for a length in the training data.
  SymbolValues lengths() const;

 private:
  // What Survey has learned of one dataset.
  struct Source {
    const Dataset* data;
    std::map<std::string, Ints> largest_row;  // Of each field.
    int64_t rows = 0;                         // In an epoch; 0 if that is unknown.
    double row_bytes = 0;
    // Open, so that its buffers count among what the process holds.
    std::unique_ptr<BatchIterator> reader;
  };
  class Plans;

  MemoryForecast(const ModelFunction& model, const RunConfig& config)
      : model_(model), config_(config) {}

  static absl::StatusOr<Source> Survey(const Dataset& data, const BatchOptions& reading,
                                       std::optional<int64_t> most_batches);

  const ModelFunction& model_;
  const RunConfig& config_;
  Source train_;
  std::vector<Source> eval_sets_;
};

}  // namespace scull
