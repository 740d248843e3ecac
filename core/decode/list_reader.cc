#include "core/decode/list_reader.h"

#include <algorithm>
#include <utility>
#include "core/decode/serialized_tensor.h"

namespace exparse {

void ListReader::Start(const Program& program, const Kernels* kernels, uint64_t& general) {
  program_ = &program;
  kernels_ = kernels;
  general_ = &general;
  ForgetSharedLists();
}

ListReader::Outcome ListReader::Read(const Program::Input& input, const Cell& cell,
                                     wire::Bounds bounds) {
  const Outcome outcome = Convert(input, cell, bounds);
  if (outcome != Outcome::kValues || input.checker == nullptr ||
      input.checker->Accepts(elements_, *bounds.meter))
    return outcome;
  return bounds.meter->allowance().cancelled() ? Outcome::kStopped
                                               : Refuse({.reason = v1::REASON_OVERFLOW});
}

ListReader::Outcome ListReader::Convert(const Program::Input& input, const Cell& cell,
                                        wire::Bounds bounds) {
  if (!bounds.meter->Spend(2 * Meter::kStep)) return Outcome::kStopped;
  if (cell.size == 0) return Outcome::kMissing;
  Decoded* decoded = Decode(input, cell, bounds);
  if (decoded == nullptr) return Outcome::kStopped;
  if (decoded->damage) return Refuse({.reason = v1::REASON_MALFORMED, .damage = decoded->damage});
  const DecodedList& list = decoded->list;
  if (list.kind == ListKind::kNone || (input.empty_as_missing && list.values.size() == 0))
    return Outcome::kMissing;

  elements_ = list.values.view();
  if (list.kind == ListKind::kFloat && input.dtype == v1::DATA_TYPE_FLOAT32 &&
      input.kind != ListKind::kBytes) {
    return Outcome::kValues;
  }
  // Writers often give an empty list the wrong type, and a table loses nothing by that.
  if (elements_.empty() && program_->for_table()) return Outcome::kValues;
  if (list.kind != input.kind) return Refuse({.reason = v1::REASON_DTYPE, .found_kind = list.kind});
  if (input.decode == Program::Decode::kPlain) return Outcome::kValues;
  converted_.Resize(0);
  if (input.decode == Program::Decode::kFromInt64) return Narrow(input, list, *bounds.meter);
  const Outcome outcome = input.decode == Program::Decode::kRaw
                              ? JoinRaw(input, *decoded, *bounds.meter)
                              : JoinTensors(input, cell, list, *bounds.meter);
  elements_ = converted_.view();
  return outcome == Outcome::kValues && input.empty_as_missing && elements_.empty()
             ? Outcome::kMissing
             : outcome;
}

ListReader::Decoded* ListReader::Decode(const Program::Input& input, const Cell& cell,
                                        wire::Bounds bounds) {
  constexpr size_t kCheapBytes = 64;
  bool is_new = true;
  Decoded* decoded = input.shared && cell.size > kCheapBytes
                         ? FindShared(cell, bounds.meter->allowance(), is_new)
                         : &own_;
  if (decoded == nullptr || !is_new) return decoded;
  decoded->damage = {};
  decoded->has_pieces = false;
  if (DecodeByKernel(cell, *bounds.meter, decoded->list))
    return bounds.meter->Spend(decoded->list.values.size()) ? decoded : nullptr;
  ++*general_;
  decoded->damage = DecodeList(cell, bounds, decoded->list);
  return decoded->damage.what == wire::kStopped ? nullptr : decoded;
}

ListReader::Decoded* ListReader::FindShared(const Cell& cell, Allowance& allowance, bool& is_new) {
  if (shared_index_.size() == shared_.size()) {
    // The index has a few words for each.
    const size_t count = 2 * shared_.size() + 1;
    if (!allowance.Fit(shared_, count) || !allowance.Take(count * 4 * sizeof(size_t)))
      return nullptr;
    shared_.resize(count);
  }
  const auto [it, inserted] = shared_index_.try_emplace(cell.data, shared_index_.size());
  is_new = inserted;
  return &shared_[it->second];
}

bool ListReader::DecodeByKernel(const Cell& cell, Meter& meter, DecodedList& list) const {
  const uint32_t field = wire::Byte(cell.data) >> 3;
  if (kernels_ == nullptr || field == 0 || field >= kernels_->variable.size()) return false;
  list.kind = static_cast<ListKind>(field);
  list.values.Resize(0);
  int64_t end = 0;
  VariableTask task{{&cell, 1}, &list.values, &meter, &end, true};
  return kernels_->variable[field](task, 0) == 1;
}

ListReader::Outcome ListReader::JoinRaw(const Program::Input& input, Decoded& decoded,
                                        Meter& meter) {
  const size_t fixed = input.raw.fixed_length;
  const absl::Span<const StringRef> strings = decoded.list.values.as<StringRef>();
  // Two bytes of a record stand for a whole fixed length, so it is refused before they are made.
  if (const size_t count = strings.size() * (fixed / input.width);
      count > 0 && input.exact && count != input.count)
    return Refuse({.reason = v1::REASON_SHAPE, .found = count, .expected = input.count});
  if (fixed == 0 && !std::exchange(decoded.has_pieces, true)) {
    decoded.pieces.Resize(0);
    for (const StringRef& bytes : strings) {
      if (!meter.Spend(Meter::kStep) ||
          (bytes.size > 0 && !decoded.pieces.Append(bytes, meter.allowance()))) {
        return Outcome::kStopped;
      }
    }
  }
  for (const StringRef& bytes : fixed > 0 ? strings : decoded.pieces.as<const StringRef>()) {
    const size_t size = fixed > 0 ? fixed : bytes.size;
    const size_t given = std::min(size, bytes.size);
    if (size % input.width != 0) {
      return Refuse({.reason = v1::REASON_SHAPE,
                     .found_kind = ListKind::kBytes,
                     .found = size,
                     .expected = input.width});
    }
    char* out = converted_.Extend<char>(size, meter.allowance());
    if (out == nullptr || !meter.Spend(Meter::kStep) || !meter.Copy(out, bytes.data, given) ||
        !meter.Zero(out + given, size - given))
      return Outcome::kStopped;
    const auto swap_bytes = [out, width = input.width](size_t first, size_t end) {
      for (size_t i = first; i < end; ++i) std::reverse(out + i * width, out + (i + 1) * width);
    };
    if (input.raw.big_endian && !meter.InSlices(size / input.width, input.width, swap_bytes))
      return Outcome::kStopped;
  }
  return Outcome::kValues;
}

ListReader::Outcome ListReader::JoinTensors(const Program::Input& input, const Cell& cell,
                                            const DecodedList& list, Meter& meter) {
  // A long tensor may have no elements. One that another feature has read already is charged, so
  // that the limit on memory bounds time.
  if (!input.tallied && !meter.allowance().Take(cell.bytes())) return Outcome::kStopped;
  const absl::Span<const StringRef> strings = list.values.as<StringRef>();
  for (size_t i = 0; i < strings.size(); ++i) {
    const auto tensor = SerializedTensor::Read({strings[i].data, strings[i].size}, meter);
    if (!meter.Spend(Meter::kStep)) return Outcome::kStopped;
    if (const auto fault = CheckTensor(*program_, input, tensor, i, strings.size()))
      return Refuse(*fault);
    if (tensor && !tensor->AppendTo(converted_, meter)) return Outcome::kStopped;
  }
  return Outcome::kValues;
}

ListReader::Outcome ListReader::Narrow(const Program::Input& input, const DecodedList& list,
                                       Meter& meter) {
  const absl::Span<const int64_t> wide = list.values.as<const int64_t>();
  char* out = converted_.Extend<char>(wide.size() * input.width, meter.allowance());
  bool fits = true;
  const auto narrow = [&]<typename T>(T* to) {
    return meter.InSlices(wide.size(), sizeof(T), [&](size_t first, size_t end) {
      for (size_t i = first; i < end; ++i) {
        to[i] = static_cast<T>(wide[i]);
        if constexpr (std::is_integral_v<T>) fits &= std::in_range<int32_t>(wide[i]);
      }
    });
  };
  if (out == nullptr ||
      !(input.dtype == v1::DATA_TYPE_FLOAT32 ? narrow(reinterpret_cast<float*>(out))
        : input.dtype == v1::DATA_TYPE_INT32 ? narrow(reinterpret_cast<int32_t*>(out))
                                             : narrow(reinterpret_cast<int64_t*>(out)))) {
    return Outcome::kStopped;
  }
  elements_ = converted_.view();
  return fits ? Outcome::kValues : Refuse({.reason = v1::REASON_OVERFLOW, .found_kind = list.kind});
}

ListReader::Outcome ListReader::Refuse(const Fault& fault) {
  fault_ = fault;
  return Outcome::kFault;
}

}  // namespace exparse
