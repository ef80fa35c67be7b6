#include "scull/io/formats/import/rule.h"

#include <algorithm>

#include "scull/io/formats/import/net_walk.h"
#include "scull/operators/tensor/concatenation.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {

absl::StatusOr<const KnownValue*> NodeUse::Require(size_t input) const {
  if (!x(input)) return InvalidArgument("its input ", input, " is left out");
  SCULL_ASSIGN_OR_RETURN(const KnownValue* found, translation_.known.Find(x(input)));
  if (found == nullptr)
    return Unsupported("a shape that depends on data, as ", x(input).type(), " does here,");
  translation_.assumed.insert(found->assumed.begin(), found->assumed.end());
  return found;
}

absl::StatusOr<Tensor> NodeUse::Known(size_t input) const {
  SCULL_ASSIGN_OR_RETURN(const KnownValue* known, Require(input));
  if (known->is_constant()) return known->tensor;
  return Unsupported("the symbolic ", known->symbolic, " as its input ", input);
}

absl::StatusOr<Shape> NodeUse::Sizes(size_t input) const {
  constexpr int64_t kMostSizes = 1 << 16;
  SCULL_ASSIGN_OR_RETURN(const KnownValue* known, Require(input));
  if (auto sizes = known->tensor.size() <= kMostSizes ? known->Sizes() : std::nullopt)
    return *std::move(sizes);
  return InvalidArgument("its input ", input, " is ", known->tensor,
                         ", expected a few whole numbers");
}

absl::StatusOr<Ints> NodeUse::KnownInts(size_t input) const {
  SCULL_RETURN_IF_ERROR(Known(input).status());
  SCULL_ASSIGN_OR_RETURN(const Shape sizes, Sizes(input));
  return ToInts(sizes);
}

absl::StatusOr<Ints> NodeUse::IntsFrom(size_t input, const std::string& attribute) const {
  return x(input) ? KnownInts(input) : IntList(attribute);
}

std::optional<Shape> NodeUse::IfSizes(const Var& value) const {
  constexpr int64_t kMostSizes = 64;
  const Dim count = Product(value.shape());
  if (!count.is_constant() || count.value() > kMostSizes) return std::nullopt;
  const KnownValue* known = translation_.known.Find(value).value_or(nullptr);
  return known == nullptr || !known->assumed.empty() ? std::nullopt : known->Sizes();
}

bool NodeUse::IsState(const Var& value) const {
  const Editor editor(builder());
  return value.ok() && editor.graph().values[editor.IdOf(value)].kind == VarKind::kState;
}

Dim NodeUse::AtFileBatch(const Dim& size) const {
  return size.Substitute(translation_.options.file_batch);
}

Dim NodeUse::Freed(const Dim& written, const Dim& actual) const {
  return AtFileBatch(actual) == written ? actual : written;
}

Var NodeUse::WithSize(const Var& x, int axis, const Dim& size) {
  const Dim own = x.dim(axis);
  if (own == size || !x.builder().status().ok()) return x;
  if ((own - size).is_constant())
    return x.builder().Fail(Text("the size of ", x.shape(), " on axis ", axis, " is not ", size));
  return Reshape(x, Resized(x, axis, size));
}

Var NodeUse::Fitted(const Var& x, int axis, const Dim& size) const {
  const Dim own = x.dim(axis);
  if (own == size || Freed(own, size) != size || !x.builder().status().ok())
    return WithSize(x, axis, size);
  return BroadcastTo(Slice(x, axis, 0, 1), Resized(x, axis, size));
}

Vars NodeUse::Matched(Vars operands) const {
  int rank = 0;
  for (const Var& operand : operands) rank = std::max(rank, operand.rank());
  for (int axis = -rank; axis < 0; ++axis) {
    const auto counts = [axis](const Var& x) { return x && x.rank() >= -axis && x.dim(axis) != 1; };
    // The freed batch wins over the file's, and otherwise the simplest size does.
    const auto cost = [this](const Dim& size) -> size_t {
      if (AtFileBatch(size) != size) return 0;
      return size.is_constant() ? 1 : 1 + ToString(size).size();
    };
    std::optional<Dim> size;
    for (const Var& x : operands) {
      if (counts(x) && (!size || cost(x.dim(axis)) < cost(*size))) size = x.dim(axis);
    }
    for (Var& x : operands) {
      // A plain mismatch is left to the op, whose message shows both shapes.
      if (counts(x) && !(x.dim(axis) - *size).is_constant()) x = Fitted(x, axis, *size);
    }
  }
  return operands;
}

Var NodeUse::AssumingNotOne(const Var& x, int axis) const {
  const Dim size = x.dim(axis);
  // A freed batch is checked against the file's own, row by row.
  if (!translation_.options.is_whole_model || AtFileBatch(size).is_constant()) return x;
  const std::string fault = Text(node_.type, " drops axis ", axis, " of ", x.shape(),
                                 " if its size is 1, and the model was opened for other sizes");
  // The caller then fits the model to the example.
  if (size.Substitute(translation_.example_sizes) == 1) return builder().Fail(fault);
  const Net& net = translation_.model.net;
  const bool is_outermost =
      std::ranges::any_of(net.nodes, [this](const NetNode& node) { return &node == &node_; });
  if (axis == 0 && is_outermost && IgnoresFirstAxisOfOne(net, node_.outputs[0])) return x;
  return Checked(x, NotEqual(DimValue(builder(), size), 1),
                 Text(fault, "; open it with such inputs, or give the node its axes"));
}

const Vars& NodeUse::Unstacked(const Var& x, int axis) const {
  Vars& slices = translation_.slices[{x.name(), axis}];
  if (slices.empty()) slices = Unstack(x, axis);
  return slices;
}

absl::StatusOr<const Net*> NodeUse::Body(const std::string& name) const {
  if (const Net* body = Get(name, std::shared_ptr<Net>()).get()) return body;
  return InvalidArgument("it needs the graph '", name, "'");
}

absl::StatusOr<Vars> NodeUse::Build(const Net& body, const Vars& inputs) const {
  SCULL_RETURN_IF_ERROR(builder().status());
  if (inputs.size() != body.inputs.size())
    return InvalidArgument("its body takes ", body.inputs.size(), " inputs, not ", inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) translation_.values[body.inputs[i].name] = inputs[i];
  return translation_.Build(body, body.outputs);
}

Var NodeUse::BuildPart(const Net& body, const std::string& value) const {
  const absl::StatusOr<Vars> built = translation_.Build(body, {value});
  return built.ok() ? built->front() : builder().Fail(built.status());
}

absl::StatusOr<Vars> NodeUse::TryToBuild(const Net& body) const {
  SCULL_RETURN_IF_ERROR(builder().status());
  absl::StatusOr<Vars> outputs = Build(body, {});
  if (absl::IsInvalidArgument(outputs.status())) {
    Editor(builder()).SetStatus(absl::OkStatus());
    translation_.slices.clear();  // Some may be poisoned.
  }
  return outputs;
}

}  // namespace scull
