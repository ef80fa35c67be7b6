// Works out what a job does with its texts; see InferTextTask.
#include <algorithm>

#include "absl/strings/str_join.h"
#include "scull/estimator/config/tasks/folder_task.h"
#include "scull/estimator/config/tasks/task_losses.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/text/text_columns.h"

namespace scull {
namespace {

using Names = std::vector<std::string>;

// Columns with these names are the texts, in this order, whatever else the table has.
const std::vector<Names>& UsualNames() {
  static const std::vector<Names> usual = {{"tokens"},
                                           {"anchor", "positive", "negative"},
                                           {"anchor", "positive"},
                                           {"sentence1", "sentence2"},
                                           {"question1", "question2"},
                                           {"premise", "hypothesis"},
                                           {"query", "passage"},
                                           {"query", "document"},
                                           {"text"},
                                           {"sentence"}};
  return usual;
}

// The columns to which the job has not given another role.
Names FreeColumns(const ColumnContext& context) {
  const ConfigNode& data = context.config["data"];
  Names free = ColumnsAndLists(context.rows);
  for (const char* key : {"label", "group", "time", "keep", "ignore"}) {
    for (const std::string& taken : data[key].Texts())
      std::erase_if(free, [&](const auto& name) { return FoldedName(name) == FoldedName(taken); });
  }
  return free;
}

absl::StatusOr<Names> FindTexts(const ColumnContext& context) {
  const Names free = FreeColumns(context);
  if (free.size() == 1) return free;
  for (const Names& usual : UsualNames()) {
    Names found;
    for (const std::string& name : usual) {
      if (const int64_t place = FindColumn(free, name); place >= 0) found.push_back(free[place]);
    }
    if (found.size() == usual.size()) return found;
  }
  SCULL_ASSIGN_OR_RETURN(const Names texts, ColumnsWithSentences(context.rows, free));
  if (texts.size() == 1) return texts;
  return context.config["data"].Error("needs text.column, to say which of ",
                                      NameList(texts.empty() ? free : texts),
                                      " the model reads: one column, or a list of two for a pair");
}

absl::Status InferTextColumns(ColumnContext& context) {
  if (!context.config["data"]["text"]["column"].is_null()) return {};
  SCULL_ASSIGN_OR_RETURN(const Names texts, FindTexts(context));
  ConfigNode& column = context.config.Child("data").Child("text").Child("column");
  if (texts.size() == 1) {
    column.Set(texts[0]);
  } else {
    column.AppendAll(texts);
  }
  context.notes.push_back(
      Text(column.path, ": ", absl::StrJoin(texts, ", "), " (the table's text)"));
  return {};
}

absl::Status InferWordLabels(ColumnContext& context) {
  const ConfigNode data = context.config["data"];
  const Names texts = data["text"]["column"].Texts(), labels = data["label"].Texts();
  if (texts.size() != 1 || labels.size() != 1 || !ColumnNamed(context.rows, texts[0]).ok() ||
      !ColumnNamed(context.rows, labels[0]).ok())
    return {};
  for (const ConfigNode& typed : data["columns"].children) {
    if (FoldedName(typed.key) == FoldedName(labels[0])) return {};
  }
  const std::string task = context.config["model"]["task"].text;
  SCULL_ASSIGN_OR_RETURN(const bool fits, LabelsEachWord(context.rows, texts[0], labels[0]));
  if (task.empty() ? fits : task == ToString(Task::kTokenClassification)) {
    context.Infer(context.config.Child("data").Child("columns").Child(labels[0]),
                  ToString(ColumnType::kWordLabels), "there is a label for each word");
  }
  return {};
}

void InferLossType(ColumnContext& context, const std::string& type, const std::string& reason) {
  ConfigNode& loss = context.config.Child("loss");
  if (loss.is_null()) {
    context.Infer(loss, type, reason);
  } else if (loss.is_map() && loss.TypeName().empty()) {
    context.Infer(loss.Child("type"), type, reason);
  }
}

// The last texts of a row stand for its label where it has none.
void InferEmbedding(ColumnContext& context) {
  const ConfigNode& config = context.config;
  const bool has_label = !config["data"]["label"].is_null();
  const bool has_several = config["data"]["text"]["column"].Texts().size() > 1;
  if (config["model"]["task"].is_null() &&
      (HasLoss(config, IsEmbeddingLoss) || (has_several && !has_label))) {
    context.Infer(
        context.config.Child("model").Child("task"), ToString(Task::kEmbedding),
        has_label ? "the loss compares embeddings" : "a row has several texts and no label");
  }
  if (config["model"]["task"].text != ToString(Task::kEmbedding)) return;
  InferLossType(
      context, has_label ? "cosine" : "in_batch",
      has_label ? "the label says how alike the texts are" : "the default for embeddings");
}

}  // namespace

absl::Status InferTextTask(ColumnContext& context) {
  const FolderTraits* folder = context.imported == nullptr ? nullptr : context.imported->folder();
  const bool reads_text = folder != nullptr ? !folder->takes_images
                                            : !context.config["data"]["text"]["vocab"].is_null();
  if (folder != nullptr && folder->takes_images != context.rows.is_image_files() && reads_text)
    return context.config["data"]["train"].Error("holds images, but model.import reads text");
  if (!reads_text) return {};
  const Names columns = ColumnsAndLists(context.rows);
  if (context.config["data"]["label"].is_null() && FindColumn(columns, "tokens") >= 0 &&
      FindColumn(columns, "tags") >= 0)
    context.Infer(context.config.Child("data").Child("label"), "tags", "the tags of the tokens");
  if (folder != nullptr) SCULL_RETURN_IF_ERROR(InferTextColumns(context));
  SCULL_RETURN_IF_ERROR(InferWordLabels(context));
  if (folder == nullptr || !UsesOwnHead(context.config["model"])) return {};
  InferEmbedding(context);
  const ConfigNode& data = context.config["data"];
  const bool scores_pairs = folder->task == Task::kClassification &&
                            folder->class_names.size() == 1 && data["text"]["column"].is_list();
  if (!data["group"].is_null() && (RanksRows(context.config) || scores_pairs))
    InferLossType(context, "pairwise", "the rows of each group are ranked");
  return {};
}

}  // namespace scull
