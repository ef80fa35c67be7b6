// These rules convert Caffe's layers with weights, other than convolution.
#include <algorithm>

#include "scull/io/formats/caffe/layer_use.h"
#include "scull/operators/nn/initializers.h"

namespace scull {
namespace {

constexpr int64_t kOpen = BlobSpec::kOpen;

// A blob with the sizes of `count` axes of x, from `first` on.
BlobSpec AlongAxes(const char* suffix, const BlobValue& x, int first, int count, double start) {
  const auto open = [=](const Shape& shape) {
    if (std::ssize(shape) < first + count) return Shape();
    return Shape(shape.begin() + first, shape.begin() + first + count);
  };
  return {suffix, Ints(count, kOpen), x, open, nullptr, ConstantInit(start)};
}

BlobSpec WithFiller(BlobSpec spec, bool has_filler, const caffe::Filler& filler) {
  spec.filler = has_filler ? &filler : nullptr;
  return spec;
}

LayerResult InnerProduct(const LayerUse& use) {
  const caffe::InnerProduct& settings = use.layer.inner_product_param();
  const int64_t outputs = settings.num_output();
  if (outputs < 1) return InvalidArgument("it needs a num_output of 1 or more");
  SCULL_RETURN_IF_ERROR(LayerWeights::CheckCount(use.layer, settings.bias_term() ? 2 : 1));
  BlobValues operands(settings.bias_term() ? 3 : 2);
  SCULL_ASSIGN_OR_RETURN(operands[0], use.draft.AsRows(use.x(), settings.axis()));
  const BlobSpec matrix{
      .suffix = "weight",
      .dims = settings.transpose() ? Ints{kOpen, outputs} : Ints{outputs, kOpen},
      .sized_by = operands[0],
      .open = [](const Shape& rows) { return rows.empty() ? rows : Shape{rows.back()}; },
      .filler = settings.has_weight_filler() ? &settings.weight_filler() : nullptr,
      .otherwise = KaimingInit({.fan_out = settings.transpose()})};
  SCULL_ASSIGN_OR_RETURN(operands[1], use.weights.Get(use.layer, 0, matrix));
  if (settings.bias_term()) {
    const BlobSpec bias{"bias", {outputs}, operands[0], {}, &settings.bias_filler()};
    SCULL_ASSIGN_OR_RETURN(operands[2], use.weights.Get(use.layer, 1, bias));
  }
  return BlobValues{use.draft.Product(operands, !settings.transpose())};
}

// What a batch norm's stored statistics must be multiplied by; 0 if it has none. Caffe stores sums
// that decay, and in the third blob the sum of their weights.
absl::StatusOr<double> StatisticsFactor(const caffe::Layer& layer) {
  SCULL_RETURN_IF_ERROR(LayerWeights::CheckCount(layer, 3));
  if (layer.blobs_size() == 0) return 0;
  SCULL_ASSIGN_OR_RETURN(const Tensor total, ToTensor(layer.blobs(2)));
  if (total.size() != 1)
    return InvalidArgument("the third blob is ", total, ", expected one value");
  return total.At(0) == 0 ? 0 : 1 / total.At(0);
}

// The weight (0) or the bias (1) of a batch norm: its Scale's, or else one that changes nothing.
absl::StatusOr<BlobValue> AffinePart(const LayerUse& use, int index, const BlobValue& mean) {
  const BlobSpec spec = AlongAxes(index == 0 ? "weight" : "bias", use.x(), 1, 1, 1 - index);
  if (use.scale != nullptr) {
    const caffe::Scale& settings = use.scale->scale_param();
    SCULL_RETURN_IF_ERROR(LayerWeights::CheckCount(*use.scale, settings.bias_term() ? 2 : 1));
    if (index == 0 || settings.bias_term()) {
      const BlobSpec filled = index == 0
                                  ? WithFiller(spec, settings.has_filler(), settings.filler())
                                  : WithFiller(spec, true, settings.bias_filler());
      return WithContext(use.weights.Get(*use.scale, index, filled), Describe(*use.scale));
    }
  }
  NetWeight neutral;
  if (const Ints dims = use.draft.DimsOf(mean); dims.empty()) {
    neutral = UnstoredWeight(spec, spec.otherwise);
  } else {
    SCULL_ASSIGN_OR_RETURN(neutral.value, Tensor::Zeros(DType::kFloat32, dims));
    if (index == 0) std::ranges::fill(neutral.value.mutable_data<float>(), 1.0F);
  }
  neutral.trainable = false;
  return use.draft.Weight(Text(use.layer.name(), ".", spec.suffix), neutral, 1);
}

LayerResult BatchNorm(const LayerUse& use) {
  const caffe::BatchNorm& settings = use.layer.batch_norm_param();
  SCULL_ASSIGN_OR_RETURN(const double factor, StatisticsFactor(use.layer));
  BlobValues operands(5, use.x());
  for (const int index : {0, 1}) {
    BlobSpec spec = AlongAxes(index == 0 ? "running_mean" : "running_var", use.x(), 1, 1, index);
    spec.factor = factor;
    spec.is_statistic = true;
    SCULL_ASSIGN_OR_RETURN(operands[3 + index], use.weights.Get(use.layer, index, spec));
  }
  SCULL_ASSIGN_OR_RETURN(operands[1], AffinePart(use, 0, operands[3]));
  SCULL_ASSIGN_OR_RETURN(operands[2], AffinePart(use, 1, operands[3]));
  if (settings.use_global_stats()) {
    use.draft.Note("use_global_stats is not kept: batch norm follows the mode unless it is frozen");
  }
  // Caffe's average gives no share to its first value. Ours does, and must forget it quickly.
  constexpr double kFreshMomentum = 0.9;
  double momentum = settings.moving_average_fraction();
  if (factor == 0 && momentum > kFreshMomentum) {
    momentum = kFreshMomentum;
    use.draft.Note("a batch norm that has no statistics yet gets moving_average_fraction 0.9");
  }
  return BlobValues{use.draft.Add("BatchNormalization", operands,
                                  {{"epsilon", double{settings.eps()}}, {"momentum", momentum}})};
}

LayerResult ScaleOrBias(const LayerUse& use) {
  const bool scales = use.layer.type() == "Scale";
  const caffe::Scale& settings = scales ? use.layer.scale_param() : use.layer.bias_param();
  const char* const op = scales ? "Mul" : "Add";
  const bool then_bias = scales && settings.bias_term();
  NetDraft& draft = use.draft;
  if (use.bottoms.size() == 2) {
    if (then_bias) return Unsupported("bias_term with a second bottom");
    SCULL_ASSIGN_OR_RETURN(const BlobValue operand,
                           draft.Aligned(use.bottoms[1], use.x(), settings.axis()));
    return BlobValues{draft.Add(op, {use.x(), operand})};
  }
  SCULL_ASSIGN_OR_RETURN(const int first, draft.AxisOf(use.x(), settings.axis()));
  const int rest = draft.RankOf(use.x()) - first;
  const int count = settings.num_axes() == -1 ? rest : settings.num_axes();
  if (count < 0 || count > rest) {
    return InvalidArgument("num_axes is ", count, ", but the input has ", rest,
                           " from the axis on");
  }
  SCULL_RETURN_IF_ERROR(LayerWeights::CheckCount(use.layer, then_bias ? 2 : 1));
  BlobSpec spec = AlongAxes(scales ? "weight" : "bias", use.x(), first, count, scales ? 1 : 0);
  spec.trailing = rest - count;
  SCULL_ASSIGN_OR_RETURN(
      const BlobValue operand,
      use.weights.Get(use.layer, 0, WithFiller(spec, settings.has_filler(), settings.filler())));
  const BlobValue y = draft.Add(op, {use.x(), operand});
  if (!then_bias) return BlobValues{y};
  spec.suffix = "bias";
  spec.sized_by = y;
  SCULL_ASSIGN_OR_RETURN(
      const BlobValue bias,
      use.weights.Get(use.layer, 1, WithFiller(spec, true, settings.bias_filler())));
  return BlobValues{draft.Add("Add", {y, bias})};
}

LayerResult PRelu(const LayerUse& use) {
  const caffe::PRelu& settings = use.layer.prelu_param();
  SCULL_RETURN_IF_ERROR(LayerWeights::CheckCount(use.layer, 1));
  const int count = settings.channel_shared() ? 0 : 1;
  BlobSpec spec = AlongAxes("weight", use.x(), 1, count, 0.25);
  spec.trailing = std::max(use.draft.RankOf(use.x()) - 1 - count, 0);
  SCULL_ASSIGN_OR_RETURN(
      const BlobValue slope,
      use.weights.Get(use.layer, 0, WithFiller(spec, settings.has_filler(), settings.filler())));
  return BlobValues{use.draft.Add("PRelu", {use.x(), slope})};
}

}  // namespace

std::vector<LayerRule> LearnedLayers() {
  return {
      {"InnerProduct", 1, 1, InnerProduct},
      {"BatchNorm", 1, 1, BatchNorm},
      {"Scale", 1, 2, ScaleOrBias},
      {"Bias", 1, 2, ScaleOrBias},
      {"PReLU", 1, 1, PRelu},
  };
}

}  // namespace scull
