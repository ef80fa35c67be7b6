// A branch or a loop is one op that holds its body as a block. These functions record such a block
// by calling a C++ function once, and build its ops again wherever the op is decomposed or
// differentiated.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "scull/framework/builder.h"

namespace scull {

using BodyFunction = std::function<Vars(const Vars& arguments)>;

// A block whose inputs are the arguments and then the captured values.
struct RecordedBody {
  Block block;
  Vars captured;  // What the function read from outside.
};

enum class BodyKind : uint8_t {
  kBranch,
  // The first argument is the int64 turn, which keys the body's random values. Ops that depend on
  // no argument stay outside, and so run once.
  kLoop,
  // The same, but all its ops stay inside, so that a loop that takes no turn has no effect.
  kWhile,
};

// Calls `function` once, on stand-ins of these types, and takes the ops that it builds out of the
// program. It may declare state but not write it. After an error in the builder the function
// is still called, and the block is empty.
RecordedBody RecordBody(Builder builder, BodyKind kind, const Types& arguments,
                        const BodyFunction& function);

// Builds the block's ops again, here, on these inputs, and returns its outputs.
Vars InlineBody(Builder builder, const Block& block, const Vars& inputs);

// Until the guard goes, the checks that are built pass wherever `condition`, a bool scalar, is
// false.
Builder::Guard CheckOnlyIf(const Var& condition);
// Whether such a guard is alive. It does not reach into the body of an op that is added whole.
bool AreChecksGuarded(const Builder& builder);

// The types of a verified block's inputs and of its outputs.
Types InputTypes(const Block& block);
Types OutputTypes(const Block& block);

Types TypesOf(const Vars& vars);

}  // namespace scull
