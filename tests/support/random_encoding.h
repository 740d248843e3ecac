// Serializes messages in ways that are legal but unusual.

#ifndef EXPARSE_TESTS_SUPPORT_RANDOM_ENCODING_H_
#define EXPARSE_TESTS_SUPPORT_RANDOM_ENCODING_H_

#include <google/protobuf/message.h>

#include <string>

#include "tests/support/choices.h"

namespace exparse::testing {

// Encodes one of the record messages. About one choice in `oddness` is an unusual one,
// and none is if it is 0. Map entries are in an order that `choices` decides.
std::string Encode(const google::protobuf::Message& message, size_t oddness, Choices& choices);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_RANDOM_ENCODING_H_
