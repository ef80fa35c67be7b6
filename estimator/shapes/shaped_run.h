// A ShapedRun runs one signature's calls at the shapes that its ShapePolicy chooses. It pads them,
// cuts them into pieces or joins them, and gives each call its own part of the outputs.
//
// A call whose shaped run fails is run again as it is, so errors never speak of the padding.
#pragma once

#include <span>
#include <vector>

#include "scull/estimator/shapes/shape_policy.h"

namespace scull {

// A view of its three arguments, which is cheap to make for each call.
class ShapedRun {
 public:
  ShapedRun(const ShapePolicy& policy, const Executor& executor, const Scope& scope)
      : policy_(policy), executor_(executor), scope_(scope) {}

  absl::StatusOr<TensorMap> Run(const TensorMap& inputs) const;
  std::vector<absl::StatusOr<TensorMap>> RunTogether(const std::vector<TensorMap>& requests) const;

 private:
  // One request whose inputs have the right shapes.
  struct Call {
    size_t index = 0;  // Among the requests.
    TensorMap feeds;
    Ints sizes;
    TensorMap outputs;  // Filled in piece by piece.
    bool has_failed = false;
  };
  // Some rows of a call, and where they start in a piece.
  struct Part {
    Call* call;
    int64_t first_row, rows, row_in_piece;
  };
  // Calls that run together. The first of its sizes is their total of rows.
  struct Group {
    std::vector<Call*> calls;
    Ints sizes;
    const MaskedLength* masked = nullptr;
  };

  std::vector<Group> Grouped(std::vector<Call>& calls) const;
  void RunGroup(const Group& group) const;
  absl::Status RunPiece(std::span<const Part> parts, const Ints& sizes,
                        const MaskedLength* masked) const;
  absl::StatusOr<TensorMap> FeedsOf(std::span<const Part> parts, const Ints& sizes,
                                    const MaskedLength* masked) const;
  absl::StatusOr<TensorMap> RunPadded(const Call& call, const MaskedLength& masked) const;
  Ints OutputDims(size_t output, Ints dims, const Call& call, bool is_masked) const;

  const ShapePolicy& policy_;
  const Executor& executor_;
  const Scope& scope_;
};

}  // namespace scull
