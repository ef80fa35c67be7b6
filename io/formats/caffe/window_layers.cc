// These rules convert Caffe's layers that slide a window: convolution, pooling and LRN.
#include <algorithm>

#include "scull/io/formats/caffe/layer_use.h"
#include "scull/operators/nn/initializers.h"

namespace scull {
namespace {

using Numbers = google::protobuf::RepeatedField<uint32_t>;

// From one number, one for each axis, or the setting's _h and _w forms if `by_axis` has them.
absl::StatusOr<Ints> PerAxis(const char* name, const Numbers& listed, const Ints& by_axis, int rank,
                             int64_t otherwise) {
  if (!by_axis.empty() && !listed.empty()) {
    return InvalidArgument(name, " is given both as one setting and by height and width");
  }
  Ints values = by_axis.empty() ? Ints(listed.begin(), listed.end()) : by_axis;
  if (values.size() <= 1) return Ints(rank, values.empty() ? otherwise : values[0]);
  if (std::ssize(values) == rank) return values;
  return InvalidArgument(name, " is ", values, ", but the input has ", rank, " spatial axes");
}

// ONNX's kernel_shape, strides and pads.
template <typename Settings>
absl::StatusOr<NetAttrs> WindowAttrs(const LayerUse& use, const Settings& settings) {
  const int listed = settings.kernel_size_size();
  const int rank = use.draft.RankOf(use.x(), listed == 3 ? 5 : 4) - 2;
  if (rank < 1) return InvalidArgument("the input has ", rank + 2, " axes, expected an image");
  const auto pair = [](bool given, int64_t height, int64_t width) {
    return given ? Ints{height, width} : Ints{};
  };
  const Settings& s = settings;
  const Ints kernel_pair = pair(s.has_kernel_h() || s.has_kernel_w(), s.kernel_h(), s.kernel_w());
  const Ints stride_pair = pair(s.has_stride_h() || s.has_stride_w(), s.stride_h(), s.stride_w());
  const Ints pad_pair = pair(s.has_pad_h() || s.has_pad_w(), s.pad_h(), s.pad_w());
  SCULL_ASSIGN_OR_RETURN(Ints kernel,
                         PerAxis("kernel_size", s.kernel_size(), kernel_pair, rank, 0));
  SCULL_ASSIGN_OR_RETURN(Ints stride, PerAxis("stride", s.stride(), stride_pair, rank, 1));
  SCULL_ASSIGN_OR_RETURN(const Ints pad, PerAxis("pad", s.pad(), pad_pair, rank, 0));
  if (std::ranges::min(kernel) < 1) return InvalidArgument("it needs a kernel_size of 1 or more");
  Ints pads = pad;
  pads.insert(pads.end(), pad.begin(), pad.end());
  return NetAttrs{{"kernel_shape", kernel}, {"strides", stride}, {"pads", pads}};
}

LayerResult Convolution(const LayerUse& use) {
  const caffe::Convolution& settings = use.layer.convolution_param();
  const bool transposed = use.layer.type() == "Deconvolution";
  const int64_t outputs = settings.num_output(), groups = settings.group();
  if (settings.axis() != 1) return Unsupported("axis ", settings.axis());
  if (outputs < 1 || groups < 1 || outputs % groups != 0) {
    return InvalidArgument("num_output is ", outputs, ", expected a multiple of group ", groups);
  }
  SCULL_ASSIGN_OR_RETURN(NetAttrs attrs, WindowAttrs(use, settings));
  const Ints kernel = std::get<Ints>(attrs["kernel_shape"]);
  SCULL_ASSIGN_OR_RETURN(attrs["dilations"], PerAxis("dilation", settings.dilation(), {},
                                                     static_cast<int>(kernel.size()), 1));
  attrs["group"] = groups;

  BlobSpec filter{
      .suffix = "weight",
      .dims = transposed ? Ints{BlobSpec::kOpen, outputs / groups} : Ints{outputs, BlobSpec::kOpen},
      .sized_by = use.x(),
      .open =
          [=](const Shape& x) {
            return x.size() < 2 ? x : Shape{x[1] / (transposed ? 1 : groups)};
          },
      .filler = settings.has_weight_filler() ? &settings.weight_filler() : nullptr,
      .otherwise = KaimingInit()};
  filter.dims.insert(filter.dims.end(), kernel.begin(), kernel.end());
  SCULL_RETURN_IF_ERROR(LayerWeights::CheckCount(use.layer, settings.bias_term() ? 2 : 1));
  BlobValues operands(settings.bias_term() ? 3 : 2);
  SCULL_ASSIGN_OR_RETURN(operands[1], use.weights.Get(use.layer, 0, filter));
  if (settings.bias_term()) {
    const BlobSpec bias{"bias", {outputs}, use.x(), {}, &settings.bias_filler()};
    SCULL_ASSIGN_OR_RETURN(operands[2], use.weights.Get(use.layer, 1, bias));
  }
  if (const Ints stored = use.draft.DimsOf(operands[1]); stored.size() > 2) {
    use.draft.SetChannels(use.x(), transposed ? Dim(stored[0]) : Dim(stored[1]) * groups);
  }
  BlobValues tops;
  for (const BlobValue& bottom : use.bottoms) {
    operands[0] = bottom;
    tops.push_back(use.draft.Add(transposed ? "ConvTranspose" : "Conv", operands, attrs));
  }
  return tops;
}

LayerResult Pooling(const LayerUse& use) {
  const caffe::Pooling& settings = use.layer.pooling_param();
  if (settings.pool() == caffe::Pooling::STOCHASTIC) return Unsupported("STOCHASTIC pooling");
  const bool average = settings.pool() == caffe::Pooling::AVE;
  const std::string type = average ? "AveragePool" : "MaxPool";
  if (settings.global_pooling()) return BlobValues{use.draft.Add("Global" + type, {use.x()})};
  SCULL_ASSIGN_OR_RETURN(NetAttrs attrs, WindowAttrs(use, settings));
  const bool up = settings.ceil_mode() && settings.round_mode() == caffe::Pooling::CEIL;
  attrs["ceil_mode"] = int64_t{up ? 1 : 0};
  // As in ONNX, the padding counts, but what overhangs the padding does not.
  if (average) attrs["count_include_pad"] = int64_t{1};
  return BlobValues{use.draft.Add(type, {use.x()}, attrs)};
}

LayerResult Lrn(const LayerUse& use) {
  const caffe::Lrn& settings = use.layer.lrn_param();
  NetDraft& draft = use.draft;
  const int64_t size = settings.local_size();
  if (size % 2 == 0) return InvalidArgument("local_size is ", size, ", expected an odd number");
  if (settings.norm_region() == caffe::Lrn::ACROSS_CHANNELS) {
    return BlobValues{draft.Add("LRN", {use.x()},
                                {{"size", size},
                                 {"alpha", double{settings.alpha()}},
                                 {"beta", double{settings.beta()}},
                                 {"bias", double{settings.k()}}})};
  }
  // Within a channel, Caffe adds 1 whatever k is.
  const BlobValue means = draft.Add("AveragePool", {draft.Add("Mul", {use.x(), use.x()})},
                                    {{"kernel_shape", Ints(2, size)},
                                     {"pads", Ints(4, size / 2)},
                                     {"count_include_pad", int64_t{1}}});
  const BlobValue base = ScaledAndShifted(draft, means, settings.alpha(), 1);
  return BlobValues{
      draft.Add("Mul", {use.x(), draft.Add("Pow", {base, draft.Constant(-settings.beta())})})};
}

}  // namespace

std::vector<LayerRule> WindowLayers() {
  return {
      {"Convolution", 1, kAnyInputs, Convolution},
      {"DepthwiseConvolution", 1, 1, Convolution},
      {"Deconvolution", 1, kAnyInputs, Convolution},
      {"Pooling", 1, 1, Pooling},
      {"LRN", 1, 1, Lrn},
  };
}

}  // namespace scull
