// A Builder records a model as two programs. Each function over Var, such as Linear or operator+,
// appends ops to the main program. Declaring a parameter also appends the ops that give it its
// first value to the startup program. Nothing is computed until an Executor runs what Build
// returns.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "scull/framework/program.h"
#include "scull/framework/types/attrs.h"
#include "scull/framework/var.h"

namespace scull {

// Variables that a builder makes for random values, when they are first needed: the seed, the state
// that counts runs, and the position of a run's first row in its batch.
inline constexpr char kSeedName[] = "scull.seed";
inline constexpr char kRandomStepName[] = "scull.random_step";
inline constexpr char kRowOffsetName[] = "scull.row_offset";

// The state that an Initializer is asked to fill.
struct InitTarget {
  std::string name;
  DType dtype;
  Ints dims;
};

// Builds a state's first value in the startup program. The result is broadcast to the target.
using Initializer = std::function<Var(Builder& startup, const InitTarget& target)>;

// Whether `name` matches a shell pattern such as "layer[12].*" or "*.bias".
bool MatchesPattern(const std::string& name, const std::string& pattern);
bool MatchesAnyPattern(const std::string& name, const std::vector<std::string>& patterns);

struct BuilderOptions {
  // Keys every random value in both programs.
  int64_t seed = 0;
  // The caller feeds each batch in this many runs, over which Minimize accumulates.
  int64_t batch_parts = 1;
  // The processes that share each batch. With several, Minimize combines their gradients, and
  // RowOffset is an input.
  int ranks = 1;
  // Op types to build in place of others.
  std::map<std::string, std::string> replacements = {};
};

// A Builder is a handle: its copies build the same programs. It is not thread-safe.
//
// The builder keeps its first error, with the op, scope, shapes and source line; later calls do
// nothing and return poisoned Vars. Names depend only on the calls made on this builder.
class Builder {
 public:
  using Caller = std::source_location;

  // Undoes one setting when it goes out of scope.
  class [[nodiscard]] Guard {
   public:
    explicit Guard(std::function<void()> undo) : undo_(std::move(undo)) {}
    Guard(const Guard&) = delete;
    Guard& operator=(const Guard&) = delete;
    ~Guard() { undo_(); }

   private:
    std::function<void()> undo_;
  };

  explicit Builder(const OpRegistry& ops, const BuilderOptions& options = {});

  // A value that the caller feeds. Its name gets no scope.
  Var Input(const std::string& name, DType dtype, const Shape& shape,
            Caller caller = Caller::current());

  // Trainable state, named "scope.name". Asking again for the same name and type returns the same
  // parameter, which is how weights are shared.
  Var Parameter(const std::string& name, const Ints& dims, const Initializer& initializer,
                DType dtype = DType::kFloat32, Caller caller = Caller::current());
  // As Parameter, but not trainable.
  Var State(const std::string& name, const Ints& dims, const Initializer& initializer,
            DType dtype = DType::kFloat32, Caller caller = Caller::current());
  // The trainable state so far, in the order it was declared.
  Vars Parameters() const;
  // The inputs so far, in the order that they were declared.
  Vars Inputs() const;
  // An initializer that gives the first value of `state`.
  Initializer InitializerOf(const Arg& state) const;
  // Makes CloneForTest read `average`, a state of the same type, in place of `state`.
  void SetAverage(const Arg& state, const Arg& average);

  // Gives `state` this value for the next run; with `when`, a bool scalar, only if that is true.
  void Assign(const Arg& state, const Arg& value, const Var& when = {});

  // Gives the listed rows of `state` these values, at a cost that follows the list and not the
  // state. `rows` is int64; one out of range is skipped, and of two alike the later wins.
  void AssignRows(const Arg& state, const Arg& rows, const Arg& values);

  // Keeps all state whose name matches a pattern (see MatchesPattern) as it is: it is not trained
  // or written, and an op that reads a frozen statistic, such as batch norm, takes its test form.
  // Call it before building the layers. A pattern that matches no state fails Build.
  void Freeze(const std::vector<std::string>& patterns, Caller caller = Caller::current());

  // A small tensor stored in the program.
  Var Constant(const Tensor& value);
  // Refuses a value that an integer or bool type cannot hold.
  Var Scalar(double value, DType dtype = DType::kFloat32);

  // Appends any registered op, and returns its first output.
  Var Op(const std::string& type, const Vars& inputs, const Attrs& attrs = {},
         Caller caller = Caller::current());
  // As Op, but returns all outputs. After an error, each that the op always has is poisoned.
  Vars OpOutputs(const std::string& type, const Vars& inputs, const Attrs& attrs = {},
                 Caller caller = Caller::current());

  // The same value under an exact name, to fetch it by.
  Var Name(const std::string& name, const Arg& value);
  // The variable of this name, or an absent Var.
  Var Find(const std::string& name) const;
  // The inputs of the op that computed `value`, if it is of this type; otherwise none.
  Vars InputsOf(const Var& value, const std::string& op_type) const;

  // Copies in a pair of programs, such as a saved one, and returns each of its main program's
  // variables by name. An input takes its value from `inputs`, or else stays an input. Random
  // values follow this builder's seed.
  std::map<std::string, Var> Append(const ProgramPair& programs,
                                    const std::map<std::string, Var>& inputs = {});

  // An int64 key for random values, different for each seed, for each call, and in the main
  // program for each run and each turn of a loop. It depends on the scope, `name` and earlier calls
  // with both alike, and on nothing else in the model.
  Var RandomKey(const std::string& name);
  // The int64 position of this run's first row in the whole batch, for numbering random values.
  Var RowOffset();

  const BuilderOptions& options() const;

  // Appends ".name" to the scope, which prefixes the names of state and ops.
  Guard InScope(const std::string& name);
  Guard InRootScope();
  Guard InRole(Role role);
  // CloneForTest drops the ops built under it, and whatever reads them.
  Guard InTrainingOnly();
  // Blames errors on `place`, such as a line of a config file, instead of a source line.
  Guard At(const std::string& place);

  // Records an error, if it is the first, and returns a poisoned Var.
  Var Fail(const absl::Status& error);
  Var Fail(const std::string& message) { return Fail(InvalidArgument(message)); }
  const absl::Status& status() const;
  void Warn(const std::string& message);
  const std::vector<std::string>& warnings() const;

  // The programs so far, or the first error. Building may go on afterwards.
  absl::StatusOr<ProgramPair> Build() const;

 private:
  friend class Var;
  friend class Draft;
  explicit Builder(std::shared_ptr<Draft> draft) : draft_(std::move(draft)) {}

  std::shared_ptr<Draft> draft_;
};

}  // namespace scull
