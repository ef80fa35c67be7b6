// The forms that a tensor has in the Open Inference Protocol: its type's name, and its elements as
// JSON or as the bytes of Triton's binary extension.
#pragma once

#include <string>
#include <string_view>

#include "scull/estimator/serving/routes/json_body.h"
#include "scull/framework/tensor.h"

namespace scull::serving {

// Such as "FP32".
std::string ProtocolName(DType dtype);
absl::StatusOr<DType> ParseProtocolName(const std::string& name);

// `elements` is a flat list, or lists that are nested as `dims` says. A value that the type cannot
// hold is refused, except that a float is rounded. Null is NaN, as it is in a response.
absl::StatusOr<Tensor> TensorOfJson(DType dtype, const Ints& dims, const Json& elements);
absl::StatusOr<Tensor> TensorOfBytes(DType dtype, const Ints& dims, std::string_view bytes);

}  // namespace scull::serving
