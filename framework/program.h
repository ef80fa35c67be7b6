// Programs: typed variables and the ops that define them. program.proto is their stored form.
//
// A program is a pure function from its inputs and the state at the start of a run to its values
// and the state after the run. Each value is defined once, before it is read. State changes only
// through `assign` or `assign_rows`, at most once for each variable, and no op sees that change
// until the next run.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "scull/framework/op_registry.h"
#include "scull/framework/types/attrs.h"
#include "scull/framework/types/type.h"

namespace scull {

inline constexpr int kProgramFormatVersion = 1;

enum class VarKind : uint8_t {
  kValue,  // Computed by an op.
  kInput,  // Fed by the caller.
  kState,  // Kept in a Scope between runs: a parameter, optimizer slot, statistic or counter.
};

struct VarDesc {
  std::string name;
  Type type;
  VarKind kind = VarKind::kValue;
  bool trainable = false;  // Whether it is a parameter. Only state can be.
  std::string average;     // The state that CloneForTest reads in this state's place, if any.
};

enum class Role : uint8_t { kForward, kBackward, kOptimize };

struct OpDesc {
  std::string type;
  std::string name;   // Unique in its block; Verify names an op that has none.
  std::string scope;  // The name scope that it was built in, such as "block1.conv".
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
  Attrs attrs;
  Role role = Role::kForward;
  bool train_only = false;
};

// The body of a control-flow op is a block too. It has no state and sees no outer variable: its
// inputs, in the order that they are declared, are all that it reads.
struct Block {
  std::vector<VarDesc> vars;  // Values may be left out; Verify infers them.
  std::vector<OpDesc> ops;
  std::vector<std::string> outputs;  // The results of a body. The main block has none.
};

// `block` with these values in place of symbols. Its computed values are left for Verify to infer.
Block Substitute(Block block, const SymbolValues& values);

// A named set of results, as (result name, variable name).
struct Signature {
  std::string name;
  std::vector<std::pair<std::string, std::string>> outputs;
};

struct GradientDesc {
  std::string parameter;
  std::string gradient;
};

// Plain data that anyone may edit; Verify turns it into a Program.
struct ProgramDesc {
  Block block;
  std::string loss;  // What AppendBackward differentiated, if anything.
  std::vector<GradientDesc> gradients;
  std::vector<Signature> signatures;
  std::map<std::string, std::string> metadata;
};

// A verified program with the registry that gives its ops their meaning. Immutable, cheap to copy
// and thread-safe.
class Program {
 public:
  // The empty program.
  Program();

  // Every variable is declared and every op has all its attributes.
  const ProgramDesc& desc() const;
  const std::vector<VarDesc>& vars() const { return desc().block.vars; }
  const std::vector<OpDesc>& ops() const { return desc().block.ops; }
  const OpRegistry& registry() const;

  // Null if there is no such variable.
  const VarDesc* FindVar(const std::string& name) const;
  std::vector<VarDesc> VarsOfKind(VarKind kind) const;

  // A hash of all of desc().
  uint64_t fingerprint() const;

 private:
  friend absl::StatusOr<Program> Verify(ProgramDesc desc, const OpRegistry& registry);
  struct Data;
  Program(ProgramDesc desc, const OpRegistry& registry);

  std::shared_ptr<const Data> data_;
};

// A model: `startup` creates the state, and `main` does one step.
struct ProgramPair {
  Program startup;
  Program main;
};

// Checks names, order, attributes, types and shapes, and fills in what can be inferred. An error
// names the op or variable at fault.
absl::StatusOr<Program> Verify(ProgramDesc desc, const OpRegistry& registry);

enum class ProgramFormat : uint8_t { kBinary, kText };

// The same program always gives the same bytes.
std::string SerializeProgram(const Program& program, ProgramFormat format);

// Reads either format and verifies the result. Refuses a newer format version.
absl::StatusOr<Program> ParseProgram(std::string_view bytes, const OpRegistry& registry);

}  // namespace scull
