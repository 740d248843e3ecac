// Credentials from PEM files, which are read again when they change.

#ifndef EXPARSE_TRANSPORT_TLS_H_
#define EXPARSE_TRANSPORT_TLS_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace grpc {
class ChannelCredentials;
class ServerCredentials;
}  // namespace grpc

namespace exparse {

// All empty means plaintext. Any other incomplete set is an error.
struct TlsFiles {
  // This side's certificate chain and its key. A server needs them.
  std::string cert;
  std::string key;
  // Who may have signed the other side's certificate. A client needs it. Given to
  // a server, it makes TLS mutual.
  std::string ca;
};

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeServerCredentials(
    const TlsFiles& files);
absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> MakeChannelCredentials(
    const TlsFiles& files);

// Call it often: it passes changes in the files on to the credentials made from them. Files
// that have become unusable give one error, and the last usable ones stay in force.
absl::Status RefreshCredentials(const TlsFiles& files);

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_TLS_H_
