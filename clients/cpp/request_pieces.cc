#include "clients/cpp/request_pieces.h"

#include <google/protobuf/io/coded_stream.h>

#include "core/decode/wire.h"
#include "exparse/v1/service.pb.h"

namespace exparse {

RequestPieces::RequestPieces(const RecordBatch& records, std::string_view before) {
  const size_t fields = records.size() + records.names().size();
  prefixes_.resize(fields * (1 + wire::kMaxVarintBytes));
  pieces.resize(1 + 2 * fields + (before.empty() ? 0 : records.size()));
  uint8_t* out = prefixes_.data();
  std::string_view* piece = pieces.data() + 1;
  const auto add = [&](uint32_t number, std::string_view first, std::string_view bytes) {
    uint8_t* const start = out;
    *start = static_cast<uint8_t>(wire::Tag(number, wire::kBytes));
    out = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(first.size() + bytes.size(),
                                                                        start + 1);
    *piece++ = {reinterpret_cast<const char*>(start), static_cast<size_t>(out - start)};
    if (!first.empty()) *piece++ = first;
    *piece++ = bytes;
  };
  for (size_t i = 0; i < records.size(); ++i)
    add(v1::ParseRequest::kRecordsFieldNumber, before, records[i].bytes);
  for (const std::string_view name : records.names())
    add(v1::ParseRequest::kRecordNamesFieldNumber, {}, name);
}

}  // namespace exparse
