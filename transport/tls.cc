#include "transport/tls.h"

#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>

#include "transport/tls_copy.h"

// gRPC 1.51 has only the calls that later releases deprecate.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace exparse {
namespace {

namespace tls = grpc::experimental;

constexpr unsigned kRefreshSeconds = 1;

bool IsPlaintext(const TlsFiles& files) {
  return files.cert.empty() && files.key.empty() && files.ca.empty();
}

// Gives gRPC checked copies of the files, or fails if they are unusable.
absl::StatusOr<std::shared_ptr<tls::CertificateProviderInterface>> Provider(const TlsFiles& files) {
  if (files.cert.empty() != files.key.empty()) {
    return absl::InvalidArgumentError("a TLS certificate and its key must be given together");
  }
  const absl::StatusOr<TlsFiles> copies = TlsCopy::Of(files).Update();
  if (!copies.ok()) return copies.status();
  return std::make_shared<tls::FileWatcherCertificateProvider>(copies->key, copies->cert,
                                                               copies->ca, kRefreshSeconds);
}

void Watch(const TlsFiles& files, tls::TlsCredentialsOptions& options) {
  if (!files.cert.empty()) options.watch_identity_key_cert_pairs();
  if (!files.ca.empty()) options.watch_root_certs();
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeServerCredentials(
    const TlsFiles& files) {
  if (IsPlaintext(files)) return grpc::InsecureServerCredentials();
  const auto provider = Provider(files);
  if (!provider.ok()) return provider.status();
  if (files.cert.empty())
    return absl::InvalidArgumentError("a TLS server needs a certificate and its key");
  tls::TlsServerCredentialsOptions options(*provider);
  Watch(files, options);
  options.set_cert_request_type(files.ca.empty()
                                    ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                    : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  return tls::TlsServerCredentials(options);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> MakeChannelCredentials(
    const TlsFiles& files) {
  if (IsPlaintext(files)) return grpc::InsecureChannelCredentials();
  const auto provider = Provider(files);
  if (!provider.ok()) return provider.status();
  if (files.ca.empty())
    return absl::InvalidArgumentError("a TLS client needs the CA of the server");
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(*provider);
  Watch(files, options);
  return tls::TlsCredentials(options);
}

absl::Status RefreshCredentials(const TlsFiles& files) {
  return IsPlaintext(files) ? absl::OkStatus() : TlsCopy::Of(files).Refresh();
}

}  // namespace exparse
