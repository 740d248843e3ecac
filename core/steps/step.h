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
#include "core/steps/vocabulary.h"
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

  // True if it has no output for some elements. The decoder then shows each list to Accepts, and
  // refuses the record unless that returns true.
  virtual bool may_refuse() const { return false; }
  virtual bool Accepts(std::string_view /*elements*/, Meter& /*meter*/) const { return true; }

 private:
  DType dtype_;
  size_t width_;
};

// What a step is made from. All of it outlives the step.
struct StepSpec {
  const v1::FeatureSpec& spec;  // In canonical form.
  DType dtype;                  // Of the elements that the step is given.
  const Vocabulary* vocabulary;
};

// How the compiler finds a step in a spec.
struct StepKind {
  bool (*is_in)(const StepSpec& given);
  std::unique_ptr<const Step> (*make)(const StepSpec& given);
};

extern const StepKind kBoundariesStep;
extern const StepKind kHashStep;
extern const StepKind kVocabularyStep;

// A feature's steps run in this order.
inline constexpr std::array kStepKinds = {&kBoundariesStep, &kHashStep, &kVocabularyStep};

// Turns strings into their whole fingerprints, which is how they enter a cross.
std::unique_ptr<const Step> MakeFingerprintStep();

}  // namespace exparse

#endif  // EXPARSE_CORE_STEPS_STEP_H_
