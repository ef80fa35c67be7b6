#include "scull/estimator/config/head.h"

#include <numeric>

#include "absl/strings/str_join.h"
#include "scull/operators/operators.h"

namespace scull {
namespace {

const std::vector<std::string>& PoolNames() {
  static const std::vector<std::string> names = {"none",  "mean",        "max",
                                                 "first", "masked_mean", "flatten"};
  return names;
}

// Images are [batch, channels, spatial...], and sequences are [batch, length, features].
Var Pooled(const Var& x, const std::string& pool, const Var& mask) {
  if (pool == "none") return x;
  if (pool == "flatten") return Flatten(x);
  const bool needs_sequence = pool == "first" || pool == "masked_mean";
  if (x.rank() < 3 || (needs_sequence && x.rank() != 3)) {
    return x.builder().Fail(Text("pool '", pool, "' needs [batch, length, features]",
                                 needs_sequence ? "" : " or an image", ", not ", x.shape()));
  }
  if (pool == "first") return Squeeze(Slice(x, 1, 0, 1), 1);
  if (pool == "masked_mean") {
    const Var counts = Unsqueeze(Cast(NotEqual(mask, 0), x.dtype()), -1);
    return ReduceSum(x * counts, {1}) / Maximum(ReduceSum(counts, {1}), 1);
  }
  Ints axes(x.rank() - 2);
  std::iota(axes.begin(), axes.end(), x.rank() == 3 ? 1 : 2);
  return pool == "max" ? ReduceMax(x, axes) : ReduceMean(x, axes);
}

// One for each class of an integer label, or for each value of a float one.
absl::StatusOr<int64_t> OutputsForLabel(const ConfigNode& node, const ConfigContext& context) {
  const Field* label = context.FindField(context.label);
  if (label == nullptr) return node.Error("'auto' needs data.label");
  if (IsFloat(label->dtype)) return ElementCount(label->row_dims);
  SCULL_ASSIGN_OR_RETURN(const Ints counts, ClassCounts(label->name, node, context));
  return std::ssize(counts);
}

absl::StatusOr<int64_t> ReadClasses(ConfigNode& node, ConfigContext& context) {
  if (node.is_null()) return 0;
  if (node.text == "auto") {
    SCULL_ASSIGN_OR_RETURN(const int64_t classes, OutputsForLabel(node, context));
    context.Infer(node, Text(classes), "from the labels");
  }
  const int64_t classes = node.AsInt().value_or(0);
  if (classes < 1) return node.Expected("'auto', or 1 or more");
  return classes;
}

// "" if the data has none.
absl::StatusOr<std::string> ReadMask(const ConfigNode& node, const ConfigContext& context) {
  const std::string name = node.is_null() ? "attention_mask" : node.text;
  if (context.FindField(name) != nullptr) return name;
  if (node.is_null()) return "";
  return node.Error("the data has no field '", name, "'", DidYouMean(name, context.FieldNames()));
}

}  // namespace

absl::StatusOr<LayerChain> ReadHead(ConfigNode& head, const ConfigNode& blocks,
                                    ConfigContext& context) {
  const std::string pool = head["pool"].text;
  if (!pool.empty() && std::ranges::count(PoolNames(), pool) == 0)
    return head["pool"].Expected(Text("one of ", absl::StrJoin(PoolNames(), ", ")));
  SCULL_ASSIGN_OR_RETURN(const std::string mask, ReadMask(head["mask"], context));
  if (pool == "masked_mean" && mask.empty())
    return head["pool"].Error("needs model.head.mask, the field that is 0 at padding");
  SCULL_ASSIGN_OR_RETURN(const int64_t classes, ReadClasses(head.Child("classes"), context));
  LayerChain layers;
  if (!head["layers"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(layers,
                           ReadLayerChain(head.Child("layers"), blocks, "head", true, context));
  }
  const Field* label = context.FindField(context.label);
  const bool labels_positions =
      label != nullptr && IsInteger(label->dtype) && ElementCount(label->row_dims) > 1;
  const double dropout = head["dropout"].AsDouble().value_or(0);
  return [=, where = head.Where()](const Features& in, Mode mode, const Var& features) {
    Builder builder = in.builder();
    const auto at = builder.At(where);
    const bool pools = classes > 0 && !layers && !labels_positions && features.rank() > 2;
    const std::string chosen = !pool.empty()                           ? pool
                               : !pools                                ? "none"
                               : features.rank() == 3 && !mask.empty() ? "masked_mean"
                                                                       : "mean";
    Var x = Pooled(features, chosen, chosen == "masked_mean" ? in[mask] : Var());
    if (layers) x = layers(in, mode, x);
    x = Dropout(x, dropout);
    if (classes == 0) return x;
    const std::string name =
        builder.Find("head.weight") || builder.Find("head.bias") ? "new_head" : "head";
    if (x.rank() == 4) return Conv2D(name, x, {.channels = classes, .kernel = 1});
    x = Linear(name, x, {.units = classes});
    return x.rank() == 3 ? Transpose(x, {0, 2, 1}) : x;  // A loss looks for the classes on axis 1.
  };
}

}  // namespace scull
