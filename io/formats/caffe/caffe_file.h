// Parses a prototxt or a caffemodel, and brings layers in Caffe's older format up to date.
#pragma once

#include <string>

#include "scull/io/formats/caffe/caffe.pb.h"
#include "scull/io/formats/import/net.h"

namespace scull {

struct CaffeFile {
  // Every layer is in the field `layer`, and none in the older `layers`.
  caffe::Net net;
  // For each layer, a field that Scull does not know, as words for a message; or "".
  Strings unknown_fields;
};

absl::StatusOr<CaffeFile> ParseCaffe(const std::string& bytes);

// "layer 'conv1' (Convolution)".
std::string Describe(const caffe::Layer& layer);

absl::StatusOr<Tensor> ToTensor(const caffe::Blob& blob);

}  // namespace scull
