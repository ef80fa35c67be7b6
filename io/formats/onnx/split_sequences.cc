// Rewrites the one use of ONNX's sequences that Scull reads: a tensor that is split into a
// sequence, whose items are then picked at constant positions.
#include <set>

#include "scull/io/formats/import/net_walk.h"
#include "scull/io/formats/onnx/rewrites.h"

namespace scull {
namespace {

// Null unless the input is a stored tensor of integers that are small enough to multiply.
const Tensor* SizesAt(const NetNode& node, size_t slot, const Net& net) {
  constexpr double kLargest = 1 << 30;
  const auto is_small = [](double size) { return size >= 0 && size <= kLargest; };
  const Tensor* sizes = net.StoredValue(node.inputs[slot]);
  if (sizes == nullptr || !IsInteger(sizes->dtype())) return nullptr;
  return AllElements(*sizes, is_small) ? sizes : nullptr;
}

// The start and the end of the item that `pick` takes. One number is the size of every item.
std::optional<std::pair<int64_t, int64_t>> RangeOf(const NetNode& pick, const NetNode& split,
                                                   const Net& net) {
  const Tensor *sizes = SizesAt(split, 1, net), *position = SizesAt(pick, 1, net);
  if (sizes == nullptr || position == nullptr || position->size() != 1) return std::nullopt;
  const auto item = static_cast<int64_t>(position->At(0));
  const auto size = [&](int64_t i) { return static_cast<int64_t>(sizes->At(i)); };
  if (sizes->rank() == 0) return std::pair(item * size(0), (item + 1) * size(0));
  if (item >= sizes->size()) return std::nullopt;
  int64_t start = 0;
  for (int64_t i = 0; i < item; ++i) start += size(i);
  return std::pair(start, start + size(item));
}

}  // namespace

void SliceSplitSequences(Net& net) {
  std::map<std::string, const NetNode*> splits;
  for (const NetNode& node : net.nodes) {
    if (node.type == "SplitToSequence" && node.inputs.size() == 2 && node.outputs.size() == 1)
      splits[node.outputs[0]] = &node;
  }
  if (splits.empty()) return;
  for (NetNode& node : net.nodes) {
    const bool picks = node.type == "SequenceAt" && node.inputs.size() == 2 &&
                       node.outputs.size() == 1 && splits.contains(node.inputs[0]);
    const auto range = picks ? RangeOf(node, *splits[node.inputs[0]], net) : std::nullopt;
    if (!range) continue;
    const NetNode& split = *splits[node.inputs[0]];
    constexpr int kOpsetWithSliceAttributes = 9;
    node.type = "Slice";
    node.opset = kOpsetWithSliceAttributes;
    node.inputs = {split.inputs[0]};
    node.attrs = {{"starts", Ints{range->first}},
                  {"ends", Ints{range->second}},
                  {"axes", Ints{IntAttribute(split, "axis", 0)}}};
  }
  const std::set<std::string> still_read = ValuesRead(net);
  std::erase_if(net.nodes, [&](const NetNode& node) {
    return node.type == "SplitToSequence" && node.outputs.size() == 1 &&
           !still_read.contains(node.outputs[0]);
  });
}

}  // namespace scull
