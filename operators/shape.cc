#include "scull/operators/shape.h"

#include "scull/framework/primitives.h"
#include "scull/operators/families.h"

namespace scull {
namespace {

struct ReshapeOptions {
  SCULL_OPTIONS((Ints, shape, {}, "The sizes after the batch axis; one may be -1."));
};

Var ReshapeRows(const Var& x, const ReshapeOptions& options) {
  Shape shape = ToShape(options.shape);
  shape.insert(shape.begin(), x.dim(0));
  return Reshape(x, shape);
}

}  // namespace

Var Flatten(const Arg& x, const FlattenOptions& options) {
  const int64_t axis = options.axis + (options.axis < 0 ? x.rank() : 0);
  if (axis < 0 || axis > x.rank()) {
    return x.builder().Fail(Text("cannot flatten ", x.shape(), " from axis ", options.axis));
  }
  Shape shape(x.shape().begin(), x.shape().begin() + axis);
  shape.push_back(Product({x.shape().begin() + axis, x.shape().end()}));
  return Reshape(x, shape);
}

void AddShapeLayers(Catalogue& catalogue) {
  catalogue.AddLayer<FlattenOptions>("flatten", "Joins the trailing axes into one.", Flatten);
  catalogue.AddLayer<ReshapeOptions>("reshape", "Gives each row a new shape.", ReshapeRows);
}

}  // namespace scull
