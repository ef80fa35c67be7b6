#include "scull/io/data/parquet/program/value_text.h"

#include <arrow/scalar.h>
#include <arrow/util/float16.h>
#include <arrow/util/string.h>
#include <arrow/util/utf8.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstdlib>
#include <ctime>

namespace scull {
namespace {

constexpr int64_t kSecondsInDay = 86'400;

template <typename ArrayType>
auto ValueAt(const arrow::Array& array, int64_t row) {
  return static_cast<const ArrayType&>(array).GetView(row);
}

// With an exponent only for extreme values, so that 100000 is not written as 1e+05.
template <typename Float>
std::string FloatText(Float value) {
  if (std::isnan(value)) return "";
  const bool is_extreme = value != 0 && (std::abs(value) < 1e-4 || std::abs(value) >= 1e16);
  char text[64];
  const auto format = is_extreme ? std::chars_format::scientific : std::chars_format::fixed;
  return {text, std::to_chars(text, text + sizeof(text), value, format).ptr};
}

std::string BytesText(std::string_view bytes) {
  arrow::util::InitializeUTF8();
  const bool is_text =
      bytes.find('\0') == std::string_view::npos && arrow::util::ValidateUTF8(bytes);
  return is_text ? std::string(bytes) : arrow::HexEncode(bytes);
}

std::string Padded(int64_t number, size_t width) {
  const std::string digits = std::to_string(number);
  return std::string(width - std::min(width, digits.size()), '0') + digits;
}

// A count of some unit of time, as whole seconds and the digits after them.
struct Seconds {
  Seconds(int64_t count, arrow::TimeUnit::type unit) {
    const int digits = 3 * static_cast<int>(unit);  // The units are s, ms, us and ns.
    const int64_t per_second = std::llround(std::pow(10, digits));
    whole = count / per_second - (count % per_second < 0 ? 1 : 0);
    const int64_t rest = (count % per_second + per_second) % per_second;
    if (rest == 0) return;
    fraction = "." + Padded(rest, digits);
    fraction.erase(fraction.find_last_not_of('0') + 1);
  }

  int64_t whole = 0;
  std::string fraction;  // Such as ".25", or empty.
};

std::string ClockText(const Seconds& time) {
  return Padded(time.whole / 3600, 2) + ":" + Padded(time.whole / 60 % 60, 2) + ":" +
         Padded(time.whole % 60, 2) + time.fraction;
}

// How many seconds a zone such as "+01:00" or "Europe/Rome" is ahead of UTC at that time. A zone
// that this machine does not know is taken as UTC.
int64_t ZoneOffset(const std::string& zone, std::time_t time) {
  if (zone.size() == 6 && (zone[0] == '+' || zone[0] == '-')) {
    const int minutes = 60 * std::atoi(zone.c_str() + 1) + std::atoi(zone.c_str() + 4);
    return int64_t{60} * (zone[0] == '-' ? -minutes : minutes);
  }
  // The C library would take a name like these for the path of a file.
  if (zone.starts_with('/') || zone.find_first_of(".:") != std::string::npos) return 0;
  if (const char* current = std::getenv("TZ"); current == nullptr || zone != current) {
    setenv("TZ", zone.c_str(), /*replace=*/1);
    tzset();
  }
  std::tm local = {};
  return localtime_r(&time, &local) == nullptr ? 0 : local.tm_gmtoff;
}

// Midnight in no zone is written as a date alone, since that is how pandas stores dates.
std::string MomentText(Seconds moment, const std::string& zone) {
  constexpr int64_t kSecondsToYear10000 = 253'402'300'800, kSecondsSinceYear1 = 62'135'596'800;
  if (moment.whole >= kSecondsToYear10000 || moment.whole < -kSecondsSinceYear1)
    return std::to_string(moment.whole);
  const int64_t offset_minutes = zone.empty() ? 0 : ZoneOffset(zone, moment.whole) / 60;
  const std::time_t local = moment.whole + 60 * offset_minutes;
  std::tm parts = {};
  gmtime_r(&local, &parts);
  std::string text = Padded(parts.tm_year + 1900, 4) + "-" + Padded(parts.tm_mon + 1, 2) + "-" +
                     Padded(parts.tm_mday, 2);
  moment.whole = (local % kSecondsInDay + kSecondsInDay) % kSecondsInDay;
  if (zone.empty() && moment.whole == 0 && moment.fraction.empty()) return text;
  text += " " + ClockText(moment);
  if (zone.empty()) return text;
  const int64_t minutes = std::abs(offset_minutes);
  return text + (offset_minutes < 0 ? "-" : "+") + Padded(minutes / 60, 2) + ":" +
         Padded(minutes % 60, 2);
}

template <typename Type>
const Type& TypeOf(const arrow::Array& array) {
  return static_cast<const Type&>(*array.type());
}

}  // namespace

std::string ValueText(const arrow::Array& array, int64_t row) {
  using arrow::Type;
  switch (array.type_id()) {
    case Type::BOOL:
      return ValueAt<arrow::BooleanArray>(array, row) ? "true" : "false";
    case Type::INT32:
      return std::to_string(ValueAt<arrow::Int32Array>(array, row));
    case Type::INT64:
      return std::to_string(ValueAt<arrow::Int64Array>(array, row));
    case Type::HALF_FLOAT:
      return FloatText(
          arrow::util::Float16::FromBits(ValueAt<arrow::HalfFloatArray>(array, row)).ToFloat());
    case Type::FLOAT:
      return FloatText(ValueAt<arrow::FloatArray>(array, row));
    case Type::DOUBLE:
      return FloatText(ValueAt<arrow::DoubleArray>(array, row));
    case Type::STRING:
    case Type::BINARY:
      return BytesText(ValueAt<arrow::BinaryArray>(array, row));
    case Type::LARGE_STRING:
    case Type::LARGE_BINARY:
      return BytesText(ValueAt<arrow::LargeBinaryArray>(array, row));
    case Type::FIXED_SIZE_BINARY:
      return BytesText(ValueAt<arrow::FixedSizeBinaryArray>(array, row));
    case Type::DATE32:
      return MomentText(
          {kSecondsInDay * ValueAt<arrow::Date32Array>(array, row), arrow::TimeUnit::SECOND}, "");
    case Type::TIMESTAMP: {
      const auto& type = TypeOf<arrow::TimestampType>(array);
      return MomentText({ValueAt<arrow::TimestampArray>(array, row), type.unit()}, type.timezone());
    }
    case Type::TIME32:
      return ClockText(
          {ValueAt<arrow::Time32Array>(array, row), TypeOf<arrow::TimeType>(array).unit()});
    case Type::TIME64:
      return ClockText(
          {ValueAt<arrow::Time64Array>(array, row), TypeOf<arrow::TimeType>(array).unit()});
    case Type::DURATION: {
      const auto count = static_cast<double>(ValueAt<arrow::DurationArray>(array, row));
      return FloatText(count /
                       std::pow(1000, static_cast<int>(TypeOf<arrow::DurationType>(array).unit())));
    }
    default:
      // Arrow's own text is right for decimals and the other integers, but slower to get.
      return BytesText(array.GetScalar(row).ValueOrDie()->ToString());
  }
}

}  // namespace scull
