// What the fuzzers run.

#ifndef EXPARSE_TESTS_FUZZ_TARGETS_H_
#define EXPARSE_TESTS_FUZZ_TARGETS_H_

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace exparse::testing {

// What is wrong with the outcome, if anything.
using Finding = std::optional<std::string>;

struct FuzzTarget {
  const char* name;
  Finding (*run)(std::string_view input);
  // Inputs to start from, where a fuzzer could not find valid ones by itself in good time.
  std::vector<std::string> (*seeds)();
};

// The parser, with a config and records that are taken as they are.
extern const FuzzTarget kFuzzBytes;
// The parser, with the input making the choices of RandomCase, which reaches deep into valid
// records.
extern const FuzzTarget kFuzzChoices;
// The parser, at many times the rate of those: the configs are compiled beforehand, and just two of
// the parsers run beside the model.
extern const FuzzTarget kFuzzLean;
// A shared context, against the same bytes joined to each record.
extern const FuzzTarget kFuzzContext;
// The encoder, against libprotobuf and the parser.
extern const FuzzTarget kFuzzEncoder;
// The other decoders: the server's of requests, the C++ client's of responses, and those of files.
extern const FuzzTarget kFuzzRequest;
extern const FuzzTarget kFuzzResponse;
extern const FuzzTarget kFuzzConfigFile;
extern const FuzzTarget kFuzzTfRecord;
// The handshake and the control messages of shared memory, at both ends.
extern const FuzzTarget kFuzzControlSocket;
// The reader of baselines, and the comparison of records with whatever it accepts.
extern const FuzzTarget kFuzzBaseline;

inline std::vector<const FuzzTarget*> AllFuzzTargets() {
  return {&kFuzzBytes,    &kFuzzChoices,       &kFuzzLean,     &kFuzzContext,
          &kFuzzEncoder,  &kFuzzRequest,       &kFuzzResponse, &kFuzzConfigFile,
          &kFuzzTfRecord, &kFuzzControlSocket, &kFuzzBaseline};
}

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_FUZZ_TARGETS_H_
