// Parses a batch on an exparse server, with nothing but generated stubs. docs/reference/api.md builds it.
//
//   java ParseBatch 127.0.0.1:50051

import com.google.protobuf.Any;
import com.google.protobuf.ByteString;
import com.google.protobuf.InvalidProtocolBufferException;
import exparse.v1.*;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;
import java.util.function.IntToLongFunction;
import java.util.stream.IntStream;

public final class ParseBatch {
  private static final Config CONFIG =
      Config.newBuilder()
          .addFeatures(FeatureSpec.newBuilder().setName("age").setDtype("int64"))
          .addFeatures(
              FeatureSpec.newBuilder()
                  .setName("tags")
                  .setDtype("string")
                  .setVarLen(VarLen.getDefaultInstance()))
          .build();
  private static final Metadata.Key<byte[]> DETAILS =
      Metadata.Key.of("grpc-status-details-bin", Metadata.BINARY_BYTE_MARSHALLER);

  // gRPC itself repeats a call while the server is away or overloaded, and spreads calls over the
  // replicas. The server tells it not to repeat a request that is past a size limit.
  private static final Map<String, ?> RETRY_POLICY =
      Map.of(
          "maxAttempts", 5.0,
          "initialBackoff", "0.05s",
          "maxBackoff", "1s",
          "backoffMultiplier", 3.0,
          "retryableStatusCodes", List.of("UNAVAILABLE", "RESOURCE_EXHAUSTED"));
  private static final Map<String, ?> SERVICE_CONFIG =
      Map.of(
          "loadBalancingConfig", List.of(Map.of("round_robin", Map.of())),
          "methodConfig",
              List.of(
                  Map.of(
                      "name", List.of(Map.of("service", ParserServiceGrpc.SERVICE_NAME)),
                      "waitForReady", true,
                      "retryPolicy", RETRY_POLICY)));

  private static volatile String configId;

  // A real program gets its records serialized, from a feature store or a log.
  private static ByteString record(long age, String... tags) {
    BytesList.Builder words = BytesList.newBuilder();
    for (String tag : tags) {
      words.addValue(ByteString.copyFromUtf8(tag));
    }
    Int64List.Builder ages = Int64List.newBuilder().addValue(age);
    Features.Builder features =
        Features.newBuilder()
            .putFeature("age", Feature.newBuilder().setInt64List(ages).build())
            .putFeature("tags", Feature.newBuilder().setBytesList(words).build());
    return Example.newBuilder().setFeatures(features).build().toByteString();
  }

  // A batch's tensors are regions of one buffer.
  private static final class Batch {
    private final Map<String, TensorRegion> regions = new HashMap<>();
    private final ByteString bytes;
    private final ByteBuffer buffer;

    Batch(ParseResponse response) {
      for (Output output : response.getOutputsList()) {
        regions.put(output.getName(), output.getRegion());
      }
      bytes = response.getBuffer();
      buffer = bytes.asReadOnlyByteBuffer().slice().order(ByteOrder.LITTLE_ENDIAN);
    }

    private static int count(TensorRegion region) {
      return region.getShapeList().stream().reduce(1L, (a, b) -> a * b).intValue();
    }

    // Reads an int64 tensor, at whatever width the server has stored it.
    long[] integers(String name) {
      TensorRegion region = regions.get(name);
      int at = region.getOffset();
      IntToLongFunction read =
          switch (region.getStoredDtype()) {
            case DATA_TYPE_UINT8 -> i -> Byte.toUnsignedLong(buffer.get(at + i));
            case DATA_TYPE_INT8 -> i -> buffer.get(at + i);
            case DATA_TYPE_UINT16 -> i -> Short.toUnsignedLong(buffer.getShort(at + 2 * i));
            case DATA_TYPE_INT16 -> i -> buffer.getShort(at + 2 * i);
            case DATA_TYPE_UINT32 -> i -> Integer.toUnsignedLong(buffer.getInt(at + 4 * i));
            case DATA_TYPE_INT32 -> i -> buffer.getInt(at + 4 * i);
            default -> i -> buffer.getLong(at + 8 * i);
          };
      return IntStream.range(0, count(region)).mapToLong(read).toArray();
    }

    // They share the buffer's bytes.
    List<ByteString> strings(String name) {
      TensorRegion region = regions.get(name);
      List<ByteString> values = new ArrayList<>();
      for (int i = 0, count = count(region); i < count; i++) {
        int start = buffer.getInt(region.getStringOffsets() + 4 * i);
        int end = buffer.getInt(region.getStringOffsets() + 4 * i + 4);
        values.add(bytes.substring(region.getOffset() + start, region.getOffset() + end));
      }
      return values;
    }
  }

  // Sends the config's ID once it is known. It sends the config itself before that, and when a
  // server does not know the ID, as after a restart.
  private static Batch parse(ManagedChannel channel, ByteString... records) {
    ParseRequest.Builder request =
        ParseRequest.newBuilder()
            .addAllRecords(List.of(records))
            .setEncoding(Encoding.ENCODING_SHARED_BUFFER)
            .setNarrowIntegers(true);
    ParserServiceGrpc.ParserServiceBlockingStub stub =
        ParserServiceGrpc.newBlockingStub(channel).withDeadlineAfter(10, TimeUnit.SECONDS);
    if (configId != null) {
      try {
        return new Batch(stub.parse(request.setConfigId(configId).build()));
      } catch (StatusRuntimeException exception) {
        if (exception.getStatus().getCode() != Status.Code.NOT_FOUND) {
          throw exception;
        }
      }
    }
    ParseResponse response = stub.parse(request.setConfig(CONFIG).build());
    configId = response.getConfigId();
    return new Batch(response);
  }

  // Throws the exception again if it has no details, as when the server cannot be reached.
  private static exparse.v1.Error detailsOf(StatusRuntimeException exception)
      throws InvalidProtocolBufferException {
    Metadata trailers = exception.getTrailers();
    if (trailers != null && trailers.containsKey(DETAILS)) {
      for (Any detail : StatusDetails.parseFrom(trailers.get(DETAILS)).getDetailsList()) {
        if (detail.is(exparse.v1.Error.class)) {
          return detail.unpack(exparse.v1.Error.class);
        }
      }
    }
    throw exception;
  }

  public static void main(String[] arguments) throws InvalidProtocolBufferException {
    ManagedChannel channel =
        ManagedChannelBuilder.forTarget(arguments[0])
            .usePlaintext()
            .defaultServiceConfig(SERVICE_CONFIG)
            .enableRetry()
            .maxInboundMessageSize(Integer.MAX_VALUE)
            .build();
    ByteString first = record(31, "news", "sport");

    Batch tensors = parse(channel, first, record(58, "music"));
    long[] ages = tensors.integers("age");
    for (int row = 0; row < ages.length; row++) {
      System.out.printf("age[%d] = %d%n", row, ages[row]);
    }
    // A sparse tensor has a pair of indices for each value: its record, and its position there.
    long[] indices = tensors.integers("tags/indices");
    List<ByteString> tags = tensors.strings("tags/values");
    for (int i = 0; i < tags.size(); i++) {
      System.out.printf(
          "tags[%d, %d] = %s%n", indices[2 * i], indices[2 * i + 1], tags.get(i).toStringUtf8());
    }

    try {
      // The second of these has no age, which the config requires.
      parse(channel, first, ByteString.EMPTY);
    } catch (StatusRuntimeException exception) {
      exparse.v1.Error failure = detailsOf(exception);
      System.out.printf(
          "record %d, feature %s: %s%n",
          failure.getRecordIndex(), failure.getFeature(), failure.getReason());
    }
    channel.shutdownNow();
  }
}
