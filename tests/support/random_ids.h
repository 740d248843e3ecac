// Random options that turn a feature into IDs, and values that suit them.

#ifndef EXPARSE_TESTS_SUPPORT_RANDOM_IDS_H_
#define EXPARSE_TESTS_SUPPORT_RANDOM_IDS_H_

#include "exparse/v1/config.pb.h"
#include "exparse/v1/record.pb.h"
#include "tests/support/choices.h"

namespace exparse::testing {

// Perhaps gives IDs to a spec that has none. Its dtype and layout are set already.
void SetRandomIds(Choices& choices, v1::FeatureSpec& spec);

// Replaces some values of a list by the spec's words, its mask, or numbers at its boundaries. Where
// an unknown word would fail the record, it replaces all, unless `may_fail`.
void MixInKnownValues(Choices& choices, const v1::FeatureSpec& spec, bool may_fail,
                      v1::Feature& list);

}  // namespace exparse::testing

#endif  // EXPARSE_TESTS_SUPPORT_RANDOM_IDS_H_
