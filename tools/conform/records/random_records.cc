// These are the records of the ops that draw random numbers.
#include "scull/tools/conform/op_record.h"

namespace scull {
namespace {

// An element's draw is keyed by its position in the whole batch.
Arrays Dropout(const Arrays& x, const Attrs& attrs) {
  Array y = x[0];
  double position = x[2].values[0];
  for (size_t axis = 1; axis < y.dims.size(); ++axis) position *= static_cast<double>(y.dims[axis]);
  const double rate = attrs.Float("rate");
  for (double& value : y.values) {
    value = ReferenceUniform(x[1].values[0], position++) < rate ? 0 : value / (1 - rate);
  }
  return {y};
}

OpCase DropoutCase(const Shape& shape, double rate) {
  return {{In(shape), Int64s({}, 1e12, 2e12), Int64s({}, 10, 20)}, {{"rate", rate}}};
}

}  // namespace

std::vector<OpRecord> RandomRecords() {
  return {
      {.type = "dropout",
       .takes = kFloats,
       .derivative = kDifferentiable,
       .reference = Dropout,
       .cases = {DropoutCase({"n", 37}, 0.25), DropoutCase({"n", 5}, 0), DropoutCase({"n", 5}, 1),
                 DropoutCase({"n", 2, 3, 4}, 0.5)},
       .test_reference = [](const Arrays& x, const Attrs&) -> Arrays { return {x[0]}; }},
  };
}

}  // namespace scull
