#include "transport/tls_copy.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <memory>
#include <sstream>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "core/base/text.h"
#include "core/error.h"

namespace exparse {
namespace {

std::array<std::string, 3> InOrder(const TlsFiles& files) {
  return {files.cert, files.key, files.ca};
}

absl::Status Unusable(const char* what, const std::string& path, const char* cause) {
  return absl::InvalidArgumentError(
      absl::StrCat("cannot use ", Quote(path), " as the TLS ", what, ": ", cause));
}

// Errors name the `originals`.
absl::Status CheckCopies(const TlsFiles& copies, const TlsFiles& originals) {
  const std::unique_ptr<SSL_CTX, decltype(&SSL_CTX_free)> context(SSL_CTX_new(TLS_method()),
                                                                  SSL_CTX_free);
  const auto never_prompt = [](char*, int, int, void*) { return 0; };
  SSL_CTX_set_default_passwd_cb(context.get(), never_prompt);
  const auto refuse = [](const char* what, const std::string& path) {
    const char* cause = ERR_reason_error_string(ERR_get_error());
    ERR_clear_error();
    return Unusable(what, path, cause != nullptr ? cause : "it is not valid PEM");
  };
  ERR_clear_error();
  if (!copies.ca.empty() &&
      SSL_CTX_load_verify_locations(context.get(), copies.ca.c_str(), nullptr) != 1) {
    return refuse("CA", originals.ca);
  }
  if (copies.cert.empty()) return absl::OkStatus();
  if (SSL_CTX_use_certificate_chain_file(context.get(), copies.cert.c_str()) != 1) {
    return refuse("certificate", originals.cert);
  }
  if (SSL_CTX_use_PrivateKey_file(context.get(), copies.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context.get()) != 1) {
    return refuse("key", originals.key);
  }
  return absl::OkStatus();
}

}  // namespace

TlsCopy& TlsCopy::Of(const TlsFiles& files) {
  static Mutex mutex;
  static auto* const all = new std::map<std::array<std::string, 3>, TlsCopy*>;
  const MutexLock lock(mutex);
  TlsCopy*& copy = (*all)[InOrder(files)];
  if (copy == nullptr) copy = new TlsCopy(files);
  return *copy;
}

absl::StatusOr<TlsFiles> TlsCopy::Update() {
  const MutexLock lock(mutex_);
  EXPARSE_RETURN_IF_ERROR(Adopt(Read()));
  return PathsOf(*copies_);
}

absl::Status TlsCopy::Refresh() {
  constexpr std::chrono::milliseconds kInterval(400);
  const auto now = std::chrono::steady_clock::now();
  const MutexLock lock(mutex_);
  if (now < next_refresh_) return absl::OkStatus();
  next_refresh_ = now + kInterval;
  Texts texts = Read();
  return texts == last_read_ ? absl::OkStatus() : Adopt(std::move(texts));
}

TlsCopy::Texts TlsCopy::Read() const {
  Texts texts;
  const std::array paths = InOrder(files_);
  for (size_t i = 0; i < paths.size(); ++i) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(paths[i], ignored)) continue;
    if (const std::ifstream file(paths[i], std::ios::binary); file)
      texts[i] = (std::ostringstream() << file.rdbuf()).str();
  }
  return texts;
}

absl::Status TlsCopy::Adopt(Texts texts) {
  constexpr std::array kWhat = {"certificate", "key", "CA"};
  last_read_ = std::move(texts);
  const std::array paths = InOrder(files_);
  Descriptors fresh = {-1, -1, -1};
  const absl::Cleanup close_fresh = [&] {
    for (const int descriptor : fresh) {
      if (descriptor >= 0) close(descriptor);
    }
  };
  for (size_t i = 0; i < paths.size(); ++i) {
    if (paths[i].empty()) continue;
    if (!last_read_[i]) return Unusable(kWhat[i], paths[i], "it is not a readable file");
    const std::string& text = *last_read_[i];
    if (text.empty()) return Unusable(kWhat[i], paths[i], "it is empty");
    fresh[i] = memfd_create("tls", MFD_CLOEXEC);
    if (fresh[i] < 0 || write(fresh[i], text.data(), text.size()) != std::ssize(text)) {
      last_read_[i].reset();  // So that the next refresh tries again.
      return Unusable(kWhat[i], paths[i], "cannot copy it to memory");
    }
  }
  EXPARSE_RETURN_IF_ERROR(CheckCopies(PathsOf(fresh), files_));
  if (!copies_) copies_ = std::exchange(fresh, {-1, -1, -1});
  for (size_t i = 0; i < fresh.size(); ++i) {
    if (fresh[i] >= 0) dup3(fresh[i], (*copies_)[i], O_CLOEXEC);
  }
  return absl::OkStatus();
}

TlsFiles TlsCopy::PathsOf(const Descriptors& descriptors) {
  const auto path = [&](size_t i) {
    return descriptors[i] < 0 ? std::string() : absl::StrCat("/proc/self/fd/", descriptors[i]);
  };
  return {.cert = path(0), .key = path(1), .ca = path(2)};
}

}  // namespace exparse
