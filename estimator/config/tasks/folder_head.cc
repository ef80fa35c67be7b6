// Chooses a Hugging Face model's head, and reads the network that has it; see folder_task.h.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "scull/estimator/config/model/frozen_base.h"
#include "scull/estimator/config/model/objective.h"
#include "scull/estimator/config/tasks/folder_task.h"
#include "scull/estimator/config/tasks/task_losses.h"
#include "scull/io/data/columns/cells.h"

namespace scull {
namespace {

using Names = std::vector<std::string>;

Task TaskFor(const std::vector<Column>& labels) {
  if (labels.empty() || !LabelsPositions(labels[0])) return Task::kClassification;
  return labels[0].type == ColumnType::kMask ? Task::kSegmentation : Task::kTokenClassification;
}

// The folder's classes, with the data's spelling for those that it has. The data may name them in
// any case, or number all of them. No value if it has any other class.
std::optional<Names> MatchedClasses(const Names& classes, Names own) {
  std::ranges::transform(own, own.begin(), CategoryOf);
  if (std::set(own.begin(), own.end()).size() < own.size()) return std::nullopt;
  Names lowered;
  for (const std::string& name : own) lowered.push_back(absl::AsciiStrToLower(name));
  std::set<size_t> taken;
  for (const std::string& name : classes) {
    size_t place = std::ranges::find(own, name) - own.begin();
    if (place == own.size())
      place = std::ranges::find(lowered, absl::AsciiStrToLower(name)) - lowered.begin();
    if (size_t number = 0;
        place == own.size() && classes.size() == own.size() && absl::SimpleAtoi(name, &number))
      place = number;
    if (place >= own.size() || !taken.insert(place).second) return std::nullopt;
    own[place] = name;
  }
  return own;
}

// Whether the folder's head gives what the labels need. If so, this also fills in which of its
// outputs stands for which class.
bool AdoptHead(const FolderTraits& folder, const std::vector<Column>& labels,
               ColumnContext& context) {
  const size_t outputs = folder.class_names.size();
  const bool gives_numbers = folder.is_regression || outputs == 1;
  if (labels.empty()) return false;
  const Column& label = labels[0];
  if (label.type == ColumnType::kNumber) return gives_numbers && outputs == labels.size();
  if (label.type == ColumnType::kYesNo)
    return folder.is_multi_label && NamesOf(labels) == folder.class_names;
  if (labels.size() > 1) return false;
  ConfigNode& loss = context.config.Child("loss");
  const bool may_be_one_score = loss.is_null() || loss.TypeName() == kSigmoidCrossEntropy;
  if (outputs == 1 && may_be_one_score && label.vocabulary == Names{"0", "1"}) {
    if (loss.is_null()) context.Infer(loss, kSigmoidCrossEntropy, "the model gives one score");
    return true;
  }
  if (gives_numbers || folder.is_multi_label != (label.type == ColumnType::kTags)) return false;
  if (label.type != ColumnType::kTags && loss.TypeName() == kSigmoidCrossEntropy) return false;
  ConfigNode& given = context.config.Child("data").Child("classes");
  const std::optional<Names> matched =
      MatchedClasses(given.is_list() ? given.Texts() : label.vocabulary, folder.class_names);
  if (!matched || (given.is_list() && *matched != given.Texts())) return false;
  if (given.is_null()) given.AppendAll(*matched);
  return true;
}

// Scores such as 0 to 5 are compared with a cosine as shares of the greatest.
void InferGreatestScore(ColumnContext& context, const std::vector<Column>& labels) {
  ConfigNode& loss = context.config.Child("loss");
  if (loss.TypeName() != "cosine" || !loss["most"].is_null() || labels.empty() ||
      labels[0].values.empty() || labels[0].values[0].knots.empty())
    return;
  const double greatest = labels[0].values[0].knots.back();
  if (greatest > 1) context.Infer(loss.Child("most"), Text(greatest), "the greatest label");
}

// Tensors have no names for their classes, so a head that has enough outputs is kept.
absl::Status SettleForTensors(ConfigNode& section, ConfigContext& context) {
  const Field* label = context.FindField(context.label);
  if (label == nullptr) return section.Error("a Hugging Face model needs data.label");
  const FolderTraits& folder = *context.imported->folder();
  if (section["task"].is_null()) {
    Task task = Task::kClassification;
    if (IsInteger(label->dtype) && ElementCount(label->row_dims) > 1)
      task = folder.takes_images ? Task::kSegmentation : Task::kTokenClassification;
    context.Infer(section.Child("task"), ToString(task), "from the label");
  }
  if (!section["keep_head"].is_null() || !section["head"]["classes"].is_null()) return {};
  SCULL_ASSIGN_OR_RETURN(const int64_t outputs, OutputsForLabel(section["task"], context));
  const int64_t own = std::ssize(folder.class_names);
  const bool fits = IsFloat(label->dtype) ? outputs == own : outputs <= own;
  if (section["task"].text == ToString(folder.task) && fits)
    context.Infer(section.Child("keep_head"), "true", "the folder's head fits the label");
  return {};
}

absl::StatusOr<TaskHead> ReadTaskHead(ConfigNode& section, ConfigContext& context) {
  TaskHead head{.pooling = section["pooling"].text};
  SCULL_ASSIGN_OR_RETURN(head.task, section["task"].Blame(ParseTask(section["task"].text)));
  if (!section["head"]["dropout"].is_null()) head.dropout = *section["head"]["dropout"].AsDouble();
  if (head.task != Task::kEmbedding && !head.pooling.empty())
    return section["pooling"].Error("is for the task embedding");
  const bool is_kept = section["keep_head"].AsBool().value_or(false);
  const bool has_classes = !section["head"]["classes"].is_null();
  if (is_kept && has_classes)
    return section["keep_head"].Error("cannot go with model.head.classes");
  const bool has_last_layer = head.task != Task::kEmbedding && head.task != Task::kFeatures;
  if (has_classes && !has_last_layer)
    return section["head"].Error("the task ", head.task, " has no classes");
  if (is_kept || !has_last_layer) return head;
  ConfigNode& classes = section.Child("head").Child("classes");
  if (!has_classes) classes.Set("auto");
  SCULL_ASSIGN_OR_RETURN(head.new_outputs, ReadHeadClasses(classes, context));
  return head;
}

// Each of a row's texts goes through the same model. A prediction embeds just one.
absl::StatusOr<Network> ReadEmbedder(const ConfigNode& section, ConfigContext& context) {
  size_t texts = 0;
  while (context.FindField(FieldOfText(kTokenIdsField, texts)) != nullptr) ++texts;
  if (texts < 2) {
    return section["task"].Error(
        "needs two texts or more in each row: list their columns in data.text.column, or give "
        "the tensors input_ids and input_ids_2");
  }
  for (const std::string& input : context.imported->inputs())
    context.info.metadata[kImportedInputsKey] += PortLine(input, input);
  const auto build = [model = *context.imported, lora = context.lora, texts,
                      where = section["import"].Where()](const Features& in, Mode mode,
                                                         const std::set<std::string>& names) {
    const auto at = in.builder().At(where);
    const auto adapted = LoraIfAny(in.builder(), lora);
    Vars embeddings;
    for (size_t text = 0; text < (mode == Mode::kPredict ? 1 : texts); ++text) {
      std::map<std::string, Var> inputs;
      for (const std::string& input : model.inputs()) {
        if (in.contains(FieldOfText(input, text))) inputs[input] = in[FieldOfText(input, text)];
      }
      embeddings.push_back(model.Build(inputs)[kEmbeddingOutput]);
    }
    Network::Values values{.predictions = {{kEmbeddingOutput, embeddings[0]}}};
    for (const std::string& name : names)
      values.named[name] = name == kMainOutput ? Stack(embeddings) : in[name];
    return values;
  };
  return Network{.build = build, .embeds_texts = true};
}

}  // namespace

bool UsesOwnHead(const ConfigNode& model) {
  for (const char* key : {"from", "pool", "mask", "layers", "layout"}) {
    if (!model["head"][key].is_null()) return false;
  }
  return model["output"].is_null() || model["output"].text == kLogitsOutput;
}

absl::Status SettleFolderHead(ColumnContext& context, const Preprocessing& preprocessing) {
  const FolderTraits* folder = context.imported == nullptr ? nullptr : context.imported->folder();
  if (folder == nullptr || !UsesOwnHead(context.config["model"])) return {};
  const std::vector<Column>& labels = preprocessing.labels;
  const auto model = [&]() -> ConfigNode& { return context.config.Child("model"); };
  if (model()["task"].is_null()) {
    if (labels.empty())
      return context.config["data"].Error("needs 'label', the column with the target");
    context.Infer(model().Child("task"), ToString(TaskFor(labels)), "from the label");
  }
  if (model()["task"].text == ToString(Task::kEmbedding)) {
    InferGreatestScore(context, labels);
    return {};
  }
  if (!model()["head"]["classes"].is_null()) return {};
  const bool is_asked_for = model()["keep_head"].AsBool().value_or(false);
  const bool is_adopted = (is_asked_for || model()["keep_head"].is_null()) &&
                          model()["task"].text == ToString(folder->task) &&
                          AdoptHead(*folder, labels, context);
  if (is_asked_for) return {};
  if (is_adopted) {
    context.Infer(model().Child("keep_head"), "true", "the folder's head fits the label");
    return {};
  }
  const std::string type = context.config["loss"].TypeName();
  const bool gives_one_score =
      labels.size() == 1 && labels[0].type == ColumnType::kCategory && type == kSigmoidCrossEntropy;
  model().Child("head").Child("classes").Set(gives_one_score ? "1" : "auto");
  return {};
}

absl::StatusOr<Network> ReadFolderImport(ConfigNode& section, ConfigContext& context) {
  if (!UsesOwnHead(section)) {
    for (const char* key : {"task", "keep_head", "pooling"}) {
      if (!section[key].is_null())
        return section[key].Error("cannot go with model.output, or with a head of your own");
    }
    return ReadImport(section, context);
  }
  const bool embeds = section["task"].text == ToString(Task::kEmbedding);
  if (!context.preprocessing && !embeds) SCULL_RETURN_IF_ERROR(SettleForTensors(section, context));
  SCULL_ASSIGN_OR_RETURN(const TaskHead head, ReadTaskHead(section, context));
  SCULL_ASSIGN_OR_RETURN(context.imported,
                         section["import"].Blame(context.imported->WithHead(head)));

  ModelInfo stored = context.imported->StoredInfo();
  if (context.preprocessing) stored.metadata.erase(Text(kFolderKeys, "tokenizer.json"));
  if (section["stem"].is_null() && !section["fake_quant"].AsBool().value_or(false))
    context.info.metadata.merge(stored.metadata);
  if (!context.preprocessing) context.info.class_names = stored.class_names;
  context.last_layer = context.imported->folder()->last_layer;
  context.last_layer_is_pretrained = head.new_outputs == 0;
  if (embeds) return ReadEmbedder(section, context);

  // The head is now part of the imported model.
  const ConfigNode given_head = section["head"];
  section.Child("head").Replace({});
  absl::StatusOr<Network> network = ReadImport(section, context);
  section.Child("head").Replace(given_head);
  if (network.ok()) network->has_classes_last = head.task == Task::kTokenClassification;
  return network;
}

}  // namespace scull
