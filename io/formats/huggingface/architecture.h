// An Architecture is one family of Hugging Face models, written with Scull's layers.
//
// A function reads the settings of config.json, and returns functions that build the model. Those
// name each layer as the folder's weights are named, and that is all it takes for the layer to get
// them. The files in architectures/ are examples. To add your own, put its function in
// ImportOptions::architectures or JobOptions::architectures, under its model_type.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "scull/io/formats/decoder.h"
#include "scull/io/formats/huggingface/model_settings.h"
#include "scull/io/formats/import/import_options.h"
#include "scull/operators/operators.h"  // IWYU pragma: export

namespace scull {

struct BodyInputs {
  // A text has these, as int64[batch, length]. The last two may be absent.
  Var input_ids, attention_mask, token_type_ids;
  // An image has this, as float32[batch, channels, height, width].
  Var pixel_values;
  // A decoder also has each token's position, as int64[batch or 1, length], and leaves its
  // attention to this function.
  Var position_ids;
  Attend attend;
};

struct BodyOutputs {
  Var last_hidden_state;
  // For segmentation, images of features as [batch, channels, height, width], the largest first.
  Vars feature_maps;
  // For a decoder, the embeddings of its tokens, which its head may share.
  Var token_table;
};

// What a head can read.
struct HeadInputs {
  Var last_hidden_state;
  // Builds the architecture's pooler.
  std::function<Var()> pooler_output;
};

struct Architecture {
  // In a model with a head, the names of the body's weights start with this, such as "bert".
  std::string body_name;
  // What the names of transformers' classes start with, such as "Bert".
  std::string class_name;
  int64_t width = 0;  // Of the features in last_hidden_state.

  // For a text.
  int64_t vocabulary_size = 0;
  int64_t most_tokens = 0;
  int64_t padding_id = 0;
  bool has_token_types = false;

  // For a decoder, the name of the class with which transformers generates text, such as
  // "LlamaForCausalLM". Such a model has no summary.
  std::string generating_class;
  // Whether its head is BodyOutputs::token_table, and not the weight "lm_head.weight".
  bool ties_head = false;

  // For an image. `image_processor` applies if preprocessor_config.json names none.
  int64_t image_channels = 0;
  std::string image_processor;

  // Every weight that this asks for must be in the folder.
  std::function<BodyOutputs(const BodyInputs& inputs)> body;
  // Gives pooler_output. It may be empty. Its weights are the body's, but start anew if the folder
  // lacks them.
  std::function<Var(const Var& last_hidden_state)> pooler;

  // A classifier is `summary`, which gives [batch, features], then dropout and a linear layer.
  std::function<Var(const HeadInputs& inputs)> summary;
  double summary_dropout = 0;
  std::string last_layer = "classifier";
  // The dropout before the linear layer "classifier" that labels tokens.
  double token_dropout = 0;

  // Patterns of the body's weights that a folder may have, but that no result depends on.
  std::vector<std::string> unused_weights;
};

// Those that Scull ships.
const Architectures& StandardArchitectures();

}  // namespace scull
