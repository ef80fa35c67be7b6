// One build of a FolderModel. It calls the architecture's functions and adds the task's head. While
// it lives, it answers the builder's requests for state with the folder's weights.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "scull/io/formats/huggingface/model/model_parts.h"
#include "scull/io/formats/import/import_report.h"

namespace scull {

class FolderBuilding {
 public:
  using VarMap = std::map<std::string, Var>;

  // `parts` must outlive this object.
  FolderBuilding(const ModelParts& parts, const VarMap& inputs, Builder builder,
                 const Attend& attend = {});

  // The last hidden state, and the matrix whose product with it gives the logits.
  DecoderOutputs Decoder();
  // Builds the named value of the model, and the body if no earlier call has.
  Var ValueOf(const std::string& name);

  std::vector<ImportedWeight> listed;    // The stored weights, in the order of their first use.
  std::set<std::string> used;            // Their names in the Folder.
  std::vector<std::string> new_weights;  // The weights that the folder lacks, and that start anew.

 private:
  // Sets a decoder's attention and positions. A text beyond the trained positions is refused, since
  // rotary positions would go on and give nonsense.
  void PrepareDecoder(const Var& positions, const Attend& attend);
  // Enters the body's scope. Only a model with a head puts a name before its body's, as in
  // transformers.
  Builder::Guard InBody();
  Var Pooled();
  Var Summary();
  // The folder's weight for a state of this name; null if the state is to start anew.
  const Tensor* Stored(const std::string& name, const std::string& key) const;
  // The initializer of a new weight, which is the one that transformers gives a new linear layer.
  Initializer FirstValue(const VarDesc& state, const Initializer& own) const;
  // Answers the architecture's request for a state with the folder's weight, or with a new one.
  Var Supply(const VarDesc& state, const Initializer& own);
  // Whether the stored weight has the state's type. If not, the builder fails.
  bool Fits(const VarDesc& state, const std::string& name, const Type& stored);
  Var Failed();
  // Adds a stored weight to `listed` and `used`, the first time that it is asked for.
  void List(const VarDesc& state, const std::string& name, const std::string& key,
            ImportedWeight::Use use);

  const ModelParts& parts_;
  const Folder& folder_;
  const Architecture& architecture_;
  Builder builder_;
  const std::string outer_scope_;
  const Builder::Guard supplying_, adapting_;
  BodyInputs inputs_;

  bool is_in_body_ = false, must_be_stored_ = false;  // These are about what is being built now.
  std::optional<BodyOutputs> body_;
  Var summary_;
};

}  // namespace scull
