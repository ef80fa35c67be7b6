// The catalogue holds the layers, losses, optimizers, schedules and initializers by name, each with
// its options. It decides what a config can say, and `scull catalogue` prints it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "scull/framework/op_def.h"
#include "scull/operators/options.h"
#include "scull/operators/training/update_rule.h"

namespace scull {

// One section of the catalogue. Each entry is a function that takes Args and then its own options
// struct, and returns Result.
template <typename Result, typename... Args>
class Table {
 public:
  // A function with its own copy of the default options: set `fields`, then `call`.
  struct Instance {
    std::vector<OptionField> fields;
    std::function<Result(Args...)> call;
  };

  struct Entry {
    std::string summary;
    std::function<Instance()> instantiate;
  };

  // Replaces any entry of that name.
  template <typename Options, typename Function>
  void Add(const std::string& name, const std::string& summary, Function function) {
    const std::function<Result(Args..., const Options&)> erased = std::move(function);
    entries_[name] = {summary, [erased] {
                        const auto options = std::make_shared<Options>();
                        return Instance{options->Fields(), [erased, options](Args... args) {
                                          return erased(args..., *options);
                                        }};
                      }};
  }

  // The error suggests the nearest name.
  absl::StatusOr<Instance> Instantiate(const std::string& name) const {
    const auto found = entries_.find(name);
    if (found != entries_.end()) return found->second.instantiate();
    return InvalidArgument("unknown type '", name, "'", DidYouMean(name, NamesOf(entries_)));
  }

  const std::map<std::string, Entry>& entries() const { return entries_; }

 private:
  std::map<std::string, Entry> entries_;
};

struct LayerCall {
  Builder builder;
  std::string name;  // Becomes the scope of the layer's parameters and ops.
  Vars inputs;

  // Fails the builder unless there are that many inputs; -1 is no limit.
  bool HasInputs(int least, int most) const;
};

struct LossCall {
  Var prediction;
  Var target;
  Var sample_weights;  // May be absent.
  // An int64 for each row, the same for rows of one group, such as a query's. May be absent.
  Var groups;
};

// Copies are independent. To extend Scull from outside, copy StandardCatalogue() and add to the
// copy.
struct Catalogue {
  // `function` returns a Var or Vars, and takes one of
  //   (x), (a, b), (a, b, c), (Vars) or (Builder), then the options unless those are NoOptions;
  //   (name, x, options), for a layer that opens its own scope;
  //   (LayerCall, options), for anything else.
  template <typename Options = NoOptions, typename Function>
  void AddLayer(const std::string& name, const std::string& summary, Function function);

  // `function` takes (prediction, target, options, sample_weights).
  template <typename Options, typename Function>
  void AddLoss(const std::string& name, const std::string& summary, Function function) {
    losses.Add<Options>(name, summary, [function](const LossCall& call, const Options& options) {
      return function(call.prediction, call.target, options, call.sample_weights);
    });
  }

  OpRegistry ops;
  Table<Vars, const LayerCall&> layers;
  Table<Var, const LossCall&> losses;
  Table<Optimizer> optimizers;
  Table<Schedule> schedules;
  Table<Initializer> initializers;
};

// Everything that Scull ships.
const Catalogue& StandardCatalogue();

template <typename Options, typename Function>
void Catalogue::AddLayer(const std::string& name, const std::string& summary, Function function) {
  const auto with_options = [function](const auto& options, const auto&... args) -> Vars {
    if constexpr (std::is_invocable_v<Function, decltype(args)..., const Options&>) {
      return {function(args..., options)};
    } else {
      return {function(args...)};
    }
  };
  constexpr auto kTakes = []<typename... Args>() {
    return std::is_invocable_v<Function, Args..., const Options&> ||
           (std::is_same_v<Options, NoOptions> && std::is_invocable_v<Function, Args...>);
  };
  // The first of these signatures that the function accepts decides how it is called.
  layers.Add<Options>(name, summary, [=](const LayerCall& call, const Options& options) -> Vars {
    const Vars& in = call.inputs;
    if constexpr (kTakes.template operator()<LayerCall>()) {
      return with_options(options, call);
    } else if constexpr (kTakes.template operator()<std::string, Var>()) {
      if (call.HasInputs(1, 1)) return with_options(options, call.name, in[0]);
    } else {
      const auto in_scope = Builder(call.builder).InScope(call.name);
      if constexpr (kTakes.template operator()<Var>()) {
        if (call.HasInputs(1, 1)) return with_options(options, in[0]);
      } else if constexpr (kTakes.template operator()<Var, Var>()) {
        if (call.HasInputs(2, 2)) return with_options(options, in[0], in[1]);
      } else if constexpr (kTakes.template operator()<Var, Var, Var>()) {
        if (call.HasInputs(3, 3)) return with_options(options, in[0], in[1], in[2]);
      } else if constexpr (kTakes.template operator()<Vars>()) {
        if (call.HasInputs(1, -1)) return with_options(options, in);
      } else {
        return with_options(options, call.builder);  // A source: it ignores any inputs.
      }
    }
    return {Builder(call.builder).Fail(call.builder.status())};
  });
}

}  // namespace scull
