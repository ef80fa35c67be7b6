// A record is its length, the length's checksum, an Event, and the event's checksum.
#include "scull/io/viewing/event_file.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "absl/time/clock.h"
#include "scull/framework/primitives/scalar.h"
#include "scull/io/tensors/stored_array.h"
#include "scull/io/viewing/event.pb.h"

namespace scull {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{16} << 30;
constexpr size_t kLengthBytes = 8, kChecksumBytes = 4;
constexpr int kBuckets = 30;

// CRC-32C, rotated and offset as the format asks.
std::string MaskedChecksum(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78U);
  }
  return EncodeLittleEndian(std::rotr(~crc, 15) + 0xA282EAD8U, kChecksumBytes);
}

std::string RecordOf(std::string_view event) {
  const std::string length = EncodeLittleEndian(event.size(), kLengthBytes);
  return Text(length, MaskedChecksum(length), event, MaskedChecksum(event));
}

std::string RecordOf(events::Event event) {
  event.set_wall_time(absl::ToDoubleSeconds(absl::Now() - absl::UnixEpoch()));
  return RecordOf(event.SerializeAsString());
}

// The size of the whole record that `bytes` starts with, or 0.
size_t ReadRecord(std::string_view bytes, events::Event& event) {
  constexpr size_t kStart = kLengthBytes + kChecksumBytes;
  if (bytes.size() < kStart) return 0;
  const uint64_t length = DecodeUnsigned(bytes.substr(0, kLengthBytes), std::endian::little);
  const std::string body(bytes.substr(kStart, length));
  const std::string record = RecordOf(body);
  return bytes.starts_with(record) && event.ParseFromString(body) ? record.size() : 0;
}

events::Histogram HistogramOf(const Tensor& tensor) {
  double least = HUGE_VAL, most = -HUGE_VAL, count = 0, sum = 0, squares = 0;
  const auto for_each_value = [&](const auto& visit) {
    for (int64_t i = 0, size = tensor.size(); i < size; ++i) {
      if (const double value = tensor.At(i); std::isfinite(value)) visit(value);
    }
  };
  for_each_value([&](double value) {
    least = std::min(least, value);
    most = std::max(most, value);
    count += 1;
    sum += value;
    squares += value * value;
  });
  if (count == 0) least = most = 0;
  // Dividing first keeps the difference from overflowing.
  const double width = most / kBuckets - least / kBuckets;
  std::vector<double> counts(width > 0 ? kBuckets : 1);
  for_each_value([&](double value) {
    ++counts[width > 0 ? static_cast<int>(std::min((value - least) / width, kBuckets - 1.0)) : 0];
  });
  events::Histogram histogram;
  histogram.set_min(least);
  histogram.set_max(most);
  histogram.set_count(count);
  histogram.set_sum(sum);
  histogram.set_sum_of_squares(squares);
  for (size_t i = 1; i <= counts.size(); ++i) {
    histogram.add_upper_edges(i == counts.size() ? most : least + width * static_cast<double>(i));
    histogram.add_counts(counts[i - 1]);
  }
  return histogram;
}

}  // namespace

absl::StatusOr<EventFile> EventFile::Open(const std::string& path, int64_t step,
                                          FileSystem& files) {
  absl::StatusOr<std::string> old = ReadFile(path, kMaxFileBytes, files);
  if (absl::IsNotFound(old.status())) old = "";
  if (!old.ok()) return old.status();

  EventFile log;
  const std::string_view bytes = *old;
  size_t kept = 0;
  for (events::Event event;;) {
    const size_t size = ReadRecord(bytes.substr(kept), event);
    if (size == 0 || event.step() > step) break;
    for (const events::Value& value : event.summary().values())
      log.last_steps_[value.tag()] = event.step();
    kept += size;
  }
  if (kept < bytes.size())
    SCULL_RETURN_IF_ERROR(WriteFileAtomically(path, bytes.substr(0, kept), files));
  SCULL_ASSIGN_OR_RETURN(log.file_, files.OpenForWrite(path, WriteMode::kAppend));
  if (kept > 0) return log;
  events::Event first;
  first.set_file_version("brain.Event:2");
  SCULL_RETURN_IF_ERROR(log.file_->Append(RecordOf(std::move(first))));
  return log;
}

absl::Status EventFile::Add(int64_t step, const std::map<std::string, double>& scalars,
                            const TensorMap& histograms) {
  events::Event event;
  event.set_step(step);
  const auto value_for = [&](const std::string& tag) -> events::Value* {
    if (last_steps_.contains(tag) && last_steps_[tag] >= step) return nullptr;
    last_steps_[tag] = step;
    events::Value* value = event.mutable_summary()->add_values();
    value->set_tag(tag);
    return value;
  };
  for (const auto& [tag, scalar] : scalars) {
    if (events::Value* value = value_for(tag)) value->set_scalar(CastScalar<float>(scalar));
  }
  for (const auto& [tag, tensor] : histograms) {
    if (events::Value* value = value_for(tag)) *value->mutable_histogram() = HistogramOf(tensor);
  }
  return event.has_summary() ? file_->Append(RecordOf(std::move(event))) : absl::OkStatus();
}

}  // namespace scull
