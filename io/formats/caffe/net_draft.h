// A NetDraft builds a Net from layers that read and overwrite named blobs, as Caffe's and Caffe2's
// do. A Net defines each name once, so every result gets a new name, and the draft remembers which
// value each blob holds at present.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "scull/io/formats/import/net.h"

namespace scull {

// A value of the net. Many layers mean different ONNX ops at different ranks, so those are tracked.
struct BlobValue {
  // Empty for an optional input that is left out.
  std::string name;
  // No value if the rank is that of input number `source`, which may not be known yet.
  std::optional<int> rank;
  int source = -1;
  // Whether it still has the shape of that input.
  bool as_fed = false;
};
using BlobValues = std::vector<BlobValue>;

class NetDraft {
 public:
  // The nodes from now on belong to this layer.
  void Begin(const std::string& name, const std::string& origin);
  // Adds a sentence to the import report, unless it is there already.
  void Note(const std::string& note);

  absl::StatusOr<BlobValue> Input(const std::string& blob, std::optional<Shape> shape);
  // Adds a weight. The name gets a suffix if it is taken.
  BlobValue Weight(const std::string& name, NetWeight weight, int rank);
  // Empty unless it is a weight whose value is stored.
  Ints DimsOf(const BlobValue& weight) const;
  // For operands that no rule takes for parameters, such as scalars and sizes.
  BlobValue Constant(const Tensor& value);
  BlobValue Constant(const Ints& values);
  BlobValue Constant(double value);

  // The result has the rank of the first input, unless AtRank says otherwise.
  BlobValue Add(const std::string& type, const BlobValues& inputs, NetAttrs attrs = {},
                int opset = 17);
  BlobValues AddWithOutputs(size_t count, const std::string& type, const BlobValues& inputs,
                            NetAttrs attrs = {}, int opset = 17);
  // The outputs of a layer that could not be converted, for the Unimplemented `reason`.
  BlobValues AddUnsupported(size_t count, const BlobValues& inputs, const absl::Status& reason);
  static BlobValue AtRank(size_t rank, const BlobValue& value) {
    return {value.name, static_cast<int>(rank)};
  }
  // x with its axes from `first` to before `last` replaced by `sizes`, in which 0 and -1 are
  // ONNX's.
  BlobValue Reshaped(const BlobValue& x, int first, std::optional<int> last, const Ints& sizes);
  // `operand`, shaped so that its first axis broadcasts against `axis` of x.
  absl::StatusOr<BlobValue> Aligned(const BlobValue& operand, const BlobValue& x, int64_t axis);
  // As a matrix product sees it: the axes from `axis` on become one.
  absl::StatusOr<BlobValue> AsRows(const BlobValue& x, int64_t axis);
  // A Gemm of the result of AsRows, a weight and perhaps a bias.
  BlobValue Product(const BlobValues& operands, bool transposed);

  // The value's rank. If that depends on an input without a shape, the input is from now on an
  // image of rank `assumed`.
  int RankOf(const BlobValue& value, int assumed = 4);
  absl::StatusOr<int> AxisOf(const BlobValue& value, int64_t axis);
  // Fills in an input's channels, if they are open and `value` has them.
  void SetChannels(const BlobValue& value, const Dim& channels);

  // A blob's latest value, or null.
  const BlobValue* Find(const std::string& blob) const;
  absl::StatusOr<BlobValue> Read(const std::string& blob);
  void Write(const std::string& blob, const BlobValue& value);
  // What was computed and never read, in that order.
  BlobValues Unread() const;

  // Drops what the outputs do not need, and gives each blob's last value the blob's name.
  absl::StatusOr<Net> Finish(const BlobValues& outputs) &&;

 private:
  std::string Unique(const std::string& name);
  void DropUnneeded();

  Net net_;
  std::string layer_, origin_;
  // For each name that is taken, the last suffix tried.
  std::map<std::string, int> names_;
  std::map<std::string, BlobValue> blobs_;
  BlobValues written_;
  std::set<std::string> read_;
};

}  // namespace scull
