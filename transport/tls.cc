#include "transport/tls.h"

#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/security/tls_certificate_provider.h>
#include <grpcpp/security/tls_credentials_options.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "absl/strings/str_cat.h"
#include "core/error.h"
#include "core/text.h"

// gRPC 1.51 has only the calls that later releases deprecate.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace exparse {
namespace {

namespace tls = grpc::experimental;

constexpr unsigned kRefreshSeconds = 1;

bool IsPlaintext(const TlsFiles& files) {
  return files.cert.empty() && files.key.empty() && files.ca.empty();
}

// gRPC would accept unusable files, and then fail every handshake.
absl::Status CheckFiles(const TlsFiles& files) {
  if (files.cert.empty() != files.key.empty()) {
    return absl::InvalidArgumentError("a TLS certificate and its key must be given together");
  }
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_method()),
                                                                  SSL_CTX_free);
  SSL_CTX_set_default_passwd_cb(context.get(),
                                [](char*, int, int, void*) { return 0; });  // Never prompt.
  const auto unusable = [](const char* what, const std::string& path) {
    const char* cause = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return absl::InvalidArgumentError(absl::StrCat("cannot use ", Quote(path), " as the TLS ", what,
                                                   ": ",
                                                   cause != nullptr ? cause : "cannot read it"));
  };
  if (!files.ca.empty() &&
      SSL_CTX_load_verify_locations(context.get(), files.ca.c_str(), nullptr) != 1) {
    return unusable("CA", files.ca);
  }
  if (files.cert.empty()) return absl::OkStatus();
  if (SSL_CTX_use_certificate_chain_file(context.get(), files.cert.c_str()) != 1) {
    return unusable("certificate", files.cert);
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return unusable("key", files.key);
  }
  return absl::OkStatus();
}

std::shared_ptr<tls::CertificateProviderInterface> Watcher(const TlsFiles& files) {
  return std::make_shared<tls::FileWatcherCertificateProvider>(files.key, files.cert, files.ca,
                                                               kRefreshSeconds);
}

void Watch(const TlsFiles& files, tls::TlsCredentialsOptions& options) {
  if (!files.cert.empty()) options.watch_identity_key_cert_pairs();
  if (!files.ca.empty()) options.watch_root_certs();
}

}  // namespace

absl::StatusOr<std::shared_ptr<grpc::ServerCredentials>> MakeServerCredentials(
    const TlsFiles& files) {
  if (IsPlaintext(files)) return grpc::InsecureServerCredentials();
  EXPARSE_RETURN_IF_ERROR(CheckFiles(files));
  if (files.cert.empty())
    return absl::InvalidArgumentError("a TLS server needs a certificate and its key");
  tls::TlsServerCredentialsOptions options(Watcher(files));
  Watch(files, options);
  options.set_cert_request_type(files.ca.empty()
                                    ? GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE
                                    : GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
  return tls::TlsServerCredentials(options);
}

absl::StatusOr<std::shared_ptr<grpc::ChannelCredentials>> MakeChannelCredentials(
    const TlsFiles& files) {
  if (IsPlaintext(files)) return grpc::InsecureChannelCredentials();
  EXPARSE_RETURN_IF_ERROR(CheckFiles(files));
  if (files.ca.empty())
    return absl::InvalidArgumentError("a TLS client needs the CA of the server");
  tls::TlsChannelCredentialsOptions options;
  options.set_certificate_provider(Watcher(files));
  Watch(files, options);
  return tls::TlsCredentials(options);
}

}  // namespace exparse
