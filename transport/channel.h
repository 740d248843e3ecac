// What both ends of a connection agree on.

#ifndef EXPARSE_TRANSPORT_CHANNEL_H_
#define EXPARSE_TRANSPORT_CHANNEL_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

namespace exparse {

inline constexpr char kServiceName[] = "exparse.v1.ParserService";
inline constexpr char kParseMethod[] = "/exparse.v1.ParserService/Parse";
inline constexpr char kParseStreamMethod[] = "/exparse.v1.ParserService/ParseStream";
inline constexpr char kRegisterConfigMethod[] = "/exparse.v1.ParserService/RegisterConfig";

inline constexpr char kCallerMetadata[] = "exparse-caller";
inline constexpr char kTraceparentMetadata[] = "traceparent";

// How often a client with a call open pings the server, and how long it waits for the answer.
inline constexpr int kKeepaliveMilliseconds = 10'000;

struct ChannelArgument {
  const char* name;
  int value;
};

// Batches are large. gRPC starts with small frames and windows and grows them by
// probing, which costs round trips and makes the memory held per stream unbounded.
// A peer may send up to `window_bytes` on a stream that is not being read.
constexpr std::array<ChannelArgument, 4> Http2Arguments(size_t window_bytes = SIZE_MAX) {
  constexpr int kLarge = 1 << 20;
  return {{
      {"grpc.http2.bdp_probe", 0},
      {"grpc.http2.lookahead_bytes", static_cast<int>(std::min<size_t>(window_bytes, kLarge))},
      {"grpc.http2.max_frame_size", kLarge},
      {"grpc.enable_channelz", 0},
  }};
}

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_CHANNEL_H_
