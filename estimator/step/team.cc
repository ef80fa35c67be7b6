#include "scull/estimator/step/team.h"

#include <algorithm>

namespace scull {
namespace {

template <typename Container>
absl::Status ShareElements(Communicator& ranks, Container& elements, int from) {
  uint64_t size = elements.size();
  SCULL_RETURN_IF_ERROR(ranks.Broadcast(std::as_writable_bytes(std::span(&size, 1)), from));
  elements.resize(size);
  return size == 0 ? absl::OkStatus()
                   : ranks.Broadcast(std::as_writable_bytes(std::span(elements)), from);
}

}  // namespace

absl::StatusOr<Ints> Team::Gather(int64_t own) const {
  Ints values(size());
  values[rank()] = own;
  SCULL_RETURN_IF_ERROR(ranks_->AllReduce(values.data(), size(), DType::kInt64));
  return values;
}

absl::StatusOr<bool> Team::Any(bool own) const {
  int64_t count = own;
  SCULL_RETURN_IF_ERROR(ranks_->AllReduce(&count, 1, DType::kInt64));
  return count > 0;
}

absl::Status Team::Together(const absl::Status& own) const {
  if (size() == 1) return own;
  const absl::StatusOr<Ints> codes = Gather(own.raw_code());
  if (!codes.ok()) return own.ok() ? codes.status() : WithContext(own, Text("rank ", rank()));
  const auto is_cause = [](int64_t code) {
    return code != 0 && code != static_cast<int>(kRefusedElsewhere);
  };
  auto first = std::ranges::find_if(*codes, is_cause);
  if (first == codes->end()) first = std::ranges::max_element(*codes);
  if (*first == 0) return {};
  const auto from = static_cast<int>(first - codes->begin());
  std::string message = Text(from == 0 ? "" : Text("rank ", from, ": "), own.message());
  SCULL_RETURN_IF_ERROR(ShareElements(*ranks_, message, from));
  return {static_cast<absl::StatusCode>(*first), message};
}

absl::Status Team::OnLeader(const std::function<absl::Status()>& work) const {
  return Together(is_leader() ? work() : absl::OkStatus());
}

absl::Status Team::Share(std::vector<std::string>& texts, int from) const {
  if (size() == 1) return {};
  Ints lengths;
  std::string joined;
  for (const std::string& text : texts) {
    lengths.push_back(std::ssize(text));
    joined += text;
  }
  SCULL_RETURN_IF_ERROR(ShareElements(*ranks_, lengths, from));
  if (!lengths.empty()) SCULL_RETURN_IF_ERROR(ShareElements(*ranks_, joined, from));
  texts.clear();
  size_t start = 0;
  for (const int64_t length : lengths) {
    texts.push_back(joined.substr(start, length));
    start += length;
  }
  return {};
}

absl::Status Team::Share(TensorMap& tensors, int from) const {
  if (size() == 1) return {};
  std::vector<std::string> names;
  Ints types;  // Each tensor's element type, rank and sizes.
  for (const auto& [name, tensor] : tensors) {
    names.push_back(name);
    types.insert(types.end(), {static_cast<int64_t>(tensor.dtype()), tensor.rank()});
    types.insert(types.end(), tensor.dims().begin(), tensor.dims().end());
  }
  SCULL_RETURN_IF_ERROR(Share(names, from));
  SCULL_RETURN_IF_ERROR(ShareElements(*ranks_, types, from));
  if (rank() != from) tensors.clear();
  auto type = types.begin();
  for (const std::string& name : names) {
    const Ints dims(type + 2, type + 2 + type[1]);
    if (rank() != from) {
      absl::StatusOr<Tensor> room = Tensor::Allocate(static_cast<DType>(type[0]), dims);
      if (!room.ok()) ranks_->Abandon();
      SCULL_ASSIGN_OR_RETURN(tensors[name], std::move(room));
    }
    type += 2 + std::ssize(dims);
    // The sender's bytes do not change, and the others' are their own. Some of MPI's algorithms
    // write them back to the sender all the same, which a mapped file does not allow.
    const Tensor& given = tensors[name];
    const Tensor tensor = given.keeper() != nullptr ? given.Clone() : given;
    given.Evict();
    SCULL_RETURN_IF_ERROR(
        ranks_->Broadcast({const_cast<std::byte*>(tensor.bytes()), tensor.byte_size()}, from));
  }
  return {};
}

absl::Status Team::Share(Checkpoint& checkpoint) const {
  if (size() == 1) return {};
  std::vector<std::string> texts = {Text(checkpoint.step)};
  for (const auto& [key, value] : checkpoint.state) texts.insert(texts.end(), {key, value});
  SCULL_RETURN_IF_ERROR(Share(texts));
  checkpoint.step = std::stoll(texts[0]);
  for (size_t i = 1; i < texts.size(); i += 2) checkpoint.state[texts[i]] = texts[i + 1];
  return Share(checkpoint.tensors);
}

}  // namespace scull
