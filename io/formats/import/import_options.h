// ImportOptions say how ImportedModel::Load (imported_model.h) reads a file, and which of its
// weights train.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace scull {

struct HubProgress;  // See io/hub/hub.h.
// These are in huggingface/architecture.h.
struct Architecture;
class ModelSettings;
using Architectures = std::map<std::string, std::function<Architecture(ModelSettings& config)>>;

struct ImportOptions {
  // A Caffe net's caffemodel, or a Caffe2 predict net's init net.
  std::string weights = {};
  // Patterns, as in MatchesPattern, over the weights' names and aliases; each must match some.
  // `freeze` keeps weights and statistics as they are, `train` trains floats that look like
  // constants, and `untie` gives each reader of a weight its own copy.
  std::vector<std::string> freeze = {}, train = {}, untie = {};
  // An ONNX input may have a stored default. It stays an input if it is named here, and is a weight
  // otherwise. Other names are ignored.
  std::vector<std::string> fed = {};
  // Lets ToInferenceModel start the weights that are not stored as training would, for those who
  // only look at a net or time it.
  bool allow_untrained = false;
  // If set, the weights with exactly these names are the parameters, whatever they look like, and
  // the others are constants or statistics. The patterns above still apply.
  std::optional<std::vector<std::string>> parameters = {};
  // For a Hugging Face model, the keys of its JSON files that Scull does not know, but that you
  // know to change no result.
  std::vector<std::string> ignored_settings = {};
  // The frozen matrices of a Hugging Face model stay in the 16-bit type that they are stored in,
  // and are widened only as they are read. A decoder's always do.
  bool keeps_stored_types = false;
  // With 8 or 4, the frozen matrices of linear layers are held in blocks of that many bits, and
  // the others keep their stored types. Tables and the head are never in blocks, nor is a matrix
  // whose columns do not divide by 32.
  int weight_bits = 0;
  // Your own architectures, by the model_type of config.json. They come before Scull's.
  Architectures architectures = {};
  // Told how the download of an "hf:" model is going.
  std::function<void(const HubProgress&)> on_download = {};
};

}  // namespace scull
