// This is what is known while a net is being built: the Var of each value so far, and the values
// that need no data. A Translation (translation.h) fills it in, and the rules read it through
// NodeUse.
#pragma once

#include "scull/io/formats/import/known_values.h"
#include "scull/io/formats/import/net_walk.h"
#include "scull/io/formats/weights/settled_net.h"

namespace scull {

using VarMap = std::map<std::string, Var>;

struct TranslationOptions {
  // The symbol that stands where the file fixes the batch size, with that size.
  SymbolValues file_batch;
  // Sample values of the inputs. If one of them decides a shape, a run with another value is
  // refused.
  TensorMap example;
  // Whether the program must give the same results as the file, at every size. A model that is
  // trained instead keeps its meaning when a size happens to be 1, where a Squeeze would change it.
  bool is_whole_model = false;
};

class TranslationState {
 public:
  TranslationState(const SettledNet& net, Builder into, TranslationOptions settings)
      : model(net), builder(std::move(into)), options(std::move(settings)), known(builder) {}
  virtual ~TranslationState() = default;

  // Builds the nodes of `net` that `wanted` needs, and returns those values. The rules of If, Loop
  // and Scan call this for their bodies.
  virtual absl::StatusOr<Vars> Build(const Net& net, const Strings& wanted) = 0;

  // The Var for a value of the net; absent if it has not been built.
  Var Find(const std::string& name) const { return ValueOr(values, name); }

  const SettledNet& model;
  const Producers producers{model.net};
  Builder builder;
  const TranslationOptions options;
  KnownValues known;
  SymbolValues example_sizes;  // The size that each of the inputs' symbols has in the example.
  VarMap values;
  std::map<std::pair<std::string, int>, Vars> slices;  // NodeUse::Unstacked, by Var and axis.
  std::set<std::string> assumed;  // The inputs that must hold the example's values in every run.
  std::set<std::string> notes;    // For the import report.
};

}  // namespace scull
