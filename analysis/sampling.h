// Chooses which records of some files to read, so that few of them stand for all.

#ifndef EXPARSE_ANALYSIS_SAMPLING_H_
#define EXPARSE_ANALYSIS_SAMPLING_H_

#include <cstdint>
#include <vector>

#include "io/source.h"

namespace exparse {

// About so many records, and at most about so many bytes.
using Sample = Head;

// A sample is the first records of files that are spread over the list, with more from the larger
// files, so taking it reads little else. Files that prove too short are made up for by other files,
// in further rounds.
class SampleRounds {
 public:
  SampleRounds(std::vector<Source> sources, const Sample& sample);

  // The next files to read, each with its head set. There are none once the sample is complete.
  // `read` is what all earlier rounds gave.
  std::vector<Source> Next(const Sample& read);

 private:
  std::vector<Source> unread_;
  const Sample sample_;
  const bool has_sizes_;
  uint64_t files_read_ = 0;
};

}  // namespace exparse

#endif  // EXPARSE_ANALYSIS_SAMPLING_H_
