// The memory that the server shares with one connection.

#ifndef EXPARSE_TRANSPORT_REGION_H_
#define EXPARSE_TRANSPORT_REGION_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>

#include <chrono>
#include "absl/types/span.h"
#include "transport/descriptor.h"

namespace exparse {

// The server ends a connection that is idle for this long. A new one costs its client about a
// millisecond, nearly all of it in page faults.
inline constexpr std::chrono::seconds kRegionIdleLimit(5);

// A mapped memfd: two flags, and then the ring that messages pass through. Its size is sealed, so
// no peer can make an access fault. The peer may write anything to it at any moment.
class Region {
 public:
  static constexpr size_t kSmallest = size_t{64} << 10;
  static constexpr size_t kLargest = size_t{1} << 20;

  // For the server. `file` is then for the client. Null if the system refuses.
  static std::unique_ptr<Region> Create(size_t bytes, Descriptor& file);
  // For the client. Null unless `file` is one that Create could have made.
  static std::unique_ptr<Region> Map(const Descriptor& file);

  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  absl::Span<char> ring() const { return {base_ + kFlagBytes, bytes_ - kFlagBytes}; }

  // The server frees the pages, whoever still maps them. They read as zeros from then on.
  void Revoke();
  // The client asks this after it has copied bytes out. If false, they were not cleared under it.
  bool revoked() const;

  // From when the client starts a request until it has the whole answer. To the server it is only
  // a hint of which regions it would be wasteful to revoke.
  void set_in_use(bool in_use) { Flag(kInUse).store(in_use ? 1 : 0, std::memory_order_relaxed); }
  bool in_use() const { return Flag(kInUse).load(std::memory_order_relaxed) != 0; }

 private:
  enum FlagOffset : uint8_t { kLive = 0, kInUse = 64 };
  static constexpr size_t kFlagBytes = 128;

  Region(char* base, size_t bytes) : base_(base), bytes_(bytes) {}
  std::atomic_ref<uint32_t> Flag(FlagOffset offset) const {
    return std::atomic_ref(*reinterpret_cast<uint32_t*>(base_ + offset));
  }

  char* const base_;
  const size_t bytes_;
};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_REGION_H_
