#include "scull/io/formats/huggingface/architectures/architectures.h"

namespace scull {

const Architectures& StandardArchitectures() {
  static const Architectures all = {{"bert", Bert},
                                    {"convnext", ConvNext},
                                    {"dinov2", Dinov2},
                                    {"distilbert", DistilBert},
                                    {"ernie", Ernie},
                                    {"mpnet", MpNet},
                                    {"resnet", ResNet},
                                    {"roberta", Roberta},
                                    {"vit", Vit},
                                    {"xlm-roberta", XlmRoberta},
                                    {"llama", Llama},
                                    {"mistral", Mistral},
                                    {"qwen2", Qwen2},
                                    {"qwen3", Qwen3},
                                    {"gemma3_text", Gemma3Text},
                                    {"gpt2", Gpt2}};
  return all;
}

}  // namespace scull
