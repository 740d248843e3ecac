#include "core/decode/list_reader.h"

#include <algorithm>
#include <memory>
#include <utility>

#include "core/base/inflater.h"
#include "core/decode/serialized_tensor.h"

namespace exparse {
namespace {

constexpr size_t kInflaterWork = 4096;  // To set one up.

Fault PartialElement(const Program::Input& input, size_t bytes) {
  return {.reason = v1::REASON_SHAPE,
          .found_kind = ListKind::kBytes,
          .found = bytes,
          .expected = input.width};
}

// Returns false if the job has stopped. `fits` is cleared if an integer does not fit.
template <typename From, typename To>
bool CastAll(absl::Span<const From> from, bool is_bool, To* to, bool& fits, Meter& meter) {
  return meter.InSlices(from.size(), sizeof(To), [&](size_t first, size_t end) {
    bool all_fit = true;
    for (size_t i = first; i < end; ++i) {
      to[i] = static_cast<To>(from[i]);
      // A uint64 takes any bits. An int64 is an int32 that is kept wide, to become an ID.
      if constexpr (std::is_same_v<To, int64_t>) {
        all_fit &= std::in_range<int32_t>(from[i]);
      } else if constexpr (std::is_integral_v<To> && !std::is_same_v<To, uint64_t>) {
        all_fit &= std::in_range<To>(from[i]) && (!is_bool || from[i] <= 1);
      }
    }
    fits &= all_fit;
  });
}

}  // namespace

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
  if (input.decode == Program::Decode::kCast) return Cast(input, list, *bounds.meter);
  const Outcome outcome = input.decode == Program::Decode::kTensor
                              ? JoinTensors(input, cell, list, *bounds.meter)
                          : input.raw.is_zlib ? JoinInflated(input, list, *bounds.meter)
                                              : JoinRaw(input, *decoded, *bounds.meter);
  const auto make_bools = [bytes = converted_.data()](size_t first, size_t end) {
    for (size_t i = first; i < end; ++i) bytes[i] = bytes[i] != 0 ? 1 : 0;
  };
  if (input.dtype == v1::DATA_TYPE_BOOL &&
      !bounds.meter->InSlices(converted_.size(), 1, make_bools))
    return Outcome::kStopped;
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
  for (size_t i = 0; input.raw.gives_sizes && i < strings.size(); ++i) {
    const auto size = static_cast<int64_t>(fixed > 0 ? fixed : strings[i].size);
    if (!meter.Spend(Meter::kStep) || !converted_.Append(size, meter.allowance()))
      return Outcome::kStopped;
  }
  if (input.raw.gives_sizes) return Outcome::kValues;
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
    if (size % input.width != 0) return Refuse(PartialElement(input, size));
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

ListReader::Outcome ListReader::JoinInflated(const Program::Input& input, const DecodedList& list,
                                             Meter& meter) {
  // A few bytes can stand for a thousand times as many, so a fixed shape is not inflated past its
  // end.
  const size_t most = input.exact ? input.count * input.width : kMaxOutputBytes;
  for (const StringRef& string : list.values.as<StringRef>()) {
    if (!meter.Spend(kInflaterWork + string.size)) return Outcome::kStopped;
    const size_t start = converted_.size();
    const auto inflater = std::make_unique<Inflater>(
        /*gzip=*/false, std::string_view(string.data, string.size), nullptr);
    while (!inflater->ended()) {
      const size_t room = std::min(Meter::kSlice, 4 * string.size + converted_.size() - start + 1);
      if (!converted_.Reserve(room, meter.allowance())) return Outcome::kStopped;
      const absl::StatusOr<size_t> count = inflater->Read(converted_.end(), room);
      if (!count.ok() || string.size == 0)
        return Refuse({.reason = v1::REASON_DTYPE, .damage = {kZlibData}});
      converted_.Resize(converted_.size() + *count);
      if (converted_.size() > most)
        return Refuse(
            {.reason = v1::REASON_SHAPE, .expected = most / input.width, .damage = {kZlibData}});
      if (!meter.Spend(Meter::kStep + *count)) return Outcome::kStopped;
    }
    const size_t size = converted_.size() - start;
    if (input.raw.gives_sizes) {
      converted_.Resize(start);
      if (!converted_.Append(static_cast<int64_t>(size), meter.allowance()))
        return Outcome::kStopped;
    } else if (size % input.width != 0) {
      return Refuse(PartialElement(input, size));
    }
  }
  return Outcome::kValues;
}

ListReader::Outcome ListReader::Cast(const Program::Input& input, const DecodedList& list,
                                     Meter& meter) {
  char* out = converted_.Extend<char>(list.size() * input.width, meter.allowance());
  bool fits = true;
  const auto cast = [&]<typename T>(T) {
    T* const to = reinterpret_cast<T*>(out);
    if constexpr (!std::is_integral_v<T>) {
      if (list.kind == ListKind::kFloat)
        return CastAll(list.values.as<const float>(), false, to, fits, meter);
    }
    return CastAll(list.values.as<const int64_t>(), input.dtype == v1::DATA_TYPE_BOOL, to, fits,
                   meter);
  };
  if (out == nullptr || !VisitNumeric(input.dtype, cast)) return Outcome::kStopped;
  elements_ = converted_.view();
  return fits ? Outcome::kValues : Refuse({.reason = v1::REASON_OVERFLOW, .found_kind = list.kind});
}

ListReader::Outcome ListReader::Refuse(const Fault& fault) {
  fault_ = fault;
  return Outcome::kFault;
}

}  // namespace exparse
