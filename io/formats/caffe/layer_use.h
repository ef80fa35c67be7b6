// A LayerRule turns one Caffe layer into ONNX nodes, which it adds to a NetDraft. In Caffe's words
// a layer reads "bottoms" and writes "tops", and its stored weights are "blobs".
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "scull/io/formats/caffe/caffe_file.h"
#include "scull/io/formats/caffe/net_draft.h"
#include "scull/io/formats/import/readers.h"

namespace scull {

// What one of a layer's blobs must be.
struct BlobSpec {
  // The weight is named "layer.suffix".
  const char* suffix;
  // Each kOpen takes its size from the stored blob, or else from `open`.
  Ints dims;
  // For a blob that is not stored: the value that it is applied to, and its open sizes from that
  // value's shape.
  BlobValue sized_by;
  std::function<Shape(const Shape&)> open;
  // The file's filler if it has one, and otherwise `otherwise`.
  const caffe::Filler* filler = nullptr;
  Initializer otherwise;
  // Axes of size 1 that are added at the end, for broadcasting.
  int trailing = 0;
  // Multiplies the stored values.
  double factor = 1;
  bool is_statistic = false;

  static constexpr int64_t kOpen = -1;
};

// The layers' weights, from their blobs or their fillers.
class LayerWeights {
 public:
  explicit LayerWeights(NetDraft& draft) : draft_(draft) {}

  // Refuses a layer that stores blobs, but another number of them.
  static absl::Status CheckCount(const caffe::Layer& layer, int count);
  // The layer's weight number `index`: its stored blob, or else one that its filler initialises.
  absl::StatusOr<BlobValue> Get(const caffe::Layer& layer, int index, const BlobSpec& spec);

  // The names of the layers with weights that are not stored.
  const Strings& initialised() const { return initialised_; }
  bool any_stored() const { return any_stored_; }

 private:
  struct Shared {
    BlobValue value;
    Ints dims;
  };

  NetDraft& draft_;
  std::map<std::string, Shared> shared_;
  Strings initialised_;
  bool any_stored_ = false;
};

// A float32 weight whose sizes are known only when the model is built.
NetWeight UnstoredWeight(const BlobSpec& spec, Initializer initializer);

struct LayerUse {
  NetDraft& draft;
  LayerWeights& weights;
  const caffe::Layer& layer;
  // For the files that a layer names.
  const NetSource& source;
  BlobValues bottoms;
  // For a BatchNorm: the Scale that follows it and becomes part of it, or null.
  const caffe::Layer* scale = nullptr;
  // Whether any layer of the net may have the batch size written into it.
  bool net_reshapes = false;

  const BlobValue& x() const { return bottoms[0]; }
};

// A value for each top.
using LayerResult = absl::StatusOr<BlobValues>;

struct LayerRule {
  const char* type;
  int least_bottoms, most_bottoms;
  LayerResult (*convert)(const LayerUse& use);
};

// The rules, by family. Each family is one file.
std::vector<LayerRule> DataLayers();
std::vector<LayerRule> ElementLayers();
std::vector<LayerRule> LearnedLayers();
std::vector<LayerRule> ShapeLayers();
std::vector<LayerRule> WindowLayers();

// x * scale + shift, with no node for what changes nothing.
BlobValue ScaledAndShifted(NetDraft& draft, BlobValue x, double scale, double shift);

}  // namespace scull
