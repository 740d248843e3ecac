// Parses a batch on an exparse server, with nothing but generated stubs. docs/api.md builds it.
//
//   java ParseBatch 127.0.0.1:50051

import com.google.protobuf.Any;
import com.google.protobuf.ByteString;
import com.google.protobuf.InvalidProtocolBufferException;
import exparse.v1.*;
import io.grpc.ManagedChannel;
import io.grpc.ManagedChannelBuilder;
import io.grpc.Metadata;
import io.grpc.StatusRuntimeException;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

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

  // Returns the batch's tensors by name. The server compiles the config only the first time.
  private static Map<String, Tensor> parse(ManagedChannel channel, ByteString... records) {
    ParseRequest request =
        ParseRequest.newBuilder()
            .setConfig(CONFIG)
            .addAllRecords(List.of(records))
            .setEncoding(Encoding.ENCODING_VALUES)
            .build();
    ParseResponse response =
        ParserServiceGrpc.newBlockingStub(channel)
            .withDeadlineAfter(10, TimeUnit.SECONDS)
            .withMaxInboundMessageSize(Integer.MAX_VALUE)
            .parse(request);
    Map<String, Tensor> tensors = new HashMap<>();
    for (Output output : response.getOutputsList()) {
      tensors.put(output.getName(), output.getTensor());
    }
    return tensors;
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
    ManagedChannel channel = ManagedChannelBuilder.forTarget(arguments[0]).usePlaintext().build();
    ByteString first = record(31, "news", "sport");

    Map<String, Tensor> tensors = parse(channel, first, record(58, "music"));
    List<Long> ages = tensors.get("age").getInt64ValList();
    for (int row = 0; row < ages.size(); row++) {
      System.out.printf("age[%d] = %d%n", row, ages.get(row));
    }
    // A sparse tensor has a pair of indices for each value: its record, and its position there.
    List<Long> indices = tensors.get("tags/indices").getInt64ValList();
    List<ByteString> tags = tensors.get("tags/values").getStringValList();
    for (int i = 0; i < tags.size(); i++) {
      System.out.printf(
          "tags[%d, %d] = %s%n",
          indices.get(2 * i), indices.get(2 * i + 1), tags.get(i).toStringUtf8());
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
