// An open file descriptor.

#ifndef EXPARSE_TRANSPORT_DESCRIPTOR_H_
#define EXPARSE_TRANSPORT_DESCRIPTOR_H_

#include <unistd.h>

#include <utility>

namespace exparse {

// Closes it when it is destroyed or replaced.
class Descriptor {
 public:
  explicit Descriptor(int number = -1) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (is_open()) close(number_);
  }

  bool is_open() const { return number_ >= 0; }
  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_DESCRIPTOR_H_
