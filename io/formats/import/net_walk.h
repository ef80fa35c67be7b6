// Answers small questions about a net's nodes. The code in weights/ and traits/ uses them to follow
// a value through a net without building it.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "scull/io/formats/import/net.h"

namespace scull {

// Whether the node has one of these types.
bool IsAny(const NetNode& node, std::initializer_list<std::string_view> types);

// Whether the node is a convolution or a matrix product of floats.
bool IsProduct(const NetNode& node);

// Whether the node's result depends on the values of its inputs, and not only on their shapes.
bool ReadsValues(const NetNode& node);
// Whether the node gives its first input's values in their order, in any shape and element type.
bool IsView(const NetNode& node);
// Whether each axis of the node's result means what that axis of its data does.
bool KeepsAxes(const NetNode& node);
// Whether the node treats its first input as [batch, channels, spatial...].
bool ReadsChannelsFirst(const NetNode& node);

// `otherwise` if the node has no such attribute, or has one of another kind.
int64_t IntAttribute(const NetNode& node, const std::string& name, int64_t otherwise);
// The `perm` of a Transpose. Empty if it has none.
Ints PermutationOf(const NetNode& node);

// Whether the sorted net's outputs hold the same numbers with and without a first axis of size 1
// on `value`. False may also mean that this is hard to tell. A Squeeze without axes drops
// the axis of a batch of one, and if this holds, Scull may keep it.
bool IgnoresFirstAxisOfOne(const Net& net, const std::string& value);

// Finds the node or the weight that a value comes from, in the net or in its bodies. The net must
// outlive it.
class Producers {
 public:
  explicit Producers(const Net& net);

  // Null for an input or a weight.
  const NetNode* Of(const std::string& value) const { return ValueOr(nodes_, value); }
  // Goes back from `value` through the first input of each node that `passes`.
  std::string Behind(std::string value, bool (*passes)(const NetNode&)) const;
  // The weight whose values these are, in their order; null if they are computed or not stored.
  const Tensor* StoredValues(const std::string& value) const;
  // The sizes of a weight, which may have been converted or transposed on its way to `value`.
  std::optional<Ints> StoredSizes(std::string value) const;

 private:
  const Net& net_;
  std::map<std::string, const NetNode*> nodes_;
};

}  // namespace scull
