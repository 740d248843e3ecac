#include "transport/control_socket.h"

#include <sys/socket.h>

#include <cerrno>

namespace exparse {
namespace {

// One run of bytes, for sendmsg or recvmsg.
struct Packet {
  Packet(void* data, size_t size, bool with_file) : bytes{data, size} {
    header.msg_iov = &bytes;
    header.msg_iovlen = 1;
    if (!with_file) return;
    header.msg_control = control.data();
    header.msg_controllen = CMSG_LEN(sizeof(int));  // Exactly: the kernel closes any more.
  }

  iovec bytes;
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control{};
  msghdr header = {};
};

}  // namespace

bool ControlSocket::Send(const ControlMessage& control, const Descriptor& file) {
  Packet packet(const_cast<ControlMessage*>(&control), sizeof(control), file.is_open());
  if (cmsghdr* rights = CMSG_FIRSTHDR(&packet.header)) {
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    const int number = file.get();
    std::memcpy(CMSG_DATA(rights), &number, sizeof(number));
  }
  return sendmsg(socket(), &packet.header, MSG_NOSIGNAL | MSG_DONTWAIT) == sizeof(control);
}

bool ControlSocket::ReadBytes(Descriptor* file) {
  Packet packet(&bytes_[received_], bytes_.size() - received_, file != nullptr);
  const ssize_t size = recvmsg(socket(), &packet.header, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
  if (size <= 0) return size < 0 && (errno == EAGAIN || errno == EINTR);
  received_ += static_cast<size_t>(size);
  const cmsghdr* rights = CMSG_FIRSTHDR(&packet.header);
  if (file != nullptr && rights != nullptr && rights->cmsg_type == SCM_RIGHTS &&
      rights->cmsg_len == CMSG_LEN(sizeof(int))) {
    int number = -1;
    std::memcpy(&number, CMSG_DATA(rights), sizeof(number));
    *file = Descriptor(number);
  }
  return true;
}

}  // namespace exparse
