#include "core/compile/program_size.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/compile/fill.h"
#include "core/compile/program.h"
#include "core/config/canonical.h"

namespace exparse {
namespace {

// A string's memory on the heap, with the allocator's overhead.
size_t HeapBytes(size_t size) { return size < 16 ? 0 : size + 24; }

size_t FeatureBytes(const v1::FeatureSpec& spec, v1::Section section) {
  // SpaceUsedLong leaves out the allocator's overhead.
  constexpr size_t kOverheadPerSpec = 256;
  constexpr size_t kOverheadPerString = 24;
  constexpr size_t kBytesPerStep = 192;
  constexpr size_t kLongestSuffix = sizeof("/row_splits_16");
  const FillSize fill = MeasureFill(spec);
  const size_t dims = static_cast<size_t>(spec.fixed().shape_size()) +
                      static_cast<size_t>(spec.padded().shape_size()) +
                      static_cast<size_t>(spec.sparse().size_size()) +
                      static_cast<size_t>(spec.ragged().partitions_size()) +
                      2 * static_cast<size_t>(spec.ragged().tensor_shape_size());
  const v1::SparseNames& names = spec.has_sparse() ? spec.sparse().names() : spec.var_len().names();
  size_t bytes = spec.SpaceUsedLong() + kOverheadPerSpec + names.ByteSizeLong() +
                 sizeof(Program::Feature) + sizeof(FeatureInfo) + 4 * sizeof(size_t) +
                 dims * (2 * sizeof(Program::Partition) + 2 * kOverheadPerString) +
                 HeapBytes(fill.numbers * 8);
  if (spec.dtype() == "string") {
    bytes += HeapBytes(std::max<size_t>(fill.strings, 1) * sizeof(StringRef)) +
             fill.strings * kOverheadPerString;
    if (fill.strings > 0) bytes += 2 * sizeof(std::string) + HeapBytes(fill.string_bytes + kSlack);
  }
  // A step holds a few numbers, a mask and boundaries. The fill is mapped to IDs too.
  bytes += kBytesPerStep + spec.mask().size() +
           sizeof(float) * static_cast<size_t>(spec.boundaries_size()) +
           HeapBytes(fill.strings * sizeof(int64_t)) +
           2 * sizeof(Cross::Input) * static_cast<size_t>(spec.cross().inputs_size());
  const size_t name = spec.name().size();
  bytes += MostTensors(spec, section) * (sizeof(TensorInfo) + 3 * sizeof(size_t) + HeapBytes(name) +
                                         HeapBytes(name + (spec.has_fixed() ? 0 : kLongestSuffix)));
  std::vector<std::string_view> keys = StructureKeys(spec);
  keys.resize(InputCount(spec), ValueKey(spec));
  for (const std::string_view key : keys)
    bytes += sizeof(Program::Input) + sizeof(KeyInfo) + 4 * sizeof(size_t) + 4 * sizeof(uint32_t) +
             sizeof(ScalarPlace) + KeyTable::BytesFor(key);
  return bytes;
}

}  // namespace

size_t MostTensors(const v1::FeatureSpec& spec, v1::Section section) {
  if (spec.has_fixed()) return 1;
  if (spec.has_padded()) return 2;
  if (!spec.has_ragged()) return section == v1::SECTION_FEATURE_LISTS ? 4 : 3;
  return (section == v1::SECTION_FEATURES ? 2 : 3) +
         static_cast<size_t>(spec.ragged().partitions_size() + spec.ragged().tensor_shape_size());
}

size_t Program::MemoryBytesFor(const PackedConfig& canonical, Meter& meter) {
  constexpr size_t kOverhead = 512;  // The plan, its ID, and the headers of these vectors.
  size_t bytes = sizeof(Program) + sizeof(v1::Config) + kOverhead + canonical.VocabularyBytes();
  for (const v1::Section section : kSections) {
    if (!SpecsOf(canonical.message(), section).empty()) bytes += KeyTable::kLeastBytes;
    ForEachSpec(canonical.message(), section, [&](const v1::FeatureSpec& spec) {
      if (meter.Spend(kFeatureWork)) bytes += FeatureBytes(spec, section);
    });
  }
  return bytes;
}

}  // namespace exparse
