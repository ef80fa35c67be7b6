#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {

const Architectures& StandardArchitectures() {
  static const Architectures all = {
      {"bert", Bert},   {"convnext", ConvNext},     {"dinov2", Dinov2}, {"distilbert", DistilBert},
      {"ernie", Ernie}, {"mpnet", MpNet},           {"resnet", ResNet}, {"roberta", Roberta},
      {"vit", Vit},     {"xlm-roberta", XlmRoberta}};
  return all;
}

}  // namespace scull
