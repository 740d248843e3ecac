// What both ends of a connection agree on.

#ifndef EXPARSE_TRANSPORT_CHANNEL_H_
#define EXPARSE_TRANSPORT_CHANNEL_H_

#include <array>

namespace exparse {

inline constexpr char kServiceName[] = "exparse.v1.ParserService";
inline constexpr char kParseMethod[] = "/exparse.v1.ParserService/Parse";
inline constexpr char kParseStreamMethod[] = "/exparse.v1.ParserService/ParseStream";
inline constexpr char kRegisterConfigMethod[] = "/exparse.v1.ParserService/RegisterConfig";

struct ChannelArgument {
  const char* name;
  int value;
};

// Batches are large. gRPC starts with small frames and windows and grows them by
// probing, which costs round trips and makes the memory held per stream unbounded.
inline constexpr std::array<ChannelArgument, 4> kHttp2Arguments = {{
    {"grpc.http2.bdp_probe", 0},
    {"grpc.http2.lookahead_bytes", 1 << 20},
    {"grpc.http2.max_frame_size", 1 << 20},
    {"grpc.enable_channelz", 0},
}};

}  // namespace exparse

#endif  // EXPARSE_TRANSPORT_CHANNEL_H_
