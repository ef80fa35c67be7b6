#include "scull/operators/tensor/concatenation.h"

#include <algorithm>
#include <numeric>

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

// One kernel call joins at most this many parts. More are joined in a tree of ops.
constexpr int kMostParts = 12;
constexpr int64_t kMostPieces = 1 << 16;

absl::StatusOr<Types> InferConcat(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(attrs.Int("axis"), in[0].shape.size()));
  Type whole = in[0];
  Dim length = 0;
  for (const Type& part : in) {
    if (part.dtype != whole.dtype) {
      return InvalidArgument(in[0], " and ", part, " differ in element type; cast one of them");
    }
    if (part.shape.size() == whole.shape.size()) whole.shape[axis] = part.shape[axis];
    if (part != whole) return InvalidArgument(in[0], " and ", part, " differ off axis ", axis);
    length = length + part.shape[axis];
  }
  whole.shape[axis] = length;
  return Types{whole};
}

// Each part is gathered into place; an index outside it reads 0, and is not selected.
Vars DecomposeConcat(C op) {
  const Shape& shape = op.output_types()[0].shape;
  const int axis = *ResolveAxis(op.attrs().Int("axis"), shape.size());
  Shape along(shape.size(), 1);
  along[axis] = shape[axis];
  const Var position = Iota(op.builder(), along, axis);
  Var whole;
  Dim start = 0;
  for (const Var& part : op.inputs()) {
    const Var index = position - DimValue(op.builder(), start);
    const Var placed = GatherAlong(part, index, axis);
    whole = whole ? Where(index >= 0, placed, whole) : placed;
    start = start + part.dim(axis);
  }
  return {whole};
}

absl::StatusOr<Types> InferSplit(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const int axis, ResolveAxis(attrs.Int("axis"), in[0].shape.size()));
  Types parts;
  Dim rest = in[0].shape[axis];
  for (const Dim& size : attrs.ShapeOf("sizes")) {
    parts.emplace_back(in[0]).shape[axis] = size;
    rest = rest - size;
  }
  if (parts.empty() || (rest.is_constant() && rest != 0)) {
    return InvalidArgument("sizes ", attrs.ShapeOf("sizes"), " do not add up to ",
                           in[0].shape[axis]);
  }
  return parts;
}

Vars DecomposeSplit(C op) {
  Vars parts;
  Dim start = 0;
  for (const Dim& size : op.attrs().ShapeOf("sizes")) {
    parts.push_back(Slice(op.x(), op.attrs().Int("axis"), start, size));
    start = start + size;
  }
  return parts;
}

Vars SplitInto(const Var& x, int64_t axis, const Shape& sizes) {
  Vars parts = x.builder().OpOutputs("split", {x}, {{"axis", axis}, {"sizes", sizes}});
  parts.resize(std::max<size_t>(sizes.size(), 1), parts[0]);
  return parts;
}

Vars ConcatGradient(G g) {
  Shape sizes;
  for (const Var& part : g.inputs()) sizes.push_back(part.dim(g.attrs().Int("axis")));
  return SplitInto(g.dy(), g.attrs().Int("axis"), sizes);
}

Vars SplitGradient(G g) {
  Vars parts;
  for (size_t i = 0; i < g.output_types().size(); ++i) parts.push_back(g.dy(i));
  return {Concat(parts, {g.attrs().Int("axis")})};
}

// The pieces that `x` was joined from along `axis`, or else x alone.
void CollectPieces(const Var& x, int64_t axis, Vars& pieces) {
  const Vars parts = x.builder().InputsOf(x, "concat");
  if (parts.empty() || parts[0].dim(axis) == x.dim(axis)) return pieces.push_back(x);
  for (const Var& part : parts) CollectPieces(part, axis, pieces);
}

}  // namespace

Var Concat(const Vars& parts, const JoinOptions& options, Builder::Caller caller) {
  if (parts.empty()) return Var().builder().Fail("there is nothing to concatenate");
  const Arg blame(parts[0], caller);
  if (std::ssize(parts) <= kMostParts)
    return parts[0].builder().Op("concat", parts, {{"axis", options.axis}});
  Vars groups;
  for (auto first = parts.begin(); first != parts.end();) {
    const auto last = first + std::min<int64_t>(kMostParts, parts.end() - first);
    groups.push_back(Concat({first, last}, options));
    first = last;
  }
  return Concat(groups, options);
}

Var Stack(const Vars& parts, const JoinOptions& options, Builder::Caller caller) {
  const Arg blame(parts.empty() ? Var() : parts[0], caller);
  Vars widened;
  for (const Var& part : parts) widened.push_back(Unsqueeze(part, options.axis));
  return Concat(widened, options);
}

Vars Split(const Arg& x, const SplitOptions& options) {
  const Dim length = x.dim(options.axis);
  Shape sizes = ToShape(options.sizes);
  if (sizes.empty()) {
    const int64_t parts = std::clamp<int64_t>(options.parts, 1, kMostPieces);
    CheckOption(x.builder(),
                parts == options.parts && (!length.is_constant() || length.value() % parts == 0),
                "parts", options.parts, Text("a divisor of ", length, ", or sizes"));
    sizes.assign(parts, length / parts);
  } else {
    CheckOption(x.builder(), options.parts == 0, "parts", options.parts,
                "none when sizes are given");
  }
  if (const auto rest = std::ranges::find(sizes, Dim(-1)); rest != sizes.end()) {
    *rest = 0;
    *rest = length - std::accumulate(sizes.begin(), sizes.end(), Dim(0));
  }
  return SplitInto(x, options.axis, sizes);
}

Vars Unstack(const Arg& x, int64_t axis) {
  const Dim length = x.dim(axis);
  if (!x.ok() || !length.is_constant() || length.value() > kMostPieces) {
    const Var poison = x.builder().Fail(Text("cannot unstack axis ", axis, " of ", x.shape(),
                                             ": its size must be a constant up to ", kMostPieces));
    // The length that the caller expects is unknown, so any index that can be valid must be safe.
    return Vars(kMostPieces, poison);
  }
  if (length == 0) return {};
  // Undoing a Stack gives back the very values that went in, so that the backward pass of a loop
  // finds the forward pass's results instead of computing them again.
  Vars slices;
  CollectPieces(x, axis, slices);
  if (!std::ranges::all_of(slices, [axis](const Var& piece) { return piece.dim(axis) == 1; })) {
    slices = SplitInto(x, axis, Shape(length.value(), 1));
  }
  for (Var& slice : slices) {
    const Vars source = x.builder().InputsOf(slice, "reshape");
    slice = Squeeze(slice, axis);
    if (!source.empty() && source[0].shape() == slice.shape()) slice = source[0];
  }
  return slices;
}

void AddConcatenation(Catalogue& catalogue) {
  AddOps(catalogue, {
                        OpDef("concat")
                            .Inputs(1, OpDef::kAnyNumber)
                            .RequiredAttr("axis", AttrKind::kInt)
                            .Infers(InferConcat)
                            .Decomposes(DecomposeConcat)
                            .Gradient(ConcatGradient),
                        OpDef("split")
                            .Outputs(OpDef::kAnyNumber)
                            .RequiredAttr("axis", AttrKind::kInt)
                            .RequiredAttr("sizes", AttrKind::kShape)
                            .Infers(InferSplit)
                            .Decomposes(DecomposeSplit)
                            .Gradient(SplitGradient),
                    });
  catalogue.AddLayer<JoinOptions>(
      "concat", "Joins its inputs along an axis.",
      [](const Vars& inputs, const JoinOptions& options) { return Concat(inputs, options); });
  catalogue.AddLayer<JoinOptions>(
      "stack", "Joins its inputs along a new axis.",
      [](const Vars& inputs, const JoinOptions& options) { return Stack(inputs, options); });
  catalogue.AddLayer<SplitOptions>("split", "Cuts an axis into parts, one output for each.", Split);
}

}  // namespace scull
