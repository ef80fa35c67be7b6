#include "scull/estimator/model_spec.h"

#include <algorithm>

namespace scull {

Features::Features(Builder builder, std::vector<Field> fields)
    : builder_(std::move(builder)), fields_(std::move(fields)) {}

Var Features::operator[](const Name& name) const {
  if (const auto known = inputs_.find(name.text); known != inputs_.end()) return known->second;
  const auto field = std::ranges::find(fields_, name.text, &Field::name);
  if (field == fields_.end()) {
    std::string names;
    for (const Field& other : fields_) names += Text(names.empty() ? "'" : ", '", other.name, "'");
    const Arg blame(builder().Scalar(0), name.caller);
    return builder().Fail(
        Text("the data has no field '", name.text, "'; it has ", names.empty() ? "none" : names));
  }
  Shape shape = ToShape(field->row_dims);
  shape.insert(shape.begin(), Dim(kBatchSymbol));
  return inputs_[name.text] = builder().Input(name.text, field->dtype, shape, name.caller);
}

bool Features::contains(const std::string& name) const {
  return std::ranges::find(fields_, name, &Field::name) != fields_.end();
}

absl::StatusOr<std::vector<Field>> FieldsOf(const TensorMap& batch) {
  std::vector<Field> fields;
  for (const auto& [name, tensor] : batch) {
    if (tensor.rank() == 0) {
      return InvalidArgument("field '", name, "' is ", tensor, ", expected a first axis of rows");
    }
    fields.push_back({name, tensor.dtype(), {tensor.dims().begin() + 1, tensor.dims().end()}});
  }
  return fields;
}

}  // namespace scull
