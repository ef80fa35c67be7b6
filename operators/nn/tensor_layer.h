// This layer reads no input. It gives a constant or a parameter, such as a learned class token.
#pragma once

#include <string>
#include <vector>

#include "scull/operators/options.h"

namespace scull {

struct TensorLayerOptions {
  SCULL_OPTIONS((Ints, shape, {}, "All the sizes; by default a scalar, or the list of values."),
                (std::vector<double>, values, {}, "One value, or all in row-major order."),
                (Initializer, weight_init, {}, "In place of values. With neither, zeros."),
                (bool, trainable, false, "Make it a parameter."),
                (DType, dtype, DType::kFloat32, "The element type."));
};
// A constant; or, if it is trainable or has an initializer, the state "name.weight".
Var TensorLayer(const std::string& name, Builder builder, const TensorLayerOptions& options,
                Builder::Caller caller = Builder::Caller::current());

}  // namespace scull
