// AsRowOp: the norms, softmax, cross-entropy, GELU and attention as kernel calls.
#include <algorithm>

#include "scull/executor/passes/flow/flow_writer.h"
#include "scull/executor/passes/flow/whole_ops.h"

namespace scull {
namespace {

using Views = std::vector<View>;

constexpr DType kFloat = DType::kFloat32;

// What the rules read of a node.
struct Use {
  const Attrs& attrs;
  std::vector<Ints> inputs, outputs;

  float epsilon() const { return static_cast<float>(attrs.Float("epsilon")); }
};

template <typename T>
View Number(FlowWriter& out, T value) {
  return out.Add({Buffer::Kind::kConstant, DTypeOf<T>(), {}, "", Tensor::Scalar(value)}, {});
}

// A kernel whose operands are all row-major.
WholeOp RowMajorOp(const KernelCall& call, const Use& use) {
  WholeOp whole{call};
  for (const Ints& dims : use.inputs) whole.inputs.push_back(RowMajor(dims.size()));
  for (const Ints& dims : use.outputs) whole.outputs.push_back(RowMajor(dims.size()));
  return whole;
}

// The weight over the deviation.
View ScaleOf(FlowWriter& out, const View& weight, const View& variance, float epsilon) {
  const View spread =
      out.ElementWise(Scalar::kAdd, kFloat, weight.dims, {variance, Number(out, epsilon)});
  return out.ElementWise(Scalar::kDiv, kFloat, weight.dims,
                         {weight, out.ElementWise(Scalar::kSqrt, kFloat, weight.dims, {spread})});
}

// Only the moments are a kernel. The rest is written as the test form is, for FuseKernels to find.
std::optional<WholeOp> BatchNorm(const Use& use) {
  const Ints dims = use.inputs[0];
  const MomentsSpec spec{ElementCount(dims) / dims[1], dims[1]};
  if (spec.rows < 2) return std::nullopt;
  const auto write = [spec, dims, epsilon = use.epsilon()](FlowWriter& out,
                                                           const Views& in) -> Views {
    const View x = out.Dense(in[0], ChannelsLast(dims.size()));
    const View mean = out.Temporary(kFloat, {spec.width}, {0}),
               variance = out.Temporary(kFloat, {spec.width}, {0});
    out.Emit({Kernel::kMoments, spec}, {x}, {mean, variance});
    Ints spread(dims.size() - 1, 1);
    spread[0] = spec.width;
    const View scale = ScaleOf(out, in[1], variance, epsilon);
    View y = x;
    for (const auto& [op, operand] :
         {std::pair{Scalar::kSub, mean}, {Scalar::kMul, scale}, {Scalar::kAdd, in[2]}})
      y = out.ElementWise(op, kFloat, dims, {y, *operand.Reshaped(spread)});
    const View correction =
        Number(out, static_cast<float>(spec.rows) / static_cast<float>(spec.rows - 1));
    return {y, mean, out.ElementWise(Scalar::kMul, kFloat, {spec.width}, {variance, correction})};
  };
  return WholeOp{.call = {Kernel::kMoments, spec}, .write = write};
}

std::optional<WholeOp> BatchNormGrad(const Use& use) {
  const Ints dims = use.inputs[0];
  const NormalizeSpec spec{ElementCount(dims) / dims[1], dims[1], false, use.epsilon()};
  if (spec.rows < 2) return std::nullopt;
  const auto write = [spec, dims](FlowWriter& out, const Views& in) -> Views {
    const AxisOrder order = ChannelsLast(dims.size());
    const Views inputs = {out.Dense(in[0], order), out.RowMajorOf(in[2]),
                          out.RowMajorOf(ScaleOf(out, in[1], in[3], spec.epsilon)),
                          out.RowMajorOf(in[3]), out.Dense(in[4], order)};
    const Views outputs = {out.Temporary(kFloat, dims, order),
                           out.Temporary(kFloat, {spec.width}, {0}),
                           out.Temporary(kFloat, {spec.width}, {0})};
    out.Emit({Kernel::kNormalizeGrad, spec}, inputs, outputs);
    return outputs;
  };
  return WholeOp{.call = {Kernel::kNormalizeGrad, spec}, .write = write};
}

// The kernel's rows are the operand's leading axes, in whatever order they lie in memory.
template <Kernel kKernel>
std::optional<WholeOp> LayerNorm(const Use& use) {
  const int64_t width = ElementCount(use.inputs[1]);
  const KernelCall call{kKernel, RowsSpec{ElementCount(use.inputs[0]) / width, width, use.epsilon(),
                                          use.attrs.Flag("centered")}};
  return WholeOp{
      .call = call, .write = [call, outputs = use.outputs](FlowWriter& out, Views in) -> Views {
        const size_t rank = in[0].dims.size();
        const auto leading = static_cast<int64_t>(rank - in[1].dims.size());
        AxisOrder order = in[0].NaturalOrder();
        if (!std::ranges::equal(std::span(order).subspan(leading),
                                std::span<const int64_t>(RowMajor(rank)).subspan(leading)))
          order = RowMajor(rank);
        const auto order_for = [&](const Ints& dims) {
          return dims.size() == rank ? order : RowMajor(dims.size());
        };
        for (View& input : in) input = out.Dense(input, order_for(input.dims));
        Views results;
        for (const Ints& dims : outputs)
          results.push_back(out.Temporary(kFloat, dims, order_for(dims)));
        out.Emit(call, in, results);
        return results;
      }};
}

std::optional<WholeOp> Softmax(const Use& use) {
  const Ints& dims = use.inputs[0];
  // Narrow rows leave most lanes idle, which the decomposition does not.
  if (*ResolveAxis(use.attrs.Int("axis"), dims.size()) + 1 != std::ssize(dims) || dims.back() < 8)
    return std::nullopt;
  return RowMajorOp({Kernel::kSoftmax, RowsSpec{ElementCount(dims) / dims.back(), dims.back()}},
                    use);
}

std::optional<WholeOp> CrossEntropy(const Use& use) {
  const RowsSpec spec{use.inputs[0][0], use.inputs[0][1]};
  if (spec.width < 8) return std::nullopt;
  if (use.inputs.size() == 3) return RowMajorOp({Kernel::kCrossEntropyGrad, spec}, use);
  return WholeOp{
      .call = {Kernel::kCrossEntropy, spec},
      .write = [spec](FlowWriter& out, const Views& in) -> Views {
        const View labels = out.RowMajorOf(in[1]), classes = Number(out, spec.width);
        const View ok = out.RowMajorOf(
            out.ElementWise(Scalar::kLess, DType::kBool, labels.dims, {labels, classes}));
        out.Emit(Step{.call = {Kernel::kCheck},
                      .message = "label {0} is not in the range [0, {1})",
                      .inputs = {ok, labels, classes}});
        const View losses = out.Temporary(kFloat, {spec.rows}, {0});
        out.Emit({Kernel::kCrossEntropy, spec}, {out.RowMajorOf(in[0]), labels}, {losses});
        return {losses};
      }};
}

std::optional<WholeOp> Gelu(const Use& use) {
  const KernelCall call{Kernel::kGelu, GeluSpec{ElementCount(use.inputs[0]),
                                                use.attrs.String("approximate") == "tanh"}};
  return WholeOp{.call = call, .write = [call](FlowWriter& out, Views in) -> Views {
                   const AxisOrder order = in[0].NaturalOrder();
                   for (View& input : in) input = out.Dense(input, order);
                   const View result = out.Temporary(kFloat, in[0].dims, order);
                   out.Emit(call, in, {result});
                   return {result};
                 }};
}

// The view itself, if the elements of each row are adjacent.
View WithDenseRows(FlowWriter& out, const View& view) {
  const bool dense =
      view.buffer != View::kIndex && (view.dims.back() == 1 || view.strides.back() == 1);
  return dense ? view : out.RowMajorOf(view);
}

Matrices MatricesOf(const View& view) {
  return {ToStrides({view.strides.begin(), view.strides.end() - 2}), view.strides.end()[-2]};
}

// Results lie in memory as the operands do, so joining the heads again copies nothing.
template <Kernel kKernel>
std::optional<WholeOp> Attention(const Use& use) {
  constexpr size_t kMask = kKernel == Kernel::kAttention ? 3 : 6;
  const Ints &query = use.inputs[0], &value = use.inputs[2];
  if (use.inputs.size() > kMask + 1 || use.attrs.Flag("mask_gradient") ||
      std::ssize(query) > kMaxRank)
    return std::nullopt;
  const AttentionSpec sizes{ToExtent({query.begin(), query.end() - 2}),
                            query.end()[-2],
                            value.end()[-2],
                            query.back(),
                            value.back(),
                            static_cast<float>(use.attrs.Float("scale")),
                            use.attrs.Flag("causal")};
  return WholeOp{
      .call = {kKernel, sizes},
      .write = [sizes, outputs = use.outputs](FlowWriter& out, Views in) -> Views {
        AttentionSpec spec = sizes;
        if (in.size() > kMask) {
          Ints own = in[kMask].dims.empty() ? Ints{1} : in[kMask].dims, scores = in[0].dims;
          own.back() = scores.back() = spec.keys;
          in[kMask] = WithDenseRows(out, in[kMask].BroadcastTo(own)).BroadcastTo(scores);
          spec.mask = MatricesOf(in[kMask]);
        }
        for (size_t i = 0; i < kMask; ++i)
          in[i] = i == 3 || i == 4 ? out.RowMajorOf(in[i]) : WithDenseRows(out, in[i]);
        const auto like = [&](size_t input, size_t output) {
          AxisOrder order = in[input].NaturalOrder();
          if (order.back() + 1 != std::ssize(order)) order = RowMajor(order.size());
          return out.Temporary(kFloat, outputs[output], order);
        };
        spec.query = MatricesOf(in[0]);
        spec.key = MatricesOf(in[1]);
        spec.value = MatricesOf(in[2]);
        Views results = {like(0, 0)};
        if constexpr (kKernel == Kernel::kAttention) {
          results.push_back(out.Temporary(kFloat, outputs[1], RowMajor(outputs[1].size())));
          spec.y = MatricesOf(results[0]);
        } else {
          results.insert(results.end(), {like(1, 1), like(2, 2)});
          spec.y = MatricesOf(in[5]);
          spec.dquery = MatricesOf(results[0]);
          spec.dkey = MatricesOf(results[1]);
          spec.dvalue = MatricesOf(results[2]);
        }
        out.Emit({kKernel, spec}, in, results);
        return results;
      }};
}

}  // namespace

std::optional<WholeOp> AsRowOp(const Graph& graph, const Node& node) {
  static const std::map<std::string, std::optional<WholeOp> (*)(const Use&)> rules = {
      {"batch_norm", BatchNorm},
      {"batch_norm_grad", BatchNormGrad},
      {"layer_norm", LayerNorm<Kernel::kLayerNorm>},
      {"layer_norm_grad", LayerNorm<Kernel::kLayerNormGrad>},
      {"softmax", Softmax},
      {"softmax_cross_entropy", CrossEntropy},
      {"softmax_cross_entropy_grad", CrossEntropy},
      {"gelu", Gelu},
      {"gelu_grad", Gelu},
      {"attention", Attention<Kernel::kAttention>},
      {"attention_grad", Attention<Kernel::kAttentionGrad>},
  };
  const auto rule = rules.find(node.op.type);
  if (rule == rules.end() || graph.values[node.inputs[0]].type.dtype != kFloat) return std::nullopt;
  Use use{node.op.attrs};
  for (const int id : node.inputs) {
    if (ElementCount(use.inputs.emplace_back(ToInts(graph.values[id].type.shape))) == 0)
      return std::nullopt;
  }
  for (const int id : node.outputs) use.outputs.push_back(ToInts(graph.values[id].type.shape));
  return rule->second(use);
}

}  // namespace scull
