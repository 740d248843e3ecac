#include "loadtest/workloads.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <random>

#include <set>
#include "absl/strings/str_cat.h"
#include "core/decode/wire.h"
#include "exparse/v1/record.pb.h"

namespace exparse {
namespace {

using absl::StrCat;

// How one key is filled.
struct Source {
  std::string key;
  std::function<void(v1::Feature&)> fill;
  double absent = 0;
};

std::string Field(uint32_t tag, const std::string& payload) {
  std::string field(1, static_cast<char>(tag));
  size_t size = payload.size();
  for (; size > 0x7F; size >>= 7) field += static_cast<char>(size | 0x80);
  return field + static_cast<char>(size) + payload;
}

// Maps are written by hand, since libprotobuf would choose the order of their keys.
std::string Entry(const std::string& key, const google::protobuf::MessageLite& value) {
  return Field(wire::kField1,
               Field(wire::kField1, key) + Field(wire::kField2, value.SerializeAsString()));
}

class Generator {
 public:
  explicit Generator(int scale) : scale_(scale) {}

  const v1::Config& config() const { return config_; }

  std::string NextRecord() {
    length_ = list_length_ ? list_length_() : 0;
    if (shuffle_) std::shuffle(features_.begin(), features_.end(), random_);
    std::string features;
    for (const Source& source : features_) {
      if (Uniform() < source.absent) continue;
      v1::Feature feature;
      source.fill(feature);
      features += Entry(source.key, feature);
    }
    std::string lists;
    for (const Source& source : lists_) {
      v1::FeatureList list;
      for (int step = 0; step < length_; ++step) source.fill(*list.add_feature());
      lists += Entry(source.key, list);
    }
    return Field(wire::kField1, features) + (lists.empty() ? "" : Field(wire::kField2, lists));
  }

  void Clicks() {
    Add("label", "int64", Ints(Bits(1)));
    for (int i = 1; i < 40 * scale_; ++i) {
      const bool is_count = i % 40 <= 13;
      v1::FeatureSpec& spec = is_count ? Add(StrCat("count-feature-", i), "float32", Floats())
                                       : Add(StrCat("categorical-feature-", i), "int64",
                                             Ints(Bits(Pick({4, 10, 17, 24, 32}))));
      spec.mutable_fixed()->mutable_default_()->add_ints(is_count ? 0 : -1);
      features_.back().absent = Pick({0.0, 0.0, 0.0, 0.03, 0.2, 0.45});
    }
  }

  void ShuffledClicks() {
    Clicks();
    shuffle_ = true;
  }

  void Wide() {
    for (int i = 0; i < 300 * scale_; ++i) {
      const std::string key =
          StrCat(Pick({"viewer/recent", "item/rates", "request/session", "cross/viewer_item"}), "/",
                 Word(), "_", i);
      const std::string dtype = Pick({"float32", "float32", "int64", "string"});
      Add(key, dtype,
          dtype == "float32" ? Floats() : (dtype == "int64" ? Ints(Bits(20)) : Words()));
    }
    auto& specs = *config_.mutable_features();
    std::shuffle(specs.pointer_begin(), specs.pointer_end(), random_);
    specs.DeleteSubrange(specs.size() / 5, specs.size() - specs.size() / 5);
  }

  void Tokens() {
    const int size = 256 * scale_;
    list_length_ = Between(size / 4, size);
    const auto add = [&](const char* key, const std::function<int64_t(int)>& value) {
      const auto fill = [this, size, value](v1::Feature& feature) {
        for (int i = 0; i < size; ++i)
          feature.mutable_int64_list()->add_value(i < length_ ? value(i) : 0);
      };
      Add(key, "int64", fill).mutable_fixed()->add_shape(size);
    };
    add("input_ids", [this](int) { return static_cast<int64_t>(std::pow(30000, Uniform())); });
    add("input_mask", [](int) { return 1; });
    add("segment_ids", [this](int i) { return i > length_ / 2 ? 1 : 0; });
  }

  void MultiHot() {
    const Count count = [this] {
      return static_cast<int>(std::exponential_distribution<>(0.12 / scale_)(random_));
    };
    for (int i = 0; i < 12; ++i)
      Add(StrCat("hashed_", i), "int64", Ints(Bits(64), count)).mutable_var_len();
    for (int i = 0; i < 4; ++i)
      Add(StrCat("history_", i), "int64", Ints(Bits(24), count)).mutable_ragged();
    for (int i = 0; i < 4; ++i) Add(StrCat("terms_", i), "string", Words(count)).mutable_var_len();
  }

  void Sessions() {
    list_length_ = Between(10 * scale_, 60 * scale_);
    for (int i = 0; i < 4; ++i) Add(StrCat("user_", i), "int64", Ints(Bits(30)));
    AddList("item_id", "int64", Ints(Bits(26)));
    AddList("dwell", "float32", Floats());
    AddList("item_embedding", "float32", Floats(8)).mutable_padded()->add_shape(8);
    AddList("action", "string", [this](v1::Feature& f) {
      f.mutable_bytes_list()->add_value(Pick({"view", "click", "add_to_cart"}));
    });
    AddList("tags", "int64", Ints(Bits(12), Between(0, 4))).mutable_ragged();
  }

  void Categories() {
    for (int i = 0; i < 24; ++i) {
      std::set<std::string> distinct;
      for (const auto size = Pick<size_t>({10, 200, 5000, 30'000}); distinct.size() < size;)
        distinct.insert(Word());
      const std::vector<std::string> words(distinct.begin(), distinct.end());
      // By Zipf's law, and one in 20 is a word that was never seen.
      const auto fill = [this, words,
                         count = i < 20 ? Count(One) : Between(0, 8)](v1::Feature& feature) {
        v1::BytesList& list = *feature.mutable_bytes_list();
        for (int n = count(); n > 0; --n) {
          const auto rank = static_cast<size_t>(std::pow(words.size(), Uniform()));
          list.add_value(Uniform() < 0.05 ? Word() : words[rank - 1]);
        }
      };
      v1::FeatureSpec& spec = Add(StrCat("category_", i), "string", fill);
      if (i >= 20) spec.mutable_ragged();
      if (i % 2 == 0) {
        spec.set_hash_buckets(1'000'003);
      } else {
        spec.mutable_vocabulary()->Add(words.begin(), words.end());
        spec.set_oov_buckets(10);
      }
    }
  }

  void Embeddings() {
    for (const char* key : {"query", "user", "item"})
      Add(key, "float32", Floats(256)).mutable_fixed()->add_shape(256);
  }

  void Images() {
    Add("label", "int64", Ints(Bits(10)));
    Add("image", "string", [this](v1::Feature& feature) {
      std::vector<uint64_t> noise(100'000 / sizeof(uint64_t));
      std::generate(noise.begin(), noise.end(), std::ref(random_));
      feature.mutable_bytes_list()->add_value(noise.data(), noise.size() * sizeof(uint64_t));
    });
  }

 private:
  using Count = std::function<int()>;
  using Fill = std::function<void(v1::Feature&)>;

  static int One() { return 1; }
  double Uniform() { return std::uniform_real_distribution<>()(random_); }
  Count Between(int least, int most) {
    return [=, this] { return std::uniform_int_distribution<>(least, most)(random_); };
  }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_() % choices.size()];
  }
  std::function<int64_t()> Bits(int bits) {
    return [=, this] { return static_cast<int64_t>(random_() >> (64 - bits)); };
  }
  std::string Word() {
    std::string word(static_cast<size_t>(Between(3, 14)()), ' ');
    for (char& letter : word) letter = static_cast<char>(Between('a', 'z')());
    return word;
  }

  static Fill Ints(const std::function<int64_t()>& value, const Count& count = One) {
    return [=](v1::Feature& feature) {
      v1::Int64List& list = *feature.mutable_int64_list();
      for (int i = count(); i > 0; --i) list.add_value(value());
    };
  }
  Fill Floats(int count = 1) {
    return [=, this](v1::Feature& feature) {
      for (int i = 0; i < count; ++i)
        feature.mutable_float_list()->add_value(static_cast<float>(Uniform()));
    };
  }
  Fill Words(const Count& count = One) {
    return [=, this](v1::Feature& feature) {
      v1::BytesList& list = *feature.mutable_bytes_list();
      for (int i = count(); i > 0; --i) list.add_value(Word());
    };
  }

  static v1::FeatureSpec& Declare(const std::string& key, const std::string& dtype,
                                  v1::FeatureSpec& spec) {
    spec.set_name(key);
    spec.set_dtype(dtype);
    return spec;
  }
  v1::FeatureSpec& Add(const std::string& key, const std::string& dtype, Fill fill) {
    features_.push_back({key, std::move(fill)});
    return Declare(key, dtype, *config_.add_features());
  }
  v1::FeatureSpec& AddList(const std::string& key, const std::string& dtype, Fill fill) {
    lists_.push_back({key, std::move(fill)});
    return Declare(key, dtype, *config_.add_feature_lists());
  }

  const int scale_;
  std::mt19937_64 random_;
  v1::Config config_;
  std::vector<Source> features_;
  std::vector<Source> lists_;
  bool shuffle_ = false;
  Count list_length_;
  int length_ = 0;  // Of the record being made.
};

const std::vector<std::pair<std::string, void (Generator::*)()>>& Recipes() {
  static const std::vector<std::pair<std::string, void (Generator::*)()>> recipes = {
      {"clicks", &Generator::Clicks},
      {"clicks_shuffled", &Generator::ShuffledClicks},
      {"wide", &Generator::Wide},
      {"tokens", &Generator::Tokens},
      {"multi_hot", &Generator::MultiHot},
      {"sessions", &Generator::Sessions},
      {"categories", &Generator::Categories},
      {"embeddings", &Generator::Embeddings},
      {"images", &Generator::Images}};
  return recipes;
}

}  // namespace

std::vector<RecordBatch> Workload::Batches(size_t batch_size) const {
  std::vector<RecordBatch> batches(std::max<size_t>(size() / batch_size, 1));
  for (size_t i = 0; i < batches.size() * batch_size; ++i)
    batches[i / batch_size].Add(record(i % size()), bytes_);
  return batches;
}

std::vector<std::string> WorkloadNames() {
  std::vector<std::string> names;
  for (const auto& recipe : Recipes()) names.push_back(recipe.first);
  return names;
}

Workload MakeWorkload(const std::string& name, size_t min_records, size_t min_bytes, int scale) {
  Generator generator(scale);
  for (const auto& [known, recipe] : Recipes()) {
    if (known == name) (generator.*recipe)();
  }
  Workload workload;
  workload.config = generator.config();
  while (workload.size() < min_records || workload.bytes() < min_bytes)
    workload.Add(generator.NextRecord());
  return workload;
}

}  // namespace exparse
