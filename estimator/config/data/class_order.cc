// SettleClasses decides which of a model's outputs stands for which class of a label. A fit sorts
// the classes, but data.classes or an imported model may have another order.
#include <algorithm>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "scull/estimator/config/context.h"
#include "scull/estimator/config/data/columns.h"
#include "scull/io/data/columns/cells.h"
#include "scull/io/data/columns/spellings.h"

namespace scull {
namespace {

using Names = std::vector<std::string>;

// The value of data.classes for the order in which a fit leaves them.
constexpr char kSorted[] = "sorted";

// How many scores the imported tensor has for a row. No value if it does not look like scores.
absl::StatusOr<std::optional<int64_t>> ScoreCountOf(const std::string& tensor, const Column& label,
                                                    const ColumnContext& job,
                                                    const FittedData& fitted) {
  SCULL_ASSIGN_OR_RETURN(const Encoder encoder,
                         job.config["data"].Blame(Encoder::Create(
                             fitted.preprocessing, 0, {.allow_changed_columns = true})));
  SCULL_ASSIGN_OR_RETURN(const auto rows, encoder.Encode(fitted.train, DataUse::kPrediction));
  const Features raw(Builder(job.options.catalogue.ops), rows->fields());
  // Only the stem's layers are read here, and none of them depends on the length of the run.
  ConfigContext context{TypedReader(job.options.catalogue, /*run_steps=*/1), job.options.metrics,
                        *job.options.files, Preprocessed(raw, fitted.preprocessing).fields()};
  context.imported = *job.imported;
  context.preprocessing = std::make_shared<const Preprocessing>(fitted.preprocessing);
  SCULL_ASSIGN_OR_RETURN(const Shape shape, ShapeOfImported(tensor, job.config["model"], context));
  if (shape.empty()) return std::nullopt;
  Dim width = Product({shape.begin() + 1, shape.end()});
  bool is_flat = shape.size() == 1 || width == shape[1];
  if (LabelsPositions(label) && shape.size() > 2) {
    width = label.type == ColumnType::kMask ? shape[1] : shape.back();
    is_flat = true;
  }
  if (!is_flat || !width.is_constant() || width.value() > int64_t{kMaxClasses}) return std::nullopt;
  return width.value();
}

// A name for each output, if the classes are numbers of outputs.
std::optional<Names> NumberedOutputs(const Names& classes, int64_t outputs) {
  Names names;
  for (int64_t number = 0; number < outputs; ++number) names.push_back(Text(number));
  std::set<int64_t> taken;
  for (const std::string& name : classes) {
    int64_t number = 0;
    if (!absl::SimpleAtoi(name, &number) || number < 0 || number >= outputs ||
        !taken.insert(number).second)
      return std::nullopt;
    names[number] = name;  // The data's own spelling, such as 07.
  }
  return names;
}

bool HasAll(const Names& names, const Names& wanted) {
  const std::set<std::string> known(names.begin(), names.end());
  return std::ranges::all_of(wanted, [&](const std::string& name) { return known.contains(name); });
}

// The two classes as `negative` and then `positive`, if they are those words in any case.
std::optional<Names> AsPair(Names classes, const char* negative, const char* positive) {
  if (classes.size() != 2) return std::nullopt;
  if (absl::EqualsIgnoreCase(classes[0], positive)) std::ranges::reverse(classes);
  if (absl::EqualsIgnoreCase(classes[0], negative) && absl::EqualsIgnoreCase(classes[1], positive))
    return classes;
  return std::nullopt;
}

// False and true are 0 and 1. A single score is also that of yes, but two outputs for the words no
// and yes may come in either order.
std::optional<Names> EvidentPair(const Names& classes, int64_t scores) {
  if (scores > 2) return std::nullopt;
  const std::optional<Names> truths = AsPair(classes, "false", "true");
  if (truths || scores == 2) return truths;
  return AsPair(classes, "no", "yes");
}

// Writes the classes of the imported model's outputs into `node`, or asks for them. One score is
// that of the second of two classes.
absl::Status InferClasses(const Column& label, int64_t scores, ColumnContext& context,
                          ConfigNode& node) {
  const Names& classes = label.vocabulary;
  const int64_t outputs = std::max<int64_t>(scores, 2);
  Names stored = context.imported->StoredInfo().class_names;
  for (std::string& name : stored) name = CategoryOf(name);
  const bool is_named = std::ssize(stored) == outputs;
  std::optional<Names> names = is_named ? stored : NumberedOutputs(classes, outputs);
  const auto take = [&](const Names& listed, const char* reason) {
    node.AppendAll(listed);
    context.notes.push_back(Text(node.path, ": ", NameList(listed), " (", reason, ")"));
    return absl::OkStatus();
  };
  if (names && HasAll(*names, classes)) {
    return take(*names, is_named ? "the imported model's own classes"
                                 : "the imported model's outputs, by number");
  }
  const bool has_as_many = std::ssize(classes) == outputs;
  const bool names_positive = !context.config["data"]["positive"].is_null();
  if (has_as_many && !is_named && (names_positive || !context.is_pretrained())) {
    node.Set(kSorted);
    return {};
  }
  if (const std::optional<Names> pair = EvidentPair(classes, scores);
      pair && (!is_named || stored == Names{"0", "1"}))
    return take(*pair, "as 0 and 1");
  if (scores == 1 && !is_named) {
    return context.config["model"]["import"].Error(
        "it gives one score, and nothing says which class of ", Quoted(label.name), " (",
        NameList(classes),
        ") a high score stands for. Name that in data.positive, or list it second in data.classes");
  }
  return context.config["model"]["import"].Error(
      "it scores ", outputs, " classes", is_named ? Text(" (", NameList(stored), ")") : "",
      ", and nothing says which of them are the ", classes.size(), " of ", Quoted(label.name), " (",
      NameList(classes),
      "). To learn these with a new last layer, set model.head.classes: auto. To keep the model's "
      "own, list its classes in the order of its outputs in data.classes",
      has_as_many ? ", or set that to 'sorted' if they are in this order" : "");
}

// The classes of words or pixels keep the codes that the data has for them. A list that has none of
// those, and as many names, gives them names in their order.
absl::Status ApplyToCodes(const ConfigNode& node, const Names& names, Column& label) {
  const Names codes(label.codes.begin(), label.codes.begin() + std::ssize(label.vocabulary));
  const bool lists_codes = std::ranges::find_first_of(names, codes) != names.end();
  if (!lists_codes && names.size() != codes.size()) {
    return node.Error("has ", names.size(), " names, but ", Quoted(label.name), " has the ",
                      codes.size(), " classes ", NameList(codes));
  }
  for (const std::string& code : codes) {
    if (lists_codes && std::ranges::count(names, code) == 0)
      return node.Error("lacks the class ", Quoted(code), " of ", Quoted(label.name),
                        DidYouMean(code, names));
  }
  if (lists_codes) {
    label.codes.erase(label.codes.begin(), label.codes.begin() + std::ssize(codes));
    label.codes.insert(label.codes.begin(), names.begin(), names.end());
  }
  label.vocabulary = names;
  return {};
}

// Gives the label the classes that `node` lists, and their counts of rows.
absl::Status ApplyClasses(const ConfigNode& node, Column& label, Ints& counts) {
  if (node.is_null() || (node.is_scalar() && node.text == kSorted)) return {};
  if (!node.is_list()) return node.Expected("a list of classes, or 'sorted'");
  Names names;
  std::set<std::string> seen;
  for (const ConfigNode& item : node.children) {
    if (!item.is_scalar()) return item.Expected("the name of a class");
    names.push_back(CategoryOf(item.text));
    if (!seen.insert(names.back()).second)
      return item.Error(Quoted(names.back()), " is listed twice");
  }
  if (LabelsPositions(label)) return ApplyToCodes(node, names, label);
  const CategoryFinder listed({.vocabulary = names, .merges_spellings = label.merges_spellings},
                              /*is_label=*/true);
  Ints listed_counts(names.size());
  for (size_t i = 0; i < label.vocabulary.size(); ++i) {
    const std::string& name = label.vocabulary[i];
    const int64_t place = listed.Find(name);
    if (place < 0) {
      return node.Error("lacks the class ", Quoted(name), " of ", Quoted(label.name),
                        DidYouMean(name, names));
    }
    listed_counts[place] += counts[i];
  }
  label.vocabulary = std::move(names);
  counts = std::move(listed_counts);
  return {};
}

// Metrics take the second of two classes as the positive one.
absl::Status CheckPositive(const ConfigNode& positive, const Column& label) {
  const Names& classes = label.vocabulary;
  if (positive.is_null()) return {};
  const bool is_second = FindColumn(classes, CategoryOf(positive.text)) == 1 ||
                         CategoryFinder(label, /*is_label=*/true).Find(positive.text) == 1;
  if (classes.size() == 2 && is_second) return {};
  return positive.Error("must be the second of two classes, but the model's outputs are ",
                        NameList(classes),
                        "; leave it out, or give a metric the option 'positive'");
}

absl::Status CheckLabelsNamed(const ConfigNode& classes, const Names& labels) {
  if (classes.is_list() && labels.size() != 1) {
    return classes.Error(labels.empty() ? "needs a label of classes"
                                        : "with several labels of classes, give a map from each "
                                          "label to its list");
  }
  return classes.is_map() ? classes.CheckKeys(labels) : absl::OkStatus();
}

}  // namespace

absl::Status SettleClasses(ColumnContext& context, FittedData& fitted) {
  // Tags, and the classes of words or pixels, have an order too, but no counts.
  std::map<std::string, Ints> tag_counts;
  Names fields = NamesOf(fitted.class_counts);
  for (const Column& label : fitted.preprocessing.labels) {
    if (label.type != ColumnType::kTags && !LabelsPositions(label)) continue;
    fields.push_back(label.field);
    tag_counts[label.field].resize(label.vocabulary.size());
  }
  ConfigNode& given = context.config.Child("data").Child("classes");
  SCULL_RETURN_IF_ERROR(CheckLabelsNamed(given, fields));
  const bool is_by_label = given.is_map() || (given.is_null() && fields.size() > 1);
  std::vector<Column>& labels = fitted.preprocessing.labels;
  for (Column& label : labels) {
    const bool is_counted = label.type == ColumnType::kCategory;
    if (!is_counted && !tag_counts.contains(label.field)) continue;
    const std::optional<std::string> tensor =
        ImportedOutputFor(label, context, fitted.preprocessing);
    if (tensor && (is_by_label ? given[label.field] : given).is_null()) {
      SCULL_ASSIGN_OR_RETURN(const std::optional<int64_t> scores,
                             ScoreCountOf(*tensor, label, context, fitted));
      // Building the model refuses one score for more than two classes.
      if (scores && (*scores > 1 || (label.vocabulary.size() == 2 && is_counted))) {
        SCULL_RETURN_IF_ERROR(
            InferClasses(label, *scores, context, is_by_label ? given.Child(label.field) : given));
      }
    }
    SCULL_RETURN_IF_ERROR(
        ApplyClasses(is_by_label ? given[label.field] : given, label,
                     (is_counted ? fitted.class_counts : tag_counts)[label.field]));
    if (&label == &labels.front())
      SCULL_RETURN_IF_ERROR(CheckPositive(context.config["data"]["positive"], label));
  }
  return {};
}

}  // namespace scull
