// ReadHead reads the section model.head, which puts new layers on a tensor of an imported model:
// pooling, then the listed layers, dropout, and a linear layer for the classes. Each is optional.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "scull/estimator/config/context.h"
#include "scull/operators/operators.h"

namespace scull {
namespace {

// Lays `x` out as Pooled and the last layer expect: a sequence with its features last, and an image
// with its channels first.
Var InStandardLayout(const Var& x, const std::string& layout) {
  if (x.rank() == 3 && layout == "channels_first") return Transpose(x, {0, 2, 1});
  if (x.rank() <= 3 || layout != "channels_last") return x;
  Ints order = AxisRange(0, x.rank());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return Transpose(x, order);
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
  const Ints axes = x.rank() == 3 ? Ints{1} : AxisRange(2, x.rank());
  return pool == "max" ? ReduceMax(x, axes) : ReduceMean(x, axes);
}

// The field that is 0 at padding; "" if the data has none.
absl::StatusOr<std::string> ReadMask(const ConfigNode& node, const ConfigContext& context) {
  const std::string name = node.is_null() ? "attention_mask" : node.text;
  if (context.FindField(name) != nullptr) return name;
  if (node.is_null()) return "";
  return node.Error("the data has no field '", name, "'",
                    DidYouMean(name, NamesOf(context.fields)));
}

absl::Status InferLayout(ConfigNode& node, const Shape& features, ChannelAxis axis) {
  if (axis == ChannelAxis::kUnknown && features.size() == 3) axis = ChannelAxis::kLast;
  if (axis == ChannelAxis::kUnknown) {
    // Most maps of features are square, which shows where the channels are.
    const bool starts_square = features[1] == features[2];
    const bool ends_square = features.back() == features[features.size() - 2];
    if (starts_square == ends_square) {
      return node.Error("is needed, as the model does not show which axis of ", features,
                        " holds the channels: channels_first or channels_last");
    }
    axis = starts_square ? ChannelAxis::kLast : ChannelAxis::kFirst;
  }
  node.Set(axis == ChannelAxis::kFirst ? "channels_first" : "channels_last");
  return {};
}

// A head that gives one answer for each row must pool the positions of its features.
void InferPool(ConfigNode& head, const Shape& features, bool has_mask, ConfigContext& context) {
  const Field* label = context.FindField(context.label);
  const bool labels_positions = label != nullptr && IsInteger(label->dtype) &&
                                (label->has_any_length() || ElementCount(label->row_dims) > 1);
  if (head["classes"].is_null() || !head["layers"].is_null() || labels_positions ||
      features.size() <= 2)
    return;
  context.Infer(head.Child("pool"), features.size() == 3 && has_mask ? "masked_mean" : "mean",
                Text("the head reads ", features));
}

}  // namespace

absl::StatusOr<int64_t> OutputsForLabel(const ConfigNode& asker, const ConfigContext& context) {
  const Field* label = context.FindField(context.label);
  if (label == nullptr) return asker.Error("'auto' needs data.label");
  if (IsFloat(label->dtype)) return ElementCount(label->row_dims);
  if (const Column* column = context.FindLabel(label->name);
      column != nullptr && LabelsPositions(*column))
    return std::ssize(column->vocabulary);
  SCULL_ASSIGN_OR_RETURN(const Ints counts, ClassCounts(label->name, asker, context));
  return std::ssize(counts);
}

absl::StatusOr<int64_t> ReadHeadClasses(ConfigNode& node, ConfigContext& context) {
  if (node.is_null()) return 0;
  if (node.text == "auto") {
    SCULL_ASSIGN_OR_RETURN(const int64_t classes, OutputsForLabel(node, context));
    context.Infer(node, Text(classes), "from the labels");
  }
  const int64_t classes = node.AsInt().value_or(0);
  if (classes < 1) return node.Expected("'auto', or 1 or more");
  return classes;
}

absl::StatusOr<LayerChain> ReadHead(ConfigNode& head, const ConfigNode& blocks,
                                    const Shape& features, ChannelAxis channel_axis,
                                    ConfigContext& context) {
  SCULL_ASSIGN_OR_RETURN(const std::string mask, ReadMask(head["mask"], context));
  if (head["pool"].is_null()) InferPool(head, features, !mask.empty(), context);
  const std::string pool = head["pool"].is_null() ? "none" : head["pool"].text;
  constexpr const char* kPools[] = {"none", "mean", "max", "first", "masked_mean", "flatten"};
  if (std::ranges::count(kPools, pool) == 0)
    return head["pool"].Expected(Text("one of ", absl::StrJoin(kPools, ", ")));
  if (pool == "masked_mean" && mask.empty())
    return head["pool"].Error("needs model.head.mask, the field that is 0 at padding");
  SCULL_ASSIGN_OR_RETURN(const int64_t classes, ReadHeadClasses(head.Child("classes"), context));
  LayerChain layers;
  if (!head["layers"].is_null()) {
    SCULL_ASSIGN_OR_RETURN(layers,
                           ReadLayerChain(head.Child("layers"), blocks, "head", true, context));
  }
  // The job's own layers get the features as the model gives them.
  const bool needs_layout =
      features.size() > 2 && pool != "flatten" && (pool != "none" || (!layers && classes > 0));
  if (needs_layout && head["layout"].is_null())
    SCULL_RETURN_IF_ERROR(InferLayout(head.Child("layout"), features, channel_axis));
  const std::string layout = head["layout"].is_null() ? "standard" : head["layout"].text;
  SCULL_RETURN_IF_ERROR(head["layout"].CheckOneOf({"channels_first", "channels_last", "standard"}));
  const double dropout = head["dropout"].AsDouble().value_or(0);
  const Column* label = context.FindLabel(context.label);
  const bool labels_words = label != nullptr && label->type == ColumnType::kWordLabels;
  return [=, where = head.Where()](const Features& in, Mode mode, const Var& input) {
    Builder builder = in.builder();
    const auto at = builder.At(where);
    Var x = needs_layout ? InStandardLayout(input, layout) : input;
    x = Pooled(x, pool, pool == "masked_mean" ? in[mask] : Var());
    if (layers) x = layers(in, mode, x);
    x = Dropout(x, dropout);
    if (classes == 0) return x;
    const std::string name =
        builder.Find("head.weight") || builder.Find("head.bias") ? "new_head" : "head";
    if (x.rank() == 4) return Conv2D(name, x, {.channels = classes, .kernel = 1});
    x = Linear(name, x, {.units = classes});
    // A loss looks for the classes on axis 1, except for those of a text's words.
    return x.rank() == 3 && !labels_words ? Transpose(x, {0, 2, 1}) : x;
  };
}

}  // namespace scull
