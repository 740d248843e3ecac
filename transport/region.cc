#include "transport/region.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace exparse {

// The last seal keeps a client from adding one against writes.
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

std::unique_ptr<Region> Region::Create(size_t bytes, Descriptor& file) {
  file = Descriptor(memfd_create("exparse", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.is_open() || ftruncate(file.get(), static_cast<off_t>(bytes)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, kSeals) != 0) {
    return nullptr;
  }
  std::unique_ptr<Region> region = Map(file);
  if (region != nullptr) region->Flag(kLive) = 1;
  return region;
}

std::unique_ptr<Region> Region::Map(const Descriptor& file) {
  struct stat status = {};
  const int seals = fcntl(file.get(), F_GET_SEALS);
  if (seals < 0 || (seals & kSeals) != kSeals || fstat(file.get(), &status) != 0) return nullptr;
  const auto bytes = static_cast<size_t>(status.st_size);
  if (bytes < kSmallest || bytes > kLargest) return nullptr;
  void* base = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (base == MAP_FAILED) return nullptr;
  return std::unique_ptr<Region>(new Region(static_cast<char*>(base), bytes));
}

Region::~Region() { munmap(base_, bytes_); }

void Region::Revoke() {
  Flag(kLive) = 0;
  madvise(base_, bytes_, MADV_REMOVE);
}

bool Region::revoked() const {
  // Unlike a plain load, this cannot pass the loads before it.
  return Flag(kLive).fetch_or(0) == 0;
}

}  // namespace exparse
