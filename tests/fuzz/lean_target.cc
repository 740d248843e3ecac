#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "core/config/config_file.h"
#include "tests/fuzz/targets.h"
#include "tests/support/oracle.h"
#include "tests/support/wire_writer.h"

namespace exparse::testing {
namespace {

// Each reads the keys "a" and "b".
constexpr std::array kLeanFeatures = {
    R"(@ { name: "a" dtype: "int64" } @ { name: "b" dtype: "float32" var_len {} })",
    R"(@ { name: "a" dtype: "int64" var_len {} } @ { name: "b" dtype: "string" ragged {} })",
    R"(@ { name: "a" dtype: "float32" padded { shape: 2 allow_missing: true pad { floats: 1 } } range { max: 9 } }
       @ { name: "b" dtype: "string" padded { allow_missing: true } empty_as_missing: true }
       value_statistics: true)",
    R"(@ { name: "a" dtype: "string" ragged { partitions { row_lengths: "b" } } })",
    R"(@ { name: "a" dtype: "int64" ragged { partitions { value_rowids: "b" } partitions { uniform_row_length: 2 } } })",
    R"(@ { name: "a" dtype: "int32" decode: "int64" var_len {} } @ { name: "c" key: "a" dtype: "float32" decode: "int64" }
       @ { name: "d" key: "a" dtype: "int64" ragged { partitions { row_splits: "b" } } })",
    R"(@ { name: "a" dtype: "int16" decode: "raw" big_endian: true var_len {} }
       @ { name: "c" key: "a" dtype: "float16" decode: "raw" empty_as_missing: true ragged {} })",
    R"(@ { name: "c" hash_buckets: 99 cross { inputs { key: "a" dtype: "string" var_len {} }
                                              inputs { key: "b" dtype: "int64" ragged {} hash_buckets: 9 mask: "0" } } }
       @ { name: "b" dtype: "int64" padded { allow_missing: true } length: 2 keep: "last" boundaries: [1, 5] })",
    // A feature list can be neither of these two.
    R"(@ { name: "a" dtype: "int64" fixed { default { ints: 7 } } }
       @ { name: "b" dtype: "string" fixed { shape: 2 default { strings: ["", "x"] } } })",
    R"(@ { name: "a" dtype: "float32" sparse { index_keys: "b" size: 200 } })",
};

std::vector<std::shared_ptr<const Plan>> LeanPlans() {
  std::vector<std::shared_ptr<const Plan>> plans;
  for (const char* section : {"features", "feature_lists", "item_features"}) {
    for (std::string text : kLeanFeatures) {
      for (size_t at = text.find('@'); at != std::string::npos; at = text.find('@'))
        text.replace(at, 1, section);
      if (const auto config = ParseConfigText(text, ""); config.ok())
        plans.push_back(Plan::Compile(*config).value());
    }
  }
  return plans;
}

// Nearly any change to a record breaks one of the lengths around it, and a fuzzer then learns
// nothing of what lies deeper. So these bytes of the input stand for structure, and all others
// for themselves.
constexpr char kOpen = '\xF8';    // A length, of what follows up to the matching kClose.
constexpr char kClose = '\xF9';   // Outside any, it ends the record.
constexpr char kRepeat = '\xFA';  // The last field that was closed, as often as the next byte says.
constexpr char kQuote = '\xFB';   // The next byte is itself.

std::vector<std::string> Expand(std::string_view input) {
  constexpr size_t kMaxBytes = 600;
  std::vector<std::string> records;
  std::vector<std::string> open(1);
  std::string last_field;
  size_t repeated = 0;
  const auto close = [&] {
    const std::string body = std::move(open.back());
    open.pop_back();
    last_field = (open.back().empty() ? "" : open.back().substr(open.back().size() - 1)) +
                 Varint(body.size()) + body;
    open.back() += Varint(body.size()) + body;
  };
  for (size_t at = 0; at < input.size(); ++at) {
    const char next = at + 1 < input.size() ? input[at + 1] : '\0';
    if (input[at] == kOpen) {
      open.emplace_back();
    } else if (input[at] == kClose && open.size() > 1) {
      close();
    } else if (input[at] == kClose) {
      records.push_back(std::exchange(open[0], ""));
    } else if (input[at] == kRepeat) {
      for (int i = static_cast<uint8_t>(next); i > 0 && (repeated += last_field.size()) < kMaxBytes;
           --i)
        open.back() += last_field;
      ++at;
    } else {
      open.back() += input[at] == kQuote ? (++at, next) : input[at];
    }
  }
  while (open.size() > 1) close();
  records.push_back(open[0]);
  return records;
}

// The first byte picks the config, and the second the options and the SIMD target.
Finding FuzzLean(std::string_view input) {
  static auto* const plans = new std::vector(LeanPlans());
  static auto* const parsers = new std::vector(EveryParser({}));
  constexpr size_t kMaxRecords = 6;
  if (input.size() < 2) return std::nullopt;
  const auto options = static_cast<uint8_t>(input[1]);
  Case test;
  test.records = Expand(input.substr(2));
  if (test.records.size() > kMaxRecords) return std::nullopt;
  test.options.skip_bad_records = (options & 1) != 0;
  test.options.single = (options & 2) != 0 && test.records.size() == 1;
  test.options.compact_indices = (options & 4) != 0;
  test.options.max_output_bytes = size_t{1} << 12;
  NamedParser& fast = (*parsers)[1 + (options >> 3) % (parsers->size() - 1)];
  return FindDisagreement(*(*plans)[static_cast<uint8_t>(input[0]) % plans->size()], test,
                          {parsers->data(), &fast});
}

std::vector<std::string> LeanSeeds() {
  const auto field = [](uint32_t number, const std::string& body) {
    return Varint(number << 3 | 2) + kOpen + body + kClose;
  };
  const auto entries = [&](const std::string& a, const std::string& b) {
    return field(1, field(1, "a") + field(2, a)) + field(1, field(1, "b") + field(2, b));
  };
  const std::array lists = {field(3, field(1, "\2")), field(3, field(1, std::string("\0\2", 2))),
                            field(2, field(1, "12345678")),
                            field(1, field(1, "ab") + field(1, "cd"))};
  const std::vector<std::shared_ptr<const Plan>> plans = LeanPlans();
  std::vector<std::string> seeds;
  for (size_t plan = 0; plan < plans.size(); ++plan) {
    for (const std::string& a : lists) {
      for (const std::string& b : lists) {
        const std::array by_kind = {field(1, entries(a, b)),
                                    field(2, entries(field(1, a), field(1, b))),
                                    field(1, field(1, entries(a, b)))};
        seeds.push_back(std::string{static_cast<char>(plan), static_cast<char>(seeds.size())} +
                        by_kind[static_cast<size_t>(plans[plan]->kind())]);
      }
    }
  }
  return seeds;
}

}  // namespace

const FuzzTarget kFuzzLean = {"lean", FuzzLean, LeanSeeds};

}  // namespace exparse::testing
