// The operands of the two loop ops, for code that runs, exports or rewrites them.
//
//   scan    (carried..., sequences..., captured...) -> (carried..., stacked..., history...)
//   while   (limit, carried..., sequences..., captured...)
//               -> (turns, carried..., stacked..., history...)
//
// Both have a body that maps (position, carried..., slices..., captured...) to (carried...,
// outputs...). The history holds the carried values before each turn, for the backward pass.
//
// A scan takes a turn at every position of its sequences. A while has `bound` positions, and takes
// turns only at those below `limit`, an int64 scalar. With `stops`, it also ends as soon as its
// first carried value, a bool scalar, is false. With `must_stop`, it refuses the run if that value
// is still true at the end. Its stacked outputs and its history are zero where it took no turn.
#pragma once

#include <string>

#include "scull/framework/program.h"

namespace scull {

inline bool IsLoop(const std::string& type) { return type == "scan" || type == "while"; }

struct LoopForm {
  LoopForm(const std::string& type, const Attrs& attrs)
      : body(attrs.BlockOf("body")),
        is_while(type == "while"),
        carried(attrs.Int("carried")),
        sequences(attrs.Int("sequences")),
        reverse(attrs.Flag("reverse")),
        stops(attrs.Flag("stops")),
        must_stop(attrs.Flag("must_stop")) {}

  // Positions among the op's inputs and among its outputs.
  int64_t first_carried() const { return is_while ? 1 : 0; }
  int64_t first_sequence() const { return first_carried() + carried; }
  int64_t first_captured() const { return first_sequence() + sequences; }
  int64_t first_stacked() const { return first_carried() + carried; }
  int64_t first_history() const { return first_carried() + std::ssize(body.outputs); }

  const Block& body;
  bool is_while;
  int64_t carried, sequences;
  bool reverse, stops, must_stop;
};

// The number of positions of a loop with inputs of these types.
inline Dim PositionsOf(const std::string& type, const Attrs& attrs, const Types& inputs) {
  return type == "while" ? attrs.ShapeOf("bound")[0] : inputs[attrs.Int("carried")].shape[0];
}

// What `must_stop` says when it refuses a run. {0} stands for the number of turns.
inline constexpr char kUnfinishedLoop[] =
    "the loop's condition still holds after {0} turns, the most that it may take";

}  // namespace scull
