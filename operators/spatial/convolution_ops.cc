// Convolution and its two gradients. Each is linear in both operands, so the three are also each
// other's gradients.
#include "scull/framework/primitives.h"
#include "scull/framework/primitives/window.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

using C = const OpContext&;
using G = const GradContext&;

Ints KernelOf(const Shape& filter) { return ToInts({filter.begin() + 2, filter.end()}); }

absl::StatusOr<Type> ConvResult(const Type& image, const Type& filter, const Attrs& attrs) {
  if (!IsFloat(image.dtype) || image.dtype != filter.dtype) {
    return InvalidArgument("it takes floats of one type, not ", image.dtype, " and ", filter.dtype);
  }
  if (filter.shape.size() != image.shape.size() || filter.shape.size() < 3 ||
      !IsConstant(filter.shape)) {
    return InvalidArgument("image ", image.shape, " needs a filter of the same rank, at least 3, ",
                           "with fixed sizes, not ", filter.shape);
  }
  const int64_t groups = attrs.Int("groups");
  if (groups < 1 || filter.shape[0].value() % groups != 0 ||
      filter.shape[1] * groups != image.shape[1]) {
    return InvalidArgument("filter ", filter.shape, " in ", groups, " groups does not fit the ",
                           image.shape[1], " channels of the image");
  }
  SCULL_ASSIGN_OR_RETURN(const auto window,
                         ResolveWindow(image.shape, KernelOf(filter.shape), attrs));
  return Type{image.dtype, WindowOutputShape({image.shape[0], filter.shape[0]}, window)};
}

absl::StatusOr<Types> InferConv(const Types& in, const Attrs& attrs) {
  SCULL_ASSIGN_OR_RETURN(const Type y, ConvResult(in[0], in[1], attrs));
  if (in.size() == 3) SCULL_RETURN_IF_ERROR(ExpectType("the bias", in[2], {y.dtype, {y.shape[1]}}));
  return Types{y};
}

// `result` is the image or the filter, whichever's gradient the op gives.
absl::StatusOr<Types> InferGrad(const Type& image, const Type& filter, const Type& dy,
                                const Attrs& attrs, const Type& result) {
  SCULL_RETURN_IF_ERROR(CheckType(result));
  SCULL_ASSIGN_OR_RETURN(const Type y, ConvResult(image, filter, attrs));
  SCULL_RETURN_IF_ERROR(ExpectType("the gradient", dy, y));
  return Types{result};
}

// A convolution as one matrix product for each image and group.
struct AsMatmul {
  AsMatmul(C op, const Shape& image, const Shape& filter, const Shape& y)
      : kernel(KernelOf(filter)), window(WindowAttrsOf(op.attrs())) {
    const int64_t groups = op.attrs().Int("groups");
    const Dim taps = Product({filter.begin() + 1, filter.end()});
    const Dim places = Product({y.begin() + 2, y.end()});
    weights = {groups, filter[0] / groups, taps};
    columns = {image[0], groups, taps, places};
    outputs = {image[0], groups, filter[0] / groups, places};
    unfolded = {image[0], image[1], ElementCount(kernel)};
    unfolded.insert(unfolded.end(), y.begin() + 2, y.end());
  }
  Var Columns(const Var& image) const { return Reshape(Unfold(image, kernel, window), columns); }

  Ints kernel;
  Attrs window;
  Shape weights, columns, outputs, unfolded;
};

Vars DecomposeConv(C op) {
  const Shape& shape = op.output_types()[0].shape;
  const AsMatmul as(op, op.x(0).shape(), op.x(1).shape(), shape);
  const Var columns = as.Columns(op.x(0));
  const Var y = Reshape(Matmul(Reshape(op.x(1), as.weights), columns), shape);
  if (!op.x(2)) return {y};
  Shape per_channel(shape.size() - 1, 1);
  per_channel[0] = shape[1];
  return {y + Reshape(op.x(2), per_channel)};
}

Vars DecomposeInputGrad(C op) {
  const Shape& image = op.output_types()[0].shape;
  const AsMatmul as(op, image, op.x(1).shape(), op.x(0).shape());
  const Var dy = Reshape(op.x(0), as.outputs);
  const Var columns = Matmul(Reshape(op.x(1), as.weights), dy, {.transpose_a = true});
  return {Fold(Reshape(columns, as.unfolded), image, as.kernel, as.window)};
}

Vars DecomposeFilterGrad(C op) {
  const Shape& filter = op.output_types()[0].shape;
  const AsMatmul as(op, op.x(0).shape(), filter, op.x(1).shape());
  const Var dy = Reshape(op.x(1), as.outputs);
  return {Reshape(ReduceSum(Matmul(dy, as.Columns(op.x(0)), {.transpose_b = true}), {0}), filter)};
}

Var Forward(G g, const Var& image, const Var& filter) {
  return g.builder().Op("conv", {image, filter}, g.attrs().Without("shape"));
}
Var InputGrad(G g, const Var& dy, const Var& filter, const Shape& image) {
  return g.builder().Op("conv_input_grad", {dy, filter}, g.attrs().With("shape", image));
}
Var FilterGrad(G g, const Var& image, const Var& dy, const Shape& filter) {
  return g.builder().Op("conv_filter_grad", {image, dy}, g.attrs().With("shape", filter));
}

// The filter's gradient comes first: it is the image's last reader, and so frees it.
Vars ConvGradient(G g) {
  Ints all_but_channels = {0};
  for (int axis = 2; axis < g.y().rank(); ++axis) all_but_channels.push_back(axis);
  const Var bias = g.x(2) ? ReduceSum(g.dy(), all_but_channels) : Var();
  const Var filter = FilterGrad(g, g.x(0), g.dy(), g.x(1).shape());
  return {InputGrad(g, g.dy(), g.x(1), g.x(0).shape()), filter, bias};
}

OpDef ConvFamily(const char* type) {
  return WithWindowAttrs(OpDef(type)).Inputs(2).OptionalAttr("groups", 1);
}

}  // namespace

std::vector<OpDef> ConvolutionOps() {
  return {
      ConvFamily("conv")
          .Inputs(2, 3)
          .Infers(InferConv)
          .Decomposes(DecomposeConv)
          .Gradient(ConvGradient),
      ConvFamily("conv_input_grad")  // Takes (dy, filter).
          .RequiredAttr("shape", AttrKind::kShape)
          .Infers([](const Types& in, const Attrs& attrs) {
            const Type image{in[0].dtype, attrs.ShapeOf("shape")};
            return InferGrad(image, in[1], in[0], attrs, image);
          })
          .Decomposes(DecomposeInputGrad)
          .Gradient([](G g) -> Vars {
            return {Forward(g, g.dy(), g.x(1)), FilterGrad(g, g.dy(), g.x(0), g.x(1).shape())};
          }),
      ConvFamily("conv_filter_grad")  // Takes (image, dy).
          .RequiredAttr("shape", AttrKind::kShape)
          .Infers([](const Types& in, const Attrs& attrs) {
            const Type filter{in[0].dtype, attrs.ShapeOf("shape")};
            return InferGrad(in[0], filter, in[1], attrs, filter);
          })
          .Decomposes(DecomposeFilterGrad)
          .Gradient([](G g) -> Vars {
            return {InputGrad(g, g.x(1), g.dy(), g.x(0).shape()), Forward(g, g.x(0), g.dy())};
          }),
  };
}

}  // namespace scull
