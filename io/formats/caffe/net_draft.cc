#include "scull/io/formats/caffe/net_draft.h"

#include <algorithm>
#include <utility>

namespace scull {

void NetDraft::Begin(const std::string& name, const std::string& origin) {
  layer_ = name;
  origin_ = origin;
}

void NetDraft::Note(const std::string& note) {
  if (std::ranges::count(net_.notes, note) == 0) net_.notes.push_back(note);
}

std::string NetDraft::Unique(const std::string& name) {
  std::string unique = name;
  while (!names_.emplace(unique, 1).second) unique = Text(name, "_", ++names_[name]);
  return unique;
}

absl::StatusOr<BlobValue> NetDraft::Input(const std::string& blob, std::optional<Shape> shape) {
  if (blob.empty()) return InvalidArgument("an input has no name");
  if (Unique(blob) != blob) return InvalidArgument("the input '", blob, "' is defined twice");
  if (shape) {
    SCULL_RETURN_IF_ERROR(
        WithContext(CheckType({DType::kFloat32, *shape}), Text("the input '", blob, "'")));
  }
  const BlobValue value{
      .name = blob, .source = static_cast<int>(net_.inputs.size()), .as_fed = true};
  net_.inputs.push_back({.name = blob, .shape = std::move(shape)});
  return blobs_[blob] = value;
}

BlobValue NetDraft::Weight(const std::string& name, NetWeight weight, int rank) {
  return {net_.weights.emplace(Unique(name), std::move(weight)).first->first, rank};
}

Ints NetDraft::DimsOf(const BlobValue& weight) const {
  const Tensor* stored = net_.StoredValue(weight.name);
  return stored == nullptr ? Ints() : stored->dims();
}

BlobValue NetDraft::Constant(const Tensor& value) {
  return Weight(layer_ + ".constant", {.value = value, .was_node = true}, value.rank());
}

BlobValue NetDraft::Constant(const Ints& values) {
  return Constant(Tensor::FromValues({std::ssize(values)}, values).value_or(Tensor()));
}

BlobValue NetDraft::Constant(double value) {
  return Constant(Tensor::Scalar(static_cast<float>(value)));
}

BlobValues NetDraft::AddWithOutputs(size_t count, const std::string& type, const BlobValues& inputs,
                                    NetAttrs attrs, int opset) {
  NetNode node{
      .type = type, .name = layer_, .attrs = std::move(attrs), .opset = opset, .origin = origin_};
  for (const BlobValue& input : inputs) node.inputs.push_back(input.name);
  BlobValues outputs(count, inputs.empty() ? AtRank(4, {}) : inputs[0]);
  for (BlobValue& output : outputs) {
    output.as_fed = false;
    output.name = Unique(Text(layer_, "@", type));
    node.outputs.push_back(output.name);
  }
  net_.nodes.push_back(std::move(node));
  return outputs;
}

BlobValues NetDraft::AddUnsupported(size_t count, const BlobValues& inputs,
                                    const absl::Status& reason) {
  BlobValues outputs = AddWithOutputs(count, "Unsupported", inputs);
  net_.nodes.back().unsupported = Text(reason.message());
  return outputs;
}

BlobValue NetDraft::Add(const std::string& type, const BlobValues& inputs, NetAttrs attrs,
                        int opset) {
  return AddWithOutputs(1, type, inputs, std::move(attrs), opset)[0];
}

BlobValue NetDraft::Reshaped(const BlobValue& x, int first, std::optional<int> last,
                             const Ints& sizes) {
  Ints leading(first, 0);
  leading.insert(leading.end(), sizes.begin(), sizes.end());
  BlobValue shape = Constant(leading);
  const int kept = last ? RankOf(x) - *last : 0;
  if (kept > 0) {
    const BlobValue rest = Add("Shape", {x}, {{"start", int64_t{*last}}});
    shape = Add("Concat", {shape, rest}, {{"axis", int64_t{0}}});
  }
  return AtRank(leading.size() + kept, Add("Reshape", {x, shape}));
}

absl::StatusOr<BlobValue> NetDraft::Aligned(const BlobValue& operand, const BlobValue& x,
                                            int64_t axis) {
  const int rank = RankOf(operand);
  if (rank == 0) return operand;
  SCULL_ASSIGN_OR_RETURN(const int first, AxisOf(x, axis));
  const int missing = RankOf(x) - first - rank;
  if (missing < 0) {
    return InvalidArgument("an operand of ", rank, " axes does not fit from axis ", axis, " of ",
                           RankOf(x));
  }
  if (missing == 0) return operand;
  const Ints axes = AxisRange(rank, rank + missing);
  return AtRank(rank + missing, Add("Unsqueeze", {operand, Constant(axes)}));
}

absl::StatusOr<BlobValue> NetDraft::AsRows(const BlobValue& x, int64_t axis) {
  if (axis == 1) return x.rank == 2 ? x : AtRank(2, Add("Flatten", {x}));
  SCULL_ASSIGN_OR_RETURN(const int first, AxisOf(x, axis));
  return Reshaped(x, first, {}, {-1});
}

BlobValue NetDraft::Product(const BlobValues& operands, bool transposed) {
  constexpr int kAnyRankOpset = 29;
  return Add("Gemm", operands, {{"transB", int64_t{transposed ? 1 : 0}}}, kAnyRankOpset);
}

int NetDraft::RankOf(const BlobValue& value, int assumed) {
  if (value.rank) return *value.rank;
  std::optional<Shape>& shape = net_.inputs[value.source].shape;
  if (!shape) {
    const std::string suffix = value.source == 0 ? "" : Text(value.source + 1);
    const Strings spatial = {"depth", "height", "width"};
    shape = {"batch", Text("channels", suffix).c_str()};
    for (int i = std::clamp(5 - assumed, 0, 3); i < 3; ++i) {
      shape->emplace_back(Text(spatial[i], suffix).c_str());
    }
  }
  return static_cast<int>(shape->size());
}

absl::StatusOr<int> NetDraft::AxisOf(const BlobValue& value, int64_t axis) {
  return ResolveAxis(axis, RankOf(value));
}

void NetDraft::SetChannels(const BlobValue& value, const Dim& channels) {
  if (!value.as_fed || !channels.is_valid() || RankOf(value) < 2) return;
  std::optional<Shape>& shape = net_.inputs[value.source].shape;
  if (shape && !(*shape)[1].is_constant()) (*shape)[1] = channels;
}

const BlobValue* NetDraft::Find(const std::string& blob) const {
  const auto found = blobs_.find(blob);
  return found == blobs_.end() ? nullptr : &found->second;
}

absl::StatusOr<BlobValue> NetDraft::Read(const std::string& blob) {
  if (const BlobValue* value = Find(blob)) {
    read_.insert(value->name);
    return *value;
  }
  return InvalidArgument("nothing before it gives '", blob, "'", DidYouMean(blob, NamesOf(blobs_)));
}

void NetDraft::Write(const std::string& blob, const BlobValue& value) {
  blobs_[blob] = value;
  written_.push_back(value);
}

BlobValues NetDraft::Unread() const {
  BlobValues unread = written_;
  std::erase_if(unread,
                [&](const BlobValue& value) { return value.as_fed || read_.contains(value.name); });
  return unread;
}

void NetDraft::DropUnneeded() {
  const Needs needs = NeedsOf(net_, net_.outputs);
  std::vector<NetNode> kept;
  for (const NetNode* node : needs.nodes) kept.push_back(*node);
  net_.nodes = std::move(kept);
  std::erase_if(net_.weights,
                [&](const auto& entry) { return !needs.outside.contains(entry.first); });
  std::erase_if(net_.inputs, [&](const NetInput& input) {
    if (needs.outside.contains(input.name)) return false;
    Note(Text("the input '", input.name, "' is left out, because no output needs it"));
    return true;
  });
}

absl::StatusOr<Net> NetDraft::Finish(const BlobValues& outputs) && {
  if (outputs.empty()) return InvalidArgument("the net has no outputs");
  for (const BlobValue& output : outputs) {
    if (std::ranges::count(net_.outputs, output.name) == 0) net_.outputs.push_back(output.name);
  }
  DropUnneeded();
  std::map<std::string, std::string> final_names;
  for (const auto& [blob, value] : blobs_) {
    if (!blob.empty() && !names_.contains(blob)) final_names.emplace(value.name, blob);
  }
  const auto rename = [&](std::string& name) { name = ValueOr(final_names, name, name); };
  for (NetNode& node : net_.nodes) {
    std::ranges::for_each(node.inputs, rename);
    std::ranges::for_each(node.outputs, rename);
  }
  for (auto& [name, weight] : net_.weights) rename(weight.sized_by);
  std::ranges::for_each(net_.outputs, rename);
  return std::move(net_);
}

}  // namespace scull
