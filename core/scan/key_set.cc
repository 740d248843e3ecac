#include "core/scan/key_set.h"

#include <utility>

#include "absl/hash/hash.h"

namespace exparse {
namespace {

// Hashing, and a likely cache miss.
constexpr size_t kLookupWork = 8 * Meter::kStep;

}  // namespace

bool KeySet::MakeEmpty(Buffer& table, size_t slots, Meter& meter) {
  table.Resize(0);
  return table.Extend<Slot>(slots, meter.allowance()) != nullptr &&
         meter.Zero(table.data(), table.size());
}

bool KeySet::Reset(const std::string_view* keys, Meter& meter) {
  constexpr size_t kFirstSlots = 16;
  keys_ = keys;
  size_ = 0;
  return MakeEmpty(table_, kFirstSlots, meter);
}

KeySet::Slot& KeySet::Find(std::string_view key) const {
  const absl::Span<Slot> slots = table_.as<Slot>();
  for (size_t at = absl::Hash<std::string_view>()(key);; ++at) {
    Slot& slot = slots[at & (slots.size() - 1)];
    if (slot == 0 || KeyIn(slot) == key) return slot;
  }
}

bool KeySet::Insert(size_t index, Meter& meter) {
  const std::string_view key = keys_[index];
  if (!meter.Spend(kLookupWork + key.size())) return false;
  Slot& slot = Find(key);
  if (slot != 0) return true;
  slot = static_cast<Slot>(index + 1);
  return ++size_ * 4 <= table_.as<Slot>().size() * 3 || Grow(meter);
}

bool KeySet::Grow(Meter& meter) {
  if (!MakeEmpty(spare_, 2 * table_.as<Slot>().size(), meter)) return false;
  std::swap(table_, spare_);
  for (const Slot slot : spare_.as<Slot>()) {
    if (slot == 0) continue;
    if (!meter.Spend(kLookupWork + KeyIn(slot).size())) return false;
    Find(KeyIn(slot)) = slot;
  }
  return true;
}

}  // namespace exparse
