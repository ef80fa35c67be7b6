#include "scull/operators/nn/tensor_layer.h"

#include "scull/framework/ir/blame.h"
#include "scull/operators/families.h"
#include "scull/operators/tensor/layer_inputs.h"

namespace scull {
namespace {

// A scalar, or a tensor of the shape `dims`.
Var GivenValues(Builder& builder, const std::vector<double>& values, const Ints& dims,
                DType dtype) {
  if (values.size() <= 1) return builder.Scalar(values.empty() ? 0 : values[0], dtype);
  const Shape shape = ToShape(dims);
  CheckOption(builder, Product(shape) == values.size(), "the number of values", values.size(),
              Text("1, or enough for the shape ", dims));
  for (const double value : values) {
    CheckOption(builder, IsFloat(dtype) || Tensor::Scalar(value).Cast(dtype)->At(0) == value,
                "a value", value, Text("one that ", dtype, " can hold"));
  }
  return Reshape(ListConstant(builder, values, dtype), shape);
}

}  // namespace

Var TensorLayer(const std::string& name, Builder builder, const TensorLayerOptions& options,
                Builder::Caller caller) {
  const auto blame = Blame(builder, caller);
  const auto in_scope = builder.InScope(name);
  const int64_t count = std::ssize(options.values);
  const Ints dims = options.shape.empty() && count > 1 ? Ints{count} : options.shape;
  if (options.weight_init && count > 0) return builder.Fail("give values or weight_init, not both");
  const Initializer given = [&](Builder& target, const InitTarget&) {
    return GivenValues(target, options.values, dims, options.dtype);
  };
  if (options.trainable) {
    return builder.Parameter("weight", dims, options.weight_init ? options.weight_init : given,
                             options.dtype);
  }
  if (options.weight_init) return builder.State("weight", dims, options.weight_init, options.dtype);
  return BroadcastTo(given(builder, {}), ToShape(dims));
}

void AddTensorLayer(Catalogue& catalogue) {
  catalogue.AddLayer<TensorLayerOptions>(
      "tensor", "A constant or a parameter. It reads no input.",
      [](const LayerCall& call, const TensorLayerOptions& options) {
        return TensorLayer(call.name, call.builder, options);
      });
}

}  // namespace scull
