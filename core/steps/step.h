// A step turns a feature's values into others, such as strings into IDs.
//
// To add one, write a file that defines a StepKind, and name it in kStepKinds.

#ifndef EXPARSE_CORE_STEPS_STEP_H_
#define EXPARSE_CORE_STEPS_STEP_H_

#include <array>
#include <cstddef>
#include <memory>
#include <string_view>

#include "core/base/allowance.h"
#include "core/dtype.h"
#include "core/result.h"
#include "exparse/v1/config.pb.h"

namespace exparse {

// A step maps each element by itself. It is immutable, and many threads apply it at once.
class Step {
 public:
  explicit Step(DType dtype) : dtype_(dtype), width_(SizeOf(dtype)) {}
  virtual ~Step() = default;

  // The dtype and the bytes of each number that it makes.
  DType dtype() const { return dtype_; }
  size_t width() const { return width_; }
  // Writes one element to `out` for each of `elements`, and adds what it sees to `counts`. Returns
  // false if the job is cancelled.
  [[nodiscard]] virtual bool Apply(std::string_view elements, char* out, FeatureCounts& counts,
                                   Meter& meter) const = 0;

 private:
  DType dtype_;
  size_t width_;
};

// How the compiler finds a step in a canonical spec.
struct StepKind {
  bool (*is_in)(const v1::FeatureSpec& spec);
  // The most memory that the step holds, beyond the spec.
  size_t (*memory_bytes)(const v1::FeatureSpec& spec);
  // The spec outlives the step. If the job is cancelled meanwhile, the step must be discarded.
  std::unique_ptr<const Step> (*make)(const v1::FeatureSpec& spec, Meter& meter);
};

extern const StepKind kHashStep;
extern const StepKind kVocabularyStep;

// A feature's steps run in this order.
inline constexpr std::array kStepKinds = {&kHashStep, &kVocabularyStep};

}  // namespace exparse

#endif  // EXPARSE_CORE_STEPS_STEP_H_
