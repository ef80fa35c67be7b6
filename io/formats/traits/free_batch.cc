#include "scull/io/formats/traits/free_batch.h"

#include <algorithm>
#include <cmath>
#include <random>

#include "scull/framework/transforms.h"
#include "scull/io/formats/import/net_walk.h"
#include "scull/operators/standard_ops.h"

namespace scull {
namespace {

// The whole batch is this many of the file's.
constexpr int64_t kPieces = 2;
// The size that the trial gives to every symbol but the batch's.
constexpr int64_t kOtherSymbols = 64;

// The net, built either for the file's batch size or for a free one.
struct Form {
  absl::StatusOr<std::vector<Tensor>> Run(const TensorMap& feeds, const Strings& names) const {
    Strings fetches;
    for (const std::string& name : names) fetches.push_back(values.at(name).name());
    return Executor({.threads = 1}).Run(program, feeds, fetches, scope);
  }

  VarMap values;
  Program program;
  Scope scope;
};

absl::StatusOr<Form> BuildForm(const SettledNet& model, const std::map<std::string, Type>& types,
                               const SymbolValues& sizes, const SymbolValues& file_batch,
                               const Strings& names) {
  Builder builder(StandardOps());
  VarMap inputs;
  for (const auto& [name, type] : types)
    inputs[name] = builder.Input(name, type.dtype, Substitute(type.shape, sizes));
  Form form;
  SCULL_ASSIGN_OR_RETURN(form.values, Translation(model, builder, {file_batch}).Run(inputs, names));
  SCULL_ASSIGN_OR_RETURN(const ProgramPair programs, builder.Build());
  SCULL_ASSIGN_OR_RETURN(form.program, CloneForTest(programs.main));
  SCULL_ASSIGN_OR_RETURN(form.scope, FirstState(model, programs));
  return form;
}

// Floats in [0, 1), and otherwise 0 or 1, which suits ids and masks.
absl::StatusOr<Tensor> MadeUp(const Type& type, std::minstd_rand& random) {
  SCULL_ASSIGN_OR_RETURN(Tensor values, Tensor::Allocate(DType::kFloat32, ToInts(type.shape)));
  for (float& value : values.mutable_data<float>()) {
    const auto draw = static_cast<float>(random() >> 8 & 1023);
    value = IsFloat(type.dtype) ? draw / 1024 : std::floor(draw / 512);
  }
  return values.Cast(type.dtype);
}

// Whether `piece` is that part of `whole` along `axis`, or all of it if there is no such axis.
bool IsPart(const Tensor& piece, int64_t number, const Tensor& whole, int axis) {
  Ints dims = piece.dims();
  const int64_t pieces = axis < piece.rank() ? kPieces : 1;
  if (pieces > 1) dims[axis] *= pieces;
  if (dims != whole.dims()) return false;
  const int64_t run =
      ElementCount({piece.dims().begin() + (pieces > 1 ? axis : 0), piece.dims().end()});
  double error = 0, norm = 0;
  for (int64_t i = 0; i < piece.size(); ++i) {
    const double expected = piece.At(i),
                 actual = whole.At((i / run * pieces + number % pieces) * run + i % run);
    if (!std::isfinite(expected)) continue;
    error += (actual - expected) * (actual - expected);
    norm += expected * expected;
  }
  // The two forms may add in another order, so a thousandth of the norm is allowed.
  return error <= 1e-6 * norm + 1e-12;
}

// The first of `names` that differs, or "". Only those in `wanted` must have a clear batch axis.
absl::StatusOr<std::string> FirstDifference(const SettledNet& model,
                                            const std::map<std::string, Type>& inputs,
                                            const SymbolValues& file_batch, Strings names,
                                            const Strings& wanted) {
  const auto& [symbol, rows] = *file_batch.begin();
  SymbolValues others;
  for (const auto& [name, type] : inputs) {
    for (const Dim& size : type.shape) {
      for (const std::string& other : size.Symbols()) others[other] = kOtherSymbols;
    }
  }
  others.erase(symbol);
  SymbolValues sizes = others;
  sizes[symbol] = rows;
  SCULL_ASSIGN_OR_RETURN(const Form fixed, BuildForm(model, inputs, sizes, {}, names));
  SCULL_ASSIGN_OR_RETURN(const Form freed, BuildForm(model, inputs, others, file_batch, names));
  const auto axis_of = [&](const std::string& name) {
    const Shape& shape = freed.values.at(name).shape();
    return static_cast<int>(std::ranges::find(shape, false, &Dim::is_constant) - shape.begin());
  };
  // A value on the way is compared only if it is clear how its pieces make up the whole.
  std::erase_if(names, [&](const std::string& name) {
    const Var& value = freed.values.at(name);
    const int axis = axis_of(name);
    return std::ranges::count(wanted, name) == 0 &&
           (axis == value.rank() ? !IsFloat(value.dtype()) || value.rank() == 0
                                 : value.dim(axis).symbol().empty());
  });

  sizes[symbol] = rows * kPieces;
  std::minstd_rand random;
  TensorMap feeds;
  for (const auto& [name, type] : inputs) {
    SCULL_ASSIGN_OR_RETURN(feeds[name],
                           MadeUp({type.dtype, Substitute(type.shape, sizes)}, random));
  }
  SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> wholes, freed.Run(feeds, names));
  size_t first = names.size();
  for (int64_t number = 0; number < kPieces; ++number) {
    TensorMap part = feeds;
    for (auto& [name, tensor] : part) {
      const Shape& shape = inputs.at(name).shape;
      if (shape.empty() || shape[0].symbol() != symbol) continue;
      SCULL_ASSIGN_OR_RETURN(tensor,
                             tensor.Rows(number * rows.value(), (number + 1) * rows.value()));
    }
    SCULL_ASSIGN_OR_RETURN(const std::vector<Tensor> pieces, fixed.Run(part, names));
    for (size_t i = 0; i < first; ++i) {
      if (!IsPart(pieces[i], number, wholes[i], axis_of(names[i]))) first = i;
    }
  }
  return first == names.size() ? "" : names[first];
}

}  // namespace

absl::Status CheckBatchIsFree(const SettledNet& model, const std::map<std::string, Type>& inputs,
                              const SymbolValues& file_batch, const Strings& wanted) {
  // Keeping every value costs memory, so at first only those are compared where a guess was made.
  Strings all, few;
  for (const NetNode* node : NeedsOf(model.net, wanted).nodes) {
    for (const std::string& name : node->outputs) {
      if (name.empty()) continue;
      all.push_back(name);
      if (node->type == "Reshape" || std::ranges::count(wanted, name) > 0) few.push_back(name);
    }
  }
  absl::StatusOr<std::string> name = FirstDifference(model, inputs, file_batch, few, wanted);
  if (name.ok() && name->empty()) return {};
  if (name.ok()) name = FirstDifference(model, inputs, file_batch, all, wanted).value_or(*name);
  const std::string fixed = Text("the file fixes the batch size at ", file_batch.begin()->second,
                                 ", and it cannot be freed");
  if (!name.ok()) {
    // What fails at the file's own batch, as an image of another size may, is not the batch's
    // fault.
    const auto is_fixed = [&](const auto& input) {
      return IsConstant(Substitute(input.second.shape, file_batch));
    };
    if (std::ranges::all_of(inputs, is_fixed))
      SCULL_RETURN_IF_ERROR(BuildForm(model, inputs, file_batch, {}, wanted).status());
    return WithContext(name.status(), fixed);
  }
  if (name->empty()) return {};
  return absl::FailedPreconditionError(Text(fixed, ": ", Describe(*Producers(model.net).Of(*name)),
                                            " gives other values for a larger batch than row by "
                                            "row; export the model with a dynamic batch axis"));
}

}  // namespace scull
