// Remembers which values have 16 bits in the file, since Scull widens them all to float32 and a
// cast to such a type must still round.
#pragma once

#include <map>
#include <string>

#include "scull/io/formats/import/net.h"

namespace scull {

namespace onnx {
class Node;
}  // namespace onnx

class HalfTypes {
 public:
  // For an input or a weight. `type` is ONNX's number for its element type.
  void Declare(const std::string& value, int64_t type);

  // Takes each node in the file's order, with the message that it was read from. A CastLike to a
  // 16-bit value gets that type as the attribute `to`, so that it can round.
  void Follow(const onnx::Node& stored, NetNode& node);

 private:
  // 0 unless it is a 16-bit float.
  int64_t TypeOfInput(const NetNode& node, size_t index) const;
  int64_t TypeOfResult(const onnx::Node& stored, const NetNode& node) const;

  std::map<std::string, int64_t> types_;
};

}  // namespace scull
