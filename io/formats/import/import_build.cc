// Builds an ImportedNet as part of the caller's program. The given inputs are first made to fit
// the file's, and a batch size that the file fixes is freed.
#include "scull/io/formats/import/imported_net.h"
#include "scull/io/formats/import/rule.h"
#include "scull/io/formats/import/support.h"
#include "scull/io/formats/traits/free_batch.h"
#include "scull/io/formats/weights/weight_uses.h"

namespace scull {

Var ImportedNet::Conformed(const Var& given, const NetInput& input) {
  Builder builder = given.builder();
  const bool converts = IsFloat(input.dtype) || !IsFloat(given.dtype());
  const auto misfit = [&] {
    return builder.Fail(Text("the model's input '", input.name, "' is ", input.dtype,
                             input.shape ? ToString(*input.shape) : "", ", but it is given ",
                             given.type()));
  };
  if (!converts) return misfit();
  Var x = Cast(given, input.dtype);
  if (!input.shape) return x;
  const Shape& shape = *input.shape;
  const auto may_be_colors = [](const Dim& size) { return size == 1 || size == 3; };
  const bool has_channels_last =
      shape.size() > 3 && may_be_colors(shape.back()) && !may_be_colors(shape[1]);
  if (x.rank() != std::ssize(shape)) {
    if (x.rank() == 0 || shape.empty()) return misfit();
    const Shape row(shape.begin() + 1, shape.end());
    if (x.rank() + 1 == std::ssize(shape) && has_channels_last && shape.back() == 1) {
      x = Unsqueeze(x, -1);  // A grey image, for a model with its channels last.
    } else if (x.rank() + 1 == std::ssize(shape) &&
               (shape[1] == 1 || (x.rank() == 3 && !shape[1].is_constant()))) {
      x = Unsqueeze(x, 1);  // The data lacks its one channel.
    } else if (std::min(x.rank(), static_cast<int>(shape.size())) <= 2 &&
               Product(row) == Product({x.shape().begin() + 1, x.shape().end()})) {
      Shape sizes = shape;  // Flat rows for a model of images, or the reverse.
      sizes[0] = x.dim(0);
      x = Reshape(x, sizes);
    } else if (x.rank() == 4 && shape.size() == 3 && x.dim(1) == 1) {
      x = Squeeze(x, 1);  // The model takes grey images without a channel axis.
    } else {
      return misfit();
    }
  }
  for (int axis = 1; axis < x.rank(); ++axis) {
    const bool is_spatial = x.rank() > 3 && axis != (has_channels_last ? x.rank() - 1 : 1);
    if (!shape[axis].is_constant() || x.dim(axis) == shape[axis]) continue;
    if (x.dim(axis).is_constant() && !is_spatial) return misfit();
    if (!x.dim(axis).is_constant()) x = NodeUse::WithSize(x, axis, shape[axis]);
  }
  return x;
}

absl::Status ImportedNet::CheckFree(const VarMap& inputs, const SymbolValues& file_batch,
                                    const Strings& wanted) const {
  // The check runs the model, so its result is kept for each set of input types and wanted values.
  TypeMap types;
  std::string key;
  for (const auto& [name, input] : inputs) {
    types[name] = input.type();
    key += Text(name, input.type());
  }
  for (const std::string& name : wanted) key += Text(" ", name);
  const std::lock_guard lock(mutex);
  if (!checked.contains(key)) checked[key] = CheckBatchIsFree(model, types, file_batch, wanted);
  if (checked[key].ok())
    notes.insert(Text("the file fixes the batch size at ", file_batch.begin()->second,
                      "; it is freed, and checked row by row"));
  return checked[key];
}

absl::StatusOr<VarMap> ImportedNet::Translate(Builder builder, VarMap inputs, const Strings& wanted,
                                              TranslationOptions options) const {
  // Otherwise the trial runs that free the batch would meet such an op first, and take the blame.
  if (const absl::Status status = CheckSupported(NeedsOf(model.net, wanted).nodes); !status.ok()) {
    builder.Fail(status);
    return builder.status();
  }
  Editor editor(builder);
  const size_t node_count = editor.graph().nodes.size(), value_count = editor.graph().values.size();
  SymbolValues stand_in;  // The real batch size, if a symbol must stand in for it while building.
  std::string resized;    // For errors: which input has another size than in the file.
  for (const auto& [name, input] : inputs) {
    const Shape declared = FindInput(name)->shape.value_or(Shape());
    for (int axis = 1; axis < std::ssize(declared); ++axis) {
      if (declared[axis].is_constant() && declared[axis] != input.dim(axis))
        resized = Text("with '", name, "' of ", input.shape(), " where the file has ", declared);
    }
  }
  const std::string place = editor.place();
  const auto at =
      builder.At(place.empty() || resized.empty() ? place + resized : Text(place, ": ", resized));
  for (auto& [name, input] : inputs) {
    const std::optional<Dim> rows = FixedBatchOf(name);
    if (!rows || input.dim(0) == *rows) continue;
    std::string symbol = input.dim(0).symbol();
    if (symbol.empty()) {
      symbol = "imported_batch";
      stand_in.emplace(symbol, input.dim(0));
      input = NodeUse::WithSize(input, 0, symbol.c_str());
    }
    if (options.file_batch.empty()) options.file_batch[symbol] = *rows;
  }
  if (!options.file_batch.empty()) {
    const absl::Status is_free = CheckFree(inputs, options.file_batch, wanted);
    SCULL_RETURN_IF_ERROR(resized.empty() ? is_free : WithContext(is_free, resized));
  }
  const auto supplying = SupplyFrozenLayers(builder);
  Translation translation(model, builder, std::move(options));
  SCULL_ASSIGN_OR_RETURN(VarMap values, translation.Run(inputs, wanted));
  if (!stand_in.empty()) editor.SubstituteFrom(node_count, value_count, stand_in);
  const std::lock_guard lock(mutex);
  notes.insert(translation.notes.begin(), translation.notes.end());
  return values;
}

absl::Status ImportedNet::CheckIsNoDefault(const std::string& name) const {
  if (!model.net.input_defaults.contains(name)) return {};
  return InvalidArgument("the input '", name, "' has a stored default, which the model uses; to ",
                         "feed it, name it in ImportOptions::fed");
}

VarMap ImportedNet::Build(const VarMap& inputs, const Strings& wanted) const {
  Builder builder = (inputs.empty() ? Var() : inputs.begin()->second).builder();
  const auto build = [&]() -> absl::StatusOr<VarMap> {
    SCULL_RETURN_IF_ERROR(builder.status());
    SCULL_ASSIGN_OR_RETURN(const Strings needed, InputsFor(wanted));
    SCULL_RETURN_IF_ERROR(CheckQuantizedAreFrozen(model, NeedsOf(model.net, wanted).outside));
    for (const auto& [name, given] : inputs) {
      SCULL_RETURN_IF_ERROR(CheckIsNoDefault(name));
      if (FindInput(name) == nullptr)
        return InvalidArgument("the model has no input '", name, "'",
                               DidYouMean(name, this->inputs()));
    }
    VarMap conformed;
    for (const std::string& name : needed) {
      if (!inputs.contains(name))
        return InvalidArgument("the model's input '", name, "' is not given");
      conformed[name] = Conformed(inputs.at(name), *FindInput(name));
    }
    SCULL_RETURN_IF_ERROR(builder.status());
    return Translate(builder, conformed, wanted, {});
  };
  absl::StatusOr<VarMap> built = build();
  if (built.ok()) return *std::move(built);
  VarMap poisoned;
  for (const std::string& name : wanted) poisoned[name] = builder.Fail(built.status());
  return poisoned;
}

}  // namespace scull
