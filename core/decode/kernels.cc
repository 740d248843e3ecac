#include "core/decode/kernels.h"

// Highway includes this file again for each SIMD target. The -inl.h files have unusual
// include guards so that they are compiled each time too.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "core/decode/kernels.cc"
#include <hwy/foreach_target.h>
// After foreach_target.h.
#include <hwy/highway.h>

#include "core/decode/exact_kernels-inl.h"
#include "core/decode/scalar_kernels-inl.h"
#include "core/decode/variable_kernels-inl.h"
#include "core/scan/plain_entries-inl.h"

HWY_BEFORE_NAMESPACE();
namespace exparse::HWY_NAMESPACE {
namespace {

constexpr Kernels kKernels = {
    {{{ScanPlainEntries<false, false>, ScanPlainEntries<false, true>,
       ScanPlainEntries<false, false, true>},
      {ScanPlainEntries<true, false>, ScanPlainEntries<true, true>,
       ScanPlainEntries<true, false, true>}}},
    SplitPlainSteps,
    {nullptr, DecodeExact<BytesCodec>, DecodeExact<FloatCodec>, DecodeExact<Int64Codec>},
    {nullptr, DecodeVariable<BytesCodec>, DecodeVariable<FloatCodec>, DecodeVariableInts},
    {nullptr, nullptr, SpreadScalars<uint32_t>, SpreadScalars<int64_t>},
    {nullptr, PackScalars<StringRef>, PackScalars<uint32_t>, PackScalars<int64_t>},
    AllFinite};

const Kernels* TargetKernels() { return &kKernels; }

}  // namespace
}  // namespace exparse::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace exparse {

HWY_EXPORT(TargetKernels);

const Kernels& ChooseKernels() { return *HWY_DYNAMIC_DISPATCH(TargetKernels)(); }

}  // namespace exparse
#endif
