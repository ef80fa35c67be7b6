// A Control is a loop or a branch that runs as one step of a plan. It owns the plans of its bodies,
// and says where their memory is. Like a Plan, it is immutable plain data.
//
// All that a body uses lies in the step's operands or in its scratch: the body's arena, the carried
// values, and even the table of pointers to its blocks. So a turn allocates nothing, and the outer
// plan needs to know only the size of the scratch. CompileBodies makes a Control, and
// runtime/cpu_launcher.h runs it.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "scull/executor/kernel_defs/cost.h"

namespace scull {

struct Plan;

// A place in the step's memory, which may move from turn to turn.
struct ControlPlace {
  // kConstant is the value of the body's external with that index.
  enum class Base : uint8_t { kNowhere, kInput, kOutput, kScratch, kConstant };

  Base base = Base::kNowhere;
  int index = 0;  // Of the input, the output or the external.
  int64_t offset = 0;
  int64_t row_bytes = 0;  // It moves this far for each position of the loop.
  // It moves this far after an odd number of turns. A carried value has two places, which take
  // turns at being read and being written.
  int64_t odd_bytes = 0;
};

struct ControlBody {
  std::shared_ptr<const Plan> plan;
  std::vector<ControlPlace> blocks;  // One for each block that the plan's addresses can name.
  int64_t table_offset = 0;          // In the scratch, of the pointers to those blocks.
  // Does what is the same in all turns, such as packing weights, before the first. It may be null.
  std::shared_ptr<const ControlBody> preparation;
};

struct ControlCopy {
  ControlPlace from, to;
  int64_t bytes = 0;
};

struct Control {
  Cost cost;  // Of the dearer branch, or of as many turns as the loop can take.
  int64_t scratch_bytes = 0;
  bool has_checks = false;  // It may refuse the run.

  // A bool. A branch chooses by it. A loop ends when it is false, unless it is nowhere.
  ControlPlace condition;

  // For a branch.
  ControlBody if_true, if_false;

  // For a loop.
  ControlBody turn;
  int64_t positions = 0;
  bool reverse = false;
  bool must_stop = false;
  // These are int64s: the input that limits the positions, the position that the body reads, and
  // the output that counts the turns. The first and the last may be nowhere.
  ControlPlace limit, position, turns;
  // These bring in the first carried values, keep their history, and give out the last ones.
  std::vector<ControlCopy> before_loop, before_turn, after_loop;
  // The stacked outputs whose rows must be zero where the loop took no turn.
  std::vector<ControlPlace> cleared;
};

}  // namespace scull
