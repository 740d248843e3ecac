// The algorithm and its constants are those of FarmHash, by Geoff Pike at Google. It has a method
// for each of several ranges of length.

#include "core/steps/fingerprint.h"

#include <bit>
#include <utility>

#include "core/decode/wire.h"

namespace exparse {
namespace {

using std::rotr;

constexpr uint64_t kPrime0 = 0xC3A5C85C97CB3127;
constexpr uint64_t kPrime1 = 0xB492B66FBE98F273;
constexpr uint64_t kPrime2 = 0x9AE16A3B2F90404F;
constexpr size_t kFingerprintBlock = 64;

uint64_t Word(const char* p) { return wire::Load<uint64_t>(p); }

uint64_t FoldHighBits(uint64_t value) { return value ^ value >> 47; }

uint64_t Blend(uint64_t first, uint64_t second, uint64_t multiplier) {
  return FoldHighBits((second ^ FoldHighBits((first ^ second) * multiplier)) * multiplier) *
         multiplier;
}

uint64_t UpTo16Bytes(const char* p, size_t size, uint64_t multiplier) {
  if (size >= 4) {
    // Whether a string has 8 bytes cannot be predicted, so a mask picks between the two formulas.
    const uint64_t is_long = -static_cast<uint64_t>(size >= 8);
    const auto half = [&](size_t at) -> uint64_t { return wire::Load<uint32_t>(p + at); };
    const auto pick = [&](uint64_t longer, uint64_t shorter) {
      return shorter ^ ((longer ^ shorter) & is_long);
    };
    const uint64_t head = (half(0) | half(4 & is_long) << 32) + kPrime2;
    const uint64_t tail = half((size - 8) & is_long) | half(size - 4) << 32;
    return Blend(pick(rotr(tail, 37) * multiplier + head, size + (half(0) << 3)),
                 pick((rotr(head, 25) + tail) * multiplier, half(size - 4)), multiplier);
  }
  if (size == 0) return kPrime2;
  const uint64_t front = wire::Byte(p) + (wire::Byte(p + size / 2) << 8);
  const uint64_t back = size + (uint64_t{wire::Byte(p + size - 1)} << 2);
  return FoldHighBits(front * kPrime2 ^ back * kPrime0) * kPrime2;
}

// Four words, as a sum of their rotations and as a hash.
struct Stirred {
  uint64_t sum;
  uint64_t hash;
};

Stirred Stir(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t salt, uint64_t multiplier) {
  const uint64_t sum = rotr(a + b, 43) + rotr(c, 30) + d;
  return {sum, Blend(sum, a + rotr(b + salt, 18) + c, multiplier)};
}

uint64_t UpTo64Bytes(const char* p, size_t size, uint64_t multiplier) {
  const char* const end = p + size;
  const uint64_t head = Word(p) * (size <= 32 ? kPrime1 : kPrime2);
  const Stirred outer = Stir(head, Word(p + 8), Word(end - 8) * multiplier,
                             Word(end - 16) * kPrime2, kPrime2, multiplier);
  if (size <= 32) return outer.hash;
  return Stir(Word(p + 16) * multiplier, Word(p + 24), (outer.sum + Word(end - 32)) * multiplier,
              (outer.hash + Word(end - 24)) * multiplier, head, multiplier)
      .hash;
}

// The state for longer strings, which take 64 bytes at a time.
class LongFingerprint {
 public:
  uint64_t Of(const char* p, size_t size) {
    x_ = kSeed * kPrime2 + Word(p);
    const char* const last_block = p + size - kFingerprintBlock;
    for (size_t left = size; left > kFingerprintBlock;
         left -= kFingerprintBlock, p += kFingerprintBlock)
      Absorb(p, kPrime1, 1);
    const uint64_t multiplier = kPrime1 + ((z_ & 0xFF) << 1);
    high_.first += (size - 1) % kFingerprintBlock;
    low_.first += high_.first;
    high_.first += low_.first;
    Absorb(last_block, multiplier, 9);
    return Blend(Blend(low_.first, high_.first, multiplier) + FoldHighBits(y_) * kPrime0 + z_,
                 Blend(low_.second, high_.second, multiplier) + x_, multiplier);
  }

 private:
  using Pair = std::pair<uint64_t, uint64_t>;
  static constexpr uint64_t kSeed = 81;

  static Pair HalfBlock(const char* p, uint64_t first_seed, uint64_t second_seed) {
    const uint64_t start = first_seed + Word(p);
    const uint64_t sum = start + Word(p + 8) + Word(p + 16);
    const uint64_t last = Word(p + 24);
    return {sum + last, rotr(second_seed + start + last, 21) + rotr(sum, 44) + start};
  }

  void Absorb(const char* block, uint64_t multiplier, uint64_t weight) {
    x_ = rotr(x_ + y_ + low_.first + Word(block + 8), 37) * multiplier ^ high_.second * weight;
    y_ = rotr(y_ + low_.second + Word(block + 48), 42) * multiplier + low_.first * weight +
         Word(block + 40);
    z_ = rotr(z_ + high_.first, 33) * multiplier;
    low_ = HalfBlock(block, low_.second * multiplier, x_ + high_.first);
    high_ = HalfBlock(block + 32, z_ + high_.second, y_ + Word(block + 16));
    std::swap(x_, z_);
  }

  uint64_t x_ = 0;
  uint64_t y_ = kSeed * kPrime1 + 113;
  uint64_t z_ = FoldHighBits(y_ * kPrime2 + 113) * kPrime2;
  Pair low_ = {0, 0};
  Pair high_ = {0, 0};
};

}  // namespace

uint64_t Fingerprint64(std::string_view bytes) {
  const size_t size = bytes.size();
  const uint64_t multiplier = kPrime2 + 2 * size;
  if (size <= 16) return UpTo16Bytes(bytes.data(), size, multiplier);
  if (size <= kFingerprintBlock) return UpTo64Bytes(bytes.data(), size, multiplier);
  return LongFingerprint().Of(bytes.data(), size);
}

}  // namespace exparse
