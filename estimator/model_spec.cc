#include "scull/estimator/model_spec.h"

#include <algorithm>

#include "absl/strings/cord.h"
#include "scull/framework/ir/blame.h"

namespace scull {
namespace {

constexpr char kMissingFieldPayload[] = "scull/missing_field";

}  // namespace

bool IsMissingField(const absl::Status& error) {
  return error.GetPayload(kMissingFieldPayload).has_value();
}

Features::Features(Builder builder, std::vector<Field> fields)
    : builder_(std::move(builder)), fields_(std::move(fields)) {
  for (Field& field : fields_) {
    if (IsHalf(field.dtype)) field.dtype = DType::kFloat32;
    sources_[field.name] = std::make_shared<Source>();
  }
}

Features Features::With(const Field& field, std::function<Var()> make) const {
  return With({{field, std::move(make)}});
}

Features Features::With(std::vector<Derived> derived) const {
  Features copy = *this;
  std::map<std::string, size_t> places;
  for (size_t place = 0; place < fields_.size(); ++place)
    places.emplace(fields_[place].name, place);
  for (auto& [field, make] : derived) {
    const auto [place, is_new] = places.emplace(field.name, copy.fields_.size());
    if (is_new) copy.fields_.emplace_back();
    copy.fields_[place->second] = field;
    copy.sources_[field.name] = std::make_shared<Source>(Source{std::move(make)});
  }
  return copy;
}

Var Features::operator[](const Name& name) const {
  const auto field = std::ranges::find(fields_, name.text, &Field::name);
  if (field == fields_.end()) {
    std::string names;
    for (const Field& other : fields_) names += Text(names.empty() ? "'" : ", '", other.name, "'");
    const auto blame = Blame(builder_, name.caller);
    absl::Status missing = InvalidArgument("the data has no field '", name.text, "'; it has ",
                                           names.empty() ? "none" : names);
    missing.SetPayload(kMissingFieldPayload, absl::Cord());
    return builder().Fail(missing);
  }
  Source& source = *sources_.at(name.text);
  if (source.value) return source.value;
  if (source.make) {
    const auto in_root = builder().InRootScope();
    return source.value = source.make();
  }
  Shape shape = {Dim(kBatchSymbol)};
  int lengths = 0;  // The second open axis and later ones are numbered.
  for (const int64_t size : field->row_dims) {
    if (size == kAnyLength) ++lengths;
    const std::string symbol = field->LengthName() + (lengths > 1 ? Text("_", lengths) : "");
    shape.push_back(size == kAnyLength ? Dim(symbol.c_str()) : Dim(size));
  }
  return source.value = builder().Input(name.text, field->dtype, shape, name.caller);
}

bool Features::contains(const std::string& name) const { return sources_.contains(name); }

absl::StatusOr<std::vector<Field>> FieldsOf(const TensorMap& batch) {
  std::vector<Field> fields;
  for (const auto& [name, tensor] : batch) {
    if (tensor.rank() == 0) {
      return InvalidArgument("field '", name, "' is ", tensor, ", expected a first axis of rows");
    }
    fields.push_back({name, tensor.dtype(), {tensor.dims().begin() + 1, tensor.dims().end()}});
  }
  return fields;
}

}  // namespace scull
