// The architectures that Scull ships. architectures.cc lists them by their model_type.
#pragma once

#include "scull/io/formats/huggingface/blocks.h"  // IWYU pragma: export

namespace scull {

Architecture Bert(ModelSettings& config);
Architecture Ernie(ModelSettings& config);
Architecture Roberta(ModelSettings& config);
Architecture XlmRoberta(ModelSettings& config);
Architecture DistilBert(ModelSettings& config);
Architecture MpNet(ModelSettings& config);
Architecture Llama(ModelSettings& config);
Architecture Mistral(ModelSettings& config);
Architecture Qwen2(ModelSettings& config);
Architecture Qwen3(ModelSettings& config);
Architecture Gemma3Text(ModelSettings& config);
Architecture Gpt2(ModelSettings& config);
Architecture Vit(ModelSettings& config);
Architecture Dinov2(ModelSettings& config);
Architecture ResNet(ModelSettings& config);
Architecture ConvNext(ModelSettings& config);

}  // namespace scull
