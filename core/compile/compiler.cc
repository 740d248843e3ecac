#include "core/compile/compiler.h"

#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>
#include <utility>

#include "core/compile/program.h"
#include "core/config/canonical.h"
#include "core/decode/wire.h"
#include "core/error.h"

namespace exparse {
namespace {

namespace pb = google::protobuf;

// Each of these covers the object, its place in a repeated field that grows by doubling, the
// allocator's overhead, and what Canonicalize makes of it.
constexpr size_t kDecodedMessageBytes = 256;
constexpr size_t kDecodedStringBytes = 80;
constexpr size_t kDecodedNumberBytes = 32;
// Canonicalize keeps a set of the names and keys, and adds a layout to each feature.
constexpr size_t kCheckedFeatureBytes = 256;

// Protobuf keeps what it does not know. That includes groups, which the reader passes over, and
// which can have a field in every other byte.
void AddUnknown(const char* start, const char* end, DecodedSize& size) {
  const bool has_groups = (wire::Byte(start) & 7) == wire::kStartGroup;
  size.has_unknown_fields = true;
  size.bytes += has_groups ? kDecodedStringBytes * static_cast<size_t>(end - start) : 0;
}

wire::Damage Measure(std::string_view message, const pb::Descriptor& type, wire::Bounds bounds,
                     DecodedSize& size) {
  if (bounds.depth == 0) return {wire::kTooDeep};
  const char* read_to = message.data();
  wire::Reader fields(message, bounds);
  for (; fields.Next(); read_to = fields.position()) {
    const pb::FieldDescriptor* field = type.FindFieldByNumber(static_cast<int>(fields.tag() >> 3));
    const std::string_view bytes = fields.bytes();
    const bool delimited = (fields.tag() & 7) == wire::kBytes;
    if (field == nullptr || (wire::Byte(read_to) & 7) == wire::kStartGroup)
      AddUnknown(read_to, fields.position(), size);
    if (field != nullptr && delimited && field->message_type() != nullptr) {
      size.bytes += kDecodedMessageBytes;
      size.features +=
          bounds.depth == wire::kMaxNesting || &type == v1::Cross::descriptor() ? 1 : 0;
      if (const wire::Damage damage = Measure(bytes, *field->message_type(), bounds.Inner(), size))
        return damage;
    } else if (field != nullptr && delimited && field->is_packable()) {
      const bool is_double = field->cpp_type() == pb::FieldDescriptor::CPPTYPE_DOUBLE;
      const auto ends_varint = [](char byte) { return (byte & 0x80) == 0; };
      size.bytes += kDecodedNumberBytes *
                    (is_double ? bytes.size() / sizeof(double)
                               : static_cast<size_t>(std::ranges::count_if(bytes, ends_varint)));
    } else {
      size.bytes += delimited ? kDecodedStringBytes + bytes.size() : kDecodedNumberBytes;
    }
  }
  if (const char* end = message.data() + message.size(); read_to != end)
    AddUnknown(read_to, end, size);
  return fields.damage();
}

// Gives protobuf a message in pieces, and cuts it short once the job is cancelled.
class MeteredInput : public pb::io::CopyingInputStream {
 public:
  MeteredInput(std::string_view bytes, Meter& meter) : bytes_(bytes), meter_(meter) {}

  int Read(void* buffer, int size) override {
    constexpr size_t kWorkPerByte = 2 * Meter::kStep;
    const size_t count = bytes_.copy(static_cast<char*>(buffer), static_cast<size_t>(size));
    bytes_.remove_prefix(count);
    return meter_.Spend(count * kWorkPerByte) ? static_cast<int>(count) : -1;
  }

 private:
  std::string_view bytes_;
  Meter& meter_;
};

absl::Status NotProtobuf() {
  return Refusal(v1::REASON_INVALID_CONFIG,
                 "the config is not valid protobuf, or has text that is not UTF-8");
}

}  // namespace

absl::StatusOr<DecodedSize> MeasureMessage(std::string_view serialized, const pb::Descriptor& type,
                                           Meter& meter) {
  DecodedSize size;
  const wire::Damage damage = Measure(serialized, type, {wire::kMaxNesting, &meter}, size);
  if (damage) return damage.what == wire::kStopped ? WhyStopped(meter.allowance()) : NotProtobuf();
  size.bytes += kCheckedFeatureBytes * size.features;
  return size;
}

absl::StatusOr<v1::Config> DecodeConfig(std::string_view serialized, const DecodedSize& size,
                                        Meter& meter) {
  if (size.has_unknown_fields) return UnknownFieldsError();
  if (!meter.allowance().Take(size.bytes)) return WhyStopped(meter.allowance());
  MeteredInput pieces(serialized, meter);
  pb::io::CopyingInputStreamAdaptor input(&pieces);
  v1::Config config;
  const bool parsed = config.ParseFromZeroCopyStream(&input);
  if (meter.allowance().cancelled()) return WhyStopped(meter.allowance());
  if (!parsed) return NotProtobuf();
  return config;
}

absl::StatusOr<CheckedConfig> CheckConfig(v1::Config config, Meter& meter) {
  return CheckConfig(Canonicalize(std::move(config), meter), meter);
}

absl::StatusOr<CheckedConfig> CheckConfig(absl::StatusOr<PackedConfig> canonical, Meter& meter) {
  if (!canonical.ok()) return canonical.status();
  CheckedConfig checked{*std::move(canonical), {}, 0};
  checked.id = ConfigId(checked.canonical, meter);
  checked.plan_bytes = Program::MemoryBytesFor(checked.canonical, meter);
  if (meter.allowance().cancelled()) return WhyStopped(meter.allowance());
  return checked;
}

absl::StatusOr<std::shared_ptr<const Plan>> BuildPlan(CheckedConfig config, Meter& meter) {
  // The config's own share was taken when it was decoded, which leaves room for the building.
  if (!meter.allowance().Take(config.plan_bytes)) return WhyStopped(meter.allowance());
  auto program = std::make_unique<const Program>(std::move(config), meter);
  if (meter.allowance().cancelled()) return WhyStopped(meter.allowance());
  return std::make_shared<const Plan>(std::move(program));
}

}  // namespace exparse
