#include "core/steps/sip_hash.h"

#include <bit>
#include <cstddef>
#include "core/decode/wire.h"

namespace exparse {
namespace {

class State {
 public:
  // The constants spell "somepseudorandomlygeneratedbytes".
  explicit State(const std::array<uint64_t, 2>& key)
      : v_{key[0] ^ 0x736f6d6570736575, key[1] ^ 0x646f72616e646f6d, key[0] ^ 0x6c7967656e657261,
           key[1] ^ 0x7465646279746573} {}

  void Absorb(uint64_t word) {
    v_[3] ^= word;
    Mix(2);
    v_[0] ^= word;
  }

  uint64_t Finish() {
    v_[2] ^= 0xFF;
    Mix(4);
    return v_[0] ^ v_[1] ^ v_[2] ^ v_[3];
  }

 private:
  static void AddRotateXor(uint64_t& sum, uint64_t& other, int bits) {
    sum += other;
    other = std::rotl(other, bits) ^ sum;
  }

  void Mix(int rounds) {
    for (; rounds > 0; --rounds) {
      AddRotateXor(v_[0], v_[1], 13);
      AddRotateXor(v_[2], v_[3], 16);
      v_[0] = std::rotl(v_[0], 32);
      AddRotateXor(v_[0], v_[3], 21);
      AddRotateXor(v_[2], v_[1], 17);
      v_[2] = std::rotl(v_[2], 32);
    }
  }

  std::array<uint64_t, 4> v_;
};

}  // namespace

uint64_t SipHash(const std::array<uint64_t, 2>& key, std::string_view bytes) {
  State state(key);
  uint64_t last = uint64_t{bytes.size()} << 56;
  for (; bytes.size() >= sizeof(uint64_t); bytes.remove_prefix(sizeof(uint64_t)))
    state.Absorb(wire::Load<uint64_t>(bytes.data()));
  for (size_t i = 0; i < bytes.size(); ++i) last |= uint64_t{wire::Byte(&bytes[i])} << 8 * i;
  state.Absorb(last);
  return state.Finish();
}

}  // namespace exparse
