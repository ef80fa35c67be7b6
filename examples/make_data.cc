// Writes the synthetic data of the examples: make_data FOLDER, or make_data FOLDER tables for the
// CSV files alone.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>
#include <random>

#include "scull/io/safetensors.h"

namespace scull {
namespace {

// The standard's distributions differ between libraries, but its engine does not.
class Random {
 public:
  int32_t Below(int32_t limit) { return static_cast<int32_t>(engine_() % limit); }
  std::vector<float> Signed(int64_t count) {
    std::vector<float> values(count);
    for (float& value : values) value = static_cast<float>(engine_() >> 8) * 0x1p-23F - 1;
    return values;
  }

 private:
  std::mt19937 engine_;
};

// The order task. Among 128 random tokens, every 13th is a marker. Each row holds each of the ten
// markers once, in a random order, and its label is the last of them. All rows' bags of tokens are
// therefore alike, and only a model that sees order can beat 10%.
absl::StatusOr<TensorMap> OrderTask() {
  constexpr int kRows = 20'000, kLength = 128, kVocabulary = 8000, kMarkers = 10, kSpacing = 13;
  Random random;
  std::vector<int32_t> tokens, labels, markers = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9};
  for (int row = 0; row < kRows; ++row) {
    for (int i = kMarkers - 1; i > 0; --i) std::swap(markers[i], markers[random.Below(i + 1)]);
    for (int at = 0; at < kLength; ++at) {
      tokens.push_back(at % kSpacing == 0 ? markers[at / kSpacing]
                                          : kMarkers + random.Below(kVocabulary - kMarkers));
    }
    labels.push_back(markers.back());
  }
  TensorMap fields;
  SCULL_ASSIGN_OR_RETURN(fields["tokens"], Tensor::FromValues({kRows, kLength}, tokens));
  SCULL_ASSIGN_OR_RETURN(fields["label"], Tensor::FromValues({kRows}, labels));
  return fields;
}

// A user clicks when their hidden tastes agree with the item's, helped by the first of four
// numbers.
absl::StatusOr<TensorMap> Clicks() {
  constexpr int64_t kRows = 300'000, kUsers = 2000, kItems = 1000, kTastes = 4, kNumbers = 4;
  Random random;
  const std::vector<float> user_tastes = random.Signed(kUsers * kTastes);
  const std::vector<float> item_tastes = random.Signed(kItems * kTastes);
  const std::vector<float> context = random.Signed(kRows * kNumbers);
  std::vector<int32_t> users, items, labels;
  for (int64_t row = 0; row < kRows; ++row) {
    const int64_t user = users.emplace_back(random.Below(kUsers));
    const int64_t item = items.emplace_back(random.Below(kItems));
    float score = 0.3F * context[row * kNumbers];
    for (int i = 0; i < kTastes; ++i)
      score += user_tastes[user * kTastes + i] * item_tastes[item * kTastes + i];
    labels.push_back(score > 0 ? 1 : 0);
  }
  TensorMap fields;
  SCULL_ASSIGN_OR_RETURN(fields["user"], Tensor::FromValues({kRows}, users));
  SCULL_ASSIGN_OR_RETURN(fields["item"], Tensor::FromValues({kRows}, items));
  SCULL_ASSIGN_OR_RETURN(fields["context"], Tensor::FromValues({kRows, kNumbers}, context));
  SCULL_ASSIGN_OR_RETURN(fields["label"], Tensor::FromValues({kRows}, labels));
  return fields;
}

// Customers leave when their bill is high, their contract short and their calls many.
std::string Churn() {
  constexpr const char* kContracts[] = {"Monthly", "One year", "Two years"};
  Random random;
  std::string text = "customer_id,Months,Monthly bill,Contract,Support calls,Region,Churn\n";
  for (int row = 0; row < 4000; ++row) {
    const int months = 1 + random.Below(72), bill = 20 + random.Below(100);
    const int contract = random.Below(3), calls = random.Below(6), region = random.Below(8);
    const double risk = 0.04 * bill - 0.05 * months - 1.5 * contract + 0.6 * calls - 4.5;
    const bool leaves = random.Below(1000) < 1000 / (1 + std::exp(-risk));
    text += Text(Text(100'000 + row).substr(1), ",", months, ",",
                 row % 25 == 0 ? "" : Text(bill, ".90"), ",", kContracts[contract], ",", calls,
                 ",R", region, ",", leaves ? "Yes" : "No", "\n");
  }
  return text;
}

// A pump leaks if its pressure is low for its speed, wears if it shakes much for its speed, and
// overheats whatever its speed.
std::string Pumps() {
  Random random;
  std::string text = "speed,pressure,vibration,temperature,faults\n";
  for (int row = 0; row < 1000; ++row) {
    const int speed = 1000 + random.Below(2000), pressure = random.Below(100);
    const int vibration = random.Below(100), temperature = 40 + random.Below(60);
    std::string faults;
    if (60 * pressure < speed) faults += ";leak";
    if (temperature > 85) faults += ";overheating";
    if (30 * vibration > speed) faults += ";wear";
    text += Text(speed, ",", pressure, ",", vibration, ",", temperature, ",",
                 faults.empty() ? "" : faults.substr(1), "\n");
  }
  return text;
}

// A wing's lift and drag in newtons, by thin-airfoil theory.
std::string Runs() {
  Random random;
  std::string text = "angle,speed,camber,lift,drag\n";
  for (int row = 0; row < 1000; ++row) {
    const double angle = random.Below(1200) / 100.0, speed = 20 + random.Below(600) / 10.0;
    const double camber = random.Below(60) / 1000.0, pressure = 0.6125 * speed * speed;
    const double lift = 0.11 * angle + 12.6 * camber, drag = 0.008 + 0.045 * lift * lift;
    text += Text(angle, ",", speed, ",", camber, ",", static_cast<float>(lift * pressure), ",",
                 static_cast<float>(drag * pressure), "\n");
  }
  return text;
}

// Two years of three shops' sales, which grow, peak at weekends and rise with an offer. The last
// week has only its offers.
std::string Sales() {
  constexpr int kDays = 731, kPlannedDays = 7;
  constexpr double kWeek[] = {1.2, 0.8, 0.8, 0.9, 1.0, 1.2, 1.5};  // From Sunday.
  Random random;
  std::string text = "date,shop,offer,units\n";
  for (const auto& [shop, size] : {std::pair("North", 200), {"Centre", 3000}, {"Kiosk", 30}}) {
    for (int day = 0; day < kDays + kPlannedDays; ++day) {
      const std::chrono::year_month_day date =
          std::chrono::sys_days(std::chrono::year(2023) / 1 / 1) + std::chrono::days(day);
      const auto two_digits = [](unsigned number) { return Text(100 + number).substr(1); };
      const bool has_offer = random.Below(8) == 0;
      const double units = size * (1 + day / 1000.0) * kWeek[day % 7] * (has_offer ? 1.4 : 1) *
                           (0.95 + random.Below(100) / 1000.0);
      text +=
          Text(static_cast<int>(date.year()), "-", two_digits(static_cast<unsigned>(date.month())),
               "-", two_digits(static_cast<unsigned>(date.day())), ",", shop, ",",
               has_offer ? "yes" : "no", ",", day < kDays ? Text(std::lround(units)) : "", "\n");
    }
  }
  return text;
}

absl::Status WriteAll(const std::string& folder, bool only_tables) {
  SCULL_RETURN_IF_ERROR(FileSystem::Default().MakeDirectories(folder));
  SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(folder, "churn.csv"), Churn()));
  SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(folder, "pumps.csv"), Pumps()));
  SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(folder, "runs.csv"), Runs()));
  SCULL_RETURN_IF_ERROR(WriteFileAtomically(JoinPath(folder, "sales.csv"), Sales()));
  if (only_tables) return {};
  SCULL_ASSIGN_OR_RETURN(const TensorMap order, OrderTask());
  SCULL_RETURN_IF_ERROR(WriteSafetensors(JoinPath(folder, "order.safetensors"), order));
  SCULL_ASSIGN_OR_RETURN(const TensorMap clicks, Clicks());
  return WriteSafetensors(JoinPath(folder, "clicks.safetensors"), clicks);
}

}  // namespace
}  // namespace scull

int main(int argc, char** argv) {
  const bool only_tables = argc == 3 && std::string(argv[2]) == "tables";
  const absl::Status status = argc == 2 || only_tables
                                  ? scull::WriteAll(argv[1], only_tables)
                                  : scull::InvalidArgument("usage: make_data FOLDER [tables]");
  if (!status.ok()) std::cerr << status.message() << '\n';
  return status.ok() ? 0 : 1;
}
