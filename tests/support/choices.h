// The source of a generated test case's decisions: a seed, or a fuzzer's bytes.

#ifndef EXPARSE_TESTS_SUPPORT_CHOICES_H_
#define EXPARSE_TESTS_SUPPORT_CHOICES_H_

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <random>
#include <string_view>

namespace exparse::testing {

// Once a fuzzer's bytes run out, every choice is the first, which is the plainest.
class Choices {
 public:
  explicit Choices(uint64_t seed) : random_(seed) {}
  explicit Choices(std::string_view bytes) : bytes_(bytes) {}

  // From 0 to `count` - 1, where `count` is at most 256.
  size_t Below(size_t count) { return Byte() % count; }
  int Between(int least, int most) {
    return least + static_cast<int>(Below(static_cast<size_t>(most - least) + 1));
  }
  bool OneIn(size_t count) { return Below(count) == count - 1; }

  uint64_t Bits(int count) {
    uint64_t value = 0;
    for (int bits = 0; bits < count; bits += 8) value = value << 8 | Byte();
    return count == 64 ? value : value & ((uint64_t{1} << count) - 1);
  }

  template <typename T>
  T Pick(std::initializer_list<T> options) {
    return options.begin()[Below(options.size())];
  }

 private:
  uint8_t Byte() {
    if (random_) return static_cast<uint8_t>((*random_)());
    if (bytes_.empty()) return 0;
    const char byte = bytes_[0];
    bytes_.remove_prefix(1);
    return static_cast<uint8_t>(byte);
  }

  std::optional<std::mt19937_64> random_;
  std::string_view bytes_;
};

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_CHOICES_H_
