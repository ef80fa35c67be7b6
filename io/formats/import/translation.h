// Builds a net's nodes in a Builder, each by its rule.
#pragma once

#include <map>
#include <set>
#include <string>

#include "scull/io/formats/import/known_values.h"
#include "scull/io/formats/import/rule.h"
#include "scull/io/formats/weights/weight_uses.h"

namespace scull {

using VarMap = std::map<std::string, Var>;

struct TranslationOptions {
  // The symbol that stands where the file fixes the batch size, with that size.
  SymbolValues file_batch;
  // Values of inputs, for where one decides a shape. The outputs then refuse any other.
  TensorMap example;
  // The program stands in for the file, so it must equal it at every size. One that is trained
  // keeps its meaning when a size happens to be 1.
  bool is_whole_model = false;
};

class Translation {
 public:
  Translation(const SettledNet& model, Builder builder, TranslationOptions options = {});

  // The named values. An error is also left in the builder.
  absl::StatusOr<VarMap> Run(const VarMap& inputs, const Strings& wanted);

  // Absent, or null, for a value that has not been built, or that no node gives.
  Var Find(const std::string& name) const;
  const NetNode* Producer(const std::string& name) const;

  std::optional<Tensor> IfConstant(const Var& value);
  void Note(const std::string& message) { notes_.insert(message); }
  const std::set<std::string>& notes() const { return notes_; }

 private:
  friend class NodeUse;

  absl::StatusOr<Vars> Build(const Net& net, const Strings& wanted);
  absl::Status BuildNode(const NetNode& node);
  // Declares a weight when it is first asked for.
  Var ValueOf(const std::string& name);
  absl::StatusOr<const KnownValue*> Require(const Var& value);
  Var Guarded(Var output);

  const SettledNet& model_;
  Builder builder_;
  const TranslationOptions options_;
  const std::string scope_;
  KnownValues known_;
  SymbolValues example_sizes_;
  VarMap values_;
  std::map<std::pair<std::string, int>, Vars> slices_;
  std::map<std::string, const NetNode*> producers_;
  std::set<std::string> assumed_, notes_;
};

// The nodes that `wanted` needs, in order, and the values from outside the net that those read.
struct Needs {
  std::vector<const NetNode*> nodes;
  std::set<std::string> outside;
};
Needs NeedsOf(const Net& net, const Strings& wanted);

// One op for the group of nodes that ends with `node`, if they spell out an op that Scull runs
// whole, such as attention. Otherwise absent.
Var AsWholeOp(const NetNode& node, Translation& translation);

// The state that programs built in the root scope start with. It shares the net's memory.
absl::StatusOr<Scope> FirstState(const SettledNet& model, const ProgramPair& programs);

}  // namespace scull
