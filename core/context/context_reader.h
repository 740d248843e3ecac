// Decodes a batch's shared context, once for all its records.

#ifndef EXPARSE_CORE_CONTEXT_CONTEXT_READER_H_
#define EXPARSE_CORE_CONTEXT_CONTEXT_READER_H_

#include <array>
#include <cstddef>
#include <cstdint>

#include "core/context/shared_context.h"
#include "core/decode/chunk.h"

namespace exparse {

// A reader can be reused.
class ContextReader {
 public:
  enum class Outcome : uint8_t {
    kDone,
    // What it means depends on each record, so it must be joined to them. That is so if one of its
    // values is bad, if it has only some of a feature's keys, and if it has ranking items.
    kMustJoin,
    kDamaged,  // It is no message, so what follows it has no meaning.
    kStopped,
  };

  Outcome Read(const BatchJob& batch);
  // After kDone, and until the next call.
  const SharedContext& context() const { return context_; }

 private:
  Outcome Describe(const BatchJob& job);
  bool CollectKeys(const BatchJob& job, size_t map);

  RecordBatch record_;
  Result result_;
  BatchOutput output_;
  Chunk chunk_;
  std::array<Buffer, 2> keys_;
  SharedContext context_;
};

}  // namespace exparse

#endif  // EXPARSE_CORE_CONTEXT_CONTEXT_READER_H_
