// The last usable contents of a set of TLS files.

#ifndef EXPARSE_TRANSPORT_TLS_COPY_H_
#define EXPARSE_TRANSPORT_TLS_COPY_H_

#include <array>
#include <chrono>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "core/base/mutex.h"
#include "transport/tls.h"

namespace exparse {

// gRPC takes whatever it finds in the files that it watches. It aborts on an empty one, and
// fails every handshake while a certificate and its key differ, and both happen during a
// rotation. So it watches these copies, which are in memory and change only once checked.
// Thread-safe.
class TlsCopy {
 public:
  // One for each set of files. It is never freed, since gRPC may read it at any time.
  static TlsCopy& Of(const TlsFiles& files);

  // Returns the paths of the copies. Fails, and changes nothing, if the files are unusable.
  absl::StatusOr<TlsFiles> Update();
  // Updates them too, but not if called again soon, or if the files are as they were.
  absl::Status Refresh();

 private:
  // These hold the certificate, the key and the CA.
  using Texts = std::array<std::optional<std::string>, 3>;
  using Descriptors = std::array<int, 3>;

  explicit TlsCopy(TlsFiles files) : files_(std::move(files)) {}

  Texts Read() const;
  absl::Status Adopt(Texts texts) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_);
  static TlsFiles PathsOf(const Descriptors& descriptors);

  const TlsFiles files_;
  Mutex mutex_;
  std::optional<Descriptors> copies_ ABSL_GUARDED_BY(mutex_);
  Texts last_read_ ABSL_GUARDED_BY(mutex_);
  std::chrono::steady_clock::time_point next_refresh_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_TLS_COPY_H_
