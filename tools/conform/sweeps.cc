// Most sizes are odd and just beyond a power of two, so that the last tile or work group is
// partial.
#include "scull/tools/conform/sweeps.h"

namespace scull {
namespace {

using enum Form;
using S = const Ints&;

// Some of these indices lie outside the table, at either end.
OpInput Indices(const Shape& shape, int64_t length) {
  return Int64s(shape, -2, static_cast<double>(length) + 2);
}

void AddMaps(std::vector<Sweep>& all) {
  const auto same = [](S s) -> OpCase { return {{In(ToShape(s)), In(ToShape(s))}}; };
  all.push_back({"add", same, {{5, 33, 67}, {70001}, {1024}}, AllViews()});
  all.push_back(
      {"mul",
       [](S s) -> OpCase { return {{In({s[0], 1, s[2], 1, s[4]}), In({s[1], 1, s[3], s[4]})}}; },
       {{3, 5, 7, 9, 33}}});
  // Integers that no float holds, and whose products wrap.
  for (const char* type : {"add", "mul", "div", "rem"}) {
    all.push_back({type,
                   [](S s) -> OpCase { return {{In({s[0]}, -2e15, 2e15), In({s[0]}, -1e5, 1e5)}}; },
                   {{1031}},
                   {},
                   kIntegers});
  }
  // Where exp(x) - 1 and log(1 + x) lose their digits.
  for (const char* type : {"expm1", "log1p"})
    all.push_back({type, [](S s) -> OpCase { return {{In({s[0]}, -1e-5, 1e-5)}}; }, {{67}}});
  all.push_back({"transpose",
                 [](S s) -> OpCase { return {{In(ToShape(s))}, {{"order", Ints{2, 0, 1}}}}; },
                 {{5, 67, 35}}});
  all.push_back({"dropout",
                 [](S s) -> OpCase {
                   return {{In(ToShape(s)), Int64s({}, 1e15, 2e15), Int64s({}, 1e8, 2e8)},
                           {{"rate", 0.25}}};
                 },
                 {{67, 263}}});
}

// The sizes are [outer, length, inner].
void AddAlongAnAxis(std::vector<Sweep>& all) {
  const std::vector<Ints> sizes = {{3, 263, 35}, {1, 70001, 1}, {67, 1031, 1},
                                   {1, 4099, 5}, {1031, 3, 7},  {2, 256, 64}};
  for (const char* type : {"reduce_sum", "reduce_max", "reduce_min"}) {
    // All on one side of 0, which is then a wrong value to start from.
    const double low = type == std::string("reduce_min") ? 1 : -9;
    const double high = type == std::string("reduce_max") ? -1 : 9;
    all.push_back(
        {type,
         [=](S s) -> OpCase { return {{In(ToShape(s), low, high)}, {{"axes", Ints{1}}}}; },
         sizes,
         {kTransposed, kOffset}});
  }
  all.push_back({"cumsum",
                 [](S s) -> OpCase { return {{In(ToShape(s))}, {{"axis", 1}}}; },
                 sizes,
                 {kOffset}});
  for (const bool descending : {false, true}) {
    all.push_back({"argsort",
                   [=](S s) -> OpCase {
                     return {{In(ToShape(s))}, {{"axis", 1}, {"descending", descending}}};
                   },
                   {{3, 263, 5}, {1, 2053, 1}},
                   {kOffset}});
  }
}

// The ops that a chip may take whole, with rows that are narrower and wider than a work group.
void AddWholeOps(std::vector<Sweep>& all) {
  const std::vector<Ints> rows = {{35, 1031}, {263, 9}, {3, 4099}};
  for (const char* type : {"softmax", "log_softmax"})
    all.push_back(
        {type, [](S s) -> OpCase { return {{In(ToShape(s), -8, 8)}, {{"axis", 1}}}; }, rows});
  all.push_back({"softmax_cross_entropy",
                 [](S s) -> OpCase {
                   return {{In(ToShape(s), -8, 8), Int64s({s[0]}, -2, static_cast<double>(s[1]))}};
                 },
                 rows});
  for (const bool centered : {true, false}) {
    all.push_back({"layer_norm",
                   [=](S s) -> OpCase {
                     return {{In(ToShape(s)), In({s[1]}), In({s[1]})},
                             {{"axis", -1}, {"centered", centered}, {"epsilon", 1e-5}}};
                   },
                   rows});
  }
  // The sizes are the batch, the heads, the queries, the keys and the features.
  for (const bool is_plain : {true, false}) {
    const auto make = [=](S s) -> OpCase {
      const OpInput keys = In({s[0], s[1], s[3], s[4]});
      OpCase made{{In({s[0], s[1], s[2], s[4]}), keys, keys}, {{"scale", 0.25}}};
      if (is_plain) return made;
      made.inputs.insert(made.inputs.end(),
                         {In({s[0], 1, 1, s[3]}), Int64s({}, 1e15, 2e15), Int64s({}, 1e8, 2e8)});
      made.attrs = made.attrs.With("causal", true).With("dropout", 0.25);
      return made;
    };
    all.push_back({"attention", make, {{2, 3, 35, 67, 19}}, {kOffset}});
  }
}

// The sizes are m, k and n, after the batch's sizes if there are any.
void AddProducts(std::vector<Sweep>& all) {
  for (const bool flip_a : {false, true}) {
    for (const bool flip_b : {false, true}) {
      const auto make = [=](S s) -> OpCase {
        return {{In(flip_a ? Shape{s[1], s[0]} : Shape{s[0], s[1]}),
                 In(flip_b ? Shape{s[2], s[1]} : Shape{s[1], s[2]})},
                {{"transpose_a", flip_a}, {"transpose_b", flip_b}}};
      };
      all.push_back(
          {"matmul",
           make,
           {{67, 131, 35}, {131, 37, 259}, {1, 263, 67}, {67, 263, 1}, {5, 4099, 3}, {64, 128, 64}},
           flip_a || flip_b ? std::vector{kOffset} : AllViews()});
    }
  }
  all.push_back({"matmul",
                 [](S s) -> OpCase { return {{In({s[0], s[1], s[2]}), In({s[0], s[2], s[3]})}}; },
                 {{5, 35, 67, 19}, {263, 3, 5, 7}},
                 AllViews()});
  all.push_back(
      {"matmul",
       [](S s) -> OpCase { return {{In({s[0], 1, s[2], s[3]}), In({s[1], s[3], s[4]})}}; },
       {{3, 5, 19, 35, 17}}});
}

void AddIndexed(std::vector<Sweep>& all) {
  // The sizes are outer, the table's length, the list's length and inner. Indices are shared along
  // inner, or not.
  const std::vector<Ints> sizes = {{3, 67, 263, 5}, {1, 1031, 67, 131}, {1, 3, 4099, 1}};
  for (const bool shared : {false, true}) {
    const auto index = [=](S s) { return Indices({s[0], s[2], shared ? 1 : s[3]}, s[1]); };
    all.push_back(
        {"gather",
         [=](S s) -> OpCase { return {{In({s[0], s[1], s[3]}), index(s)}, {{"axis", 1}}}; },
         sizes,
         {kSliced, kOffset}});
    all.push_back({"scatter",
                   [=](S s) -> OpCase {
                     return {{In({s[0], s[2], s[3]}), index(s)},
                             {{"axis", 1}, {"length", Shape{s[1]}}}};
                   },
                   sizes,
                   {kSliced, kOffset}});
  }
  all.push_back(
      {"assign_rows",
       [](S s) -> OpCase { return {{In({s[0], s[2]}), Indices({s[1]}, s[0]), In({s[1], s[2]})}}; },
       {{263, 67, 35}, {35, 1031, 3}, {5, 3, 1031}},
       {kOffset}});
  all.push_back({"concat",
                 [](S s) -> OpCase {
                   return {{In({s[0], s[1]}), In({s[0], s[2]}), In({s[0], s[3]})}, {{"axis", 1}}};
                 },
                 {{67, 263, 1, 35}, {1, 4099, 3, 1031}},
                 {kTransposed, kOffset}});
}

}  // namespace

std::vector<Sweep> Sweeps() {
  std::vector<Sweep> all;
  for (const auto add : {AddMaps, AddAlongAnAxis, AddWholeOps, AddProducts, AddIndexed,
                         AddWindowSweeps, AddFusedSweeps})
    add(all);
  return all;
}

}  // namespace scull
