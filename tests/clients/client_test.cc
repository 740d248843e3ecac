// The C++ client against the real binary, over a Unix socket.

#include "clients/cpp/client.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "tests/support/parsing.h"
#include "transport/slices.h"

namespace exparse::testing {
namespace {

class ClientTest : public ::testing::TestWithParam<Transport> {
 protected:
  void SetUp() override { Start(); }
  void TearDown() override { EXPECT_EQ(Stop(SIGTERM), 0); }

  void Start() { Start(target_, server_); }

  static void Start(const std::string& target, pid_t& server) {
    const std::vector<const char*> arguments = {EXPARSE_BINARY,
                                                "serve",
                                                "--listen",
                                                target.c_str(),
                                                "--metrics-listen",
                                                "127.0.0.1:0",
                                                "--max-request-bytes",
                                                "1MiB",
                                                "--shared-memory",
                                                GetParam() == Transport::kGrpc ? "false" : "true",
                                                nullptr};
    ASSERT_EQ(posix_spawn(&server, arguments[0], nullptr, nullptr,
                          const_cast<char**>(arguments.data()), environ),
              0);
  }

  int Stop(int signal) const { return Stop(signal, server_); }

  static int Stop(int signal, pid_t server) {
    int status = 0;
    kill(server, signal);
    waitpid(server, &status, 0);
    return status;
  }

  static std::vector<std::string> Records(int64_t id) {
    return {Example(Entry("id", Ints({id})) + Entry("tags", Strings({"a", "bc"})))};
  }

  const std::string target_ =
      "unix:" + ::testing::TempDir() + "exparse-" + std::to_string(getpid()) + ".sock";
  const std::shared_ptr<const Plan> plan_ = PlanOf(
      R"(features { name: "id" dtype: "int64" } features { name: "tags" dtype: "string" var_len {} })");
  const ConfigRef config_{plan_->config()};
  const Client client_ = Client::Connect(target_).value();
  pid_t server_ = 0;
};

TEST_P(ClientTest, SharesAContextOrJoinsIt) {
  const std::string context = Records(-300)[0];
  const std::vector<std::string> records = {"", Example(Entry("id", Ints({8})))};
  RecordBatch batch(records);
  batch.SetContext(context);
  Stream stream = client_.OpenStream();
  stream.Send(config_, batch);
  EXPECT_THAT(stream.Receive()->Find("id")->values<int64_t>(), ElementsAre(-300, 8));
  EXPECT_THAT(client_.Parse(config_, batch)->Find("id")->values<int64_t>(), ElementsAre(-300, 8));

  // This is what a server gets that knows no contexts.
  batch.AddName("first");
  batch.AddName("second");
  Request request = Request::View(ConfigRef("named"), batch, {}).value();
  ASSERT_TRUE(request.JoinContext().ok());
  v1::ParseRequest sent;
  ASSERT_TRUE(sent.ParseFromString(ToString(request.Bytes(false))));
  EXPECT_EQ(sent.config_id(), "named");
  EXPECT_THAT(sent.records(), ElementsAre(context, context + records[1]));
  EXPECT_THAT(sent.record_names(), ElementsAre("first", "second"));
}

TEST_P(ClientTest, SendsItsCallerAndMetadata) {
  const std::vector<std::string> records = Records(1);
  const Request request = Request::View(config_, RecordBatch(records),
                                        {.metadata = {{"zone", "east"}, {"traceparent", "t"}}},
                                        {{"exparse-caller", "checkout"}, {"zone", "west"}})
                              .value();
  EXPECT_THAT(request.metadata(),
              ::testing::UnorderedElementsAre(::testing::Pair("exparse-caller", "checkout"),
                                              ::testing::Pair("zone", "east"),
                                              ::testing::Pair("traceparent", "t")));
  v1::ParseRequest sent;
  ASSERT_TRUE(sent.ParseFromString(ToString(request.Bytes(true))));
  EXPECT_EQ(sent.caller(), "checkout");
  EXPECT_EQ(sent.traceparent(), "t");

  EXPECT_TRUE(client_.Parse(config_, RecordBatch(records), {.metadata = {{"a-bin", "\n"}}}).ok());
  EXPECT_FALSE(client_.Parse(config_, RecordBatch(records), {.metadata = {{"a", "\n"}}}).ok());
  EXPECT_FALSE(Client::Connect(target_, {.metadata = {{"a b", ""}}}).ok());
}

TEST_P(ClientTest, ParsesAndOutlivesARestart) {
  for (int round = 0; round < 2; ++round) {
    const Response response =
        client_.Parse(config_, RecordBatch(Records(7)), {.statistics = true}).value();
    EXPECT_THAT(response.Find("id")->values<int64_t>(), ElementsAre(7));
    EXPECT_EQ(response.Find("tags/values")->string(1), "bc");
    EXPECT_THAT(response.Find("tags/indices")->values<int64_t>(), ElementsAre(0, 0, 0, 1));
    EXPECT_THAT(response.message().statistics().values(), ElementsAre(3));
    EXPECT_EQ(client_.transport(), GetParam());
    if (round > 0) break;
    Stop(SIGKILL);
    Start();
  }
  EXPECT_TRUE(client_.CheckHealth().ok());
}

TEST_P(ClientTest, EachReplicaLearnsTheConfig) {
  const std::string other = target_ + "2";
  pid_t replica = 0;
  Start(other, replica);
  const Client direct = Client::Connect(other).value();
  const Client both = Client::Connect(target_ + "," + other.substr(other.find(':') + 1)).value();
  const auto held = [](const Client& client) { return client.ListConfigs().value().size(); };
  const v1::Config probe = PlanOf(R"(features { name: "id" dtype: "int64" })")->config();
  // Until both are connected.
  for (int i = 0; i < 10'000 && held(client_) + held(direct) < 2; ++i)
    EXPECT_TRUE(both.RegisterConfig(probe).ok());

  for (int i = 0; i < 10; ++i) EXPECT_TRUE(both.Parse(config_, RecordBatch(Records(i))).ok());
  EXPECT_EQ(held(client_), 2U);
  EXPECT_EQ(held(direct), 2U);
  Stop(SIGTERM, replica);
}

TEST_P(ClientTest, ErrorsKeepTheirDetails) {
  const std::vector<std::string> records = {Records(1)[0], ""};
  RecordBatch batch(records);
  batch.AddName("first");
  batch.AddName("second");
  const v1::Error error = ErrorOf(client_.Parse(config_, batch).status());
  EXPECT_EQ(error.record_name(), "second");
  EXPECT_EQ(error.feature(), "id");
  EXPECT_EQ(client_.Parse(config_, batch, {.skip_bad_records = true})->message().valid(),
            std::string("\1\0", 2));
  EXPECT_EQ(ErrorOf(client_.Parse(ConfigRef(v1::Config()), batch).status()).reason(),
            v1::REASON_INVALID_CONFIG);
  EXPECT_TRUE(absl::IsNotFound(client_.Parse(ConfigRef("nobody"), batch).status()));
}

TEST_P(ClientTest, ManagesConfigs) {
  EXPECT_EQ(client_.RegisterConfig(plan_->config()).value(), plan_->id());
  EXPECT_EQ(client_.GetConfig(plan_->id())->config().features_size(), 2);
  EXPECT_EQ(client_.ListConfigs()->at(0).config_id(), plan_->id().substr(0, 12));
  EXPECT_TRUE(client_.Parse(ConfigRef(plan_->id()), RecordBatch(Records(1))).ok());
}

TEST_P(ClientTest, StreamAnswersEachBatchOnceAndInOrderWhateverHappens) {
  Stream stream = client_.OpenStream();
  int64_t next = 0;
  const auto receive = [&] {
    const absl::StatusOr<Response> response = stream.Receive();
    if (next == 10) {
      EXPECT_EQ(ErrorOf(response.status()).reason(), v1::REASON_MALFORMED);
    } else if (next == 20) {
      EXPECT_EQ(ErrorOf(response.status()).limit(), "max-request-bytes");
    } else {
      EXPECT_THAT(response.value().Find("id")->values<int64_t>(), ElementsAre(next));
    }
    ++next;
  };
  for (int64_t id = 0; id < 60; ++id) {
    // The second of these is so large that gRPC itself ends the stream.
    const std::vector<std::string> bad = {std::string(id == 10 ? 4 : 3 << 20, '\0')};
    stream.Send(config_, RecordBatch(id == 10 || id == 20 ? bad : Records(id)));
    if (id == 30 || id == 45) {
      Stop(id == 30 ? SIGKILL : SIGTERM);
      Start();
    }
    if (stream.pending() == 5) receive();
  }
  while (stream.pending() > 0) receive();
  EXPECT_EQ(next, 60);
  EXPECT_NE(client_.transport(), Transport::kNoneYet);
  EXPECT_TRUE(absl::IsFailedPrecondition(stream.Receive().status()));
}

TEST_P(ClientTest, NewStreamSendsItsBatchesBeforeAnyWait) {
  ASSERT_TRUE(client_.ListConfigs().ok());  // The server is up.
  Stream stream = Client::Connect(target_)->OpenStream();
  stream.Send(config_, RecordBatch(Records(1)));
  // The config shows that the batch has arrived.
  for (int i = 0; i < 500 && client_.ListConfigs()->empty(); ++i) usleep(10'000);
  EXPECT_THAT(client_.ListConfigs().value(), ::testing::SizeIs(1));
  EXPECT_TRUE(stream.Receive().ok());
}

TEST_P(ClientTest, SaysOnceWhatItWaitsForAndNamesTheCause) {
  std::vector<std::string> notices;
  const Client absent =
      Client::Connect(target_ + ".none",
                      {.timeout = std::chrono::seconds(3),
                       .on_wait = [&](const std::string& notice) { notices.push_back(notice); }})
          .value();
  const auto names_the_cause = HasSubstr(".none\": there is no socket at that path");
  EXPECT_THAT(std::string(absent.ListConfigs().status().message()), names_the_cause);
  EXPECT_THAT(notices, ElementsAre(names_the_cause));
}

TEST_P(ClientTest, NeverFindsTheWrongOneOfTwoTensorsWithOneName) {
  const auto plan = PlanOf(R"(features { name: "tags" dtype: "string" var_len {} }
                              features { name: "tags/values" key: "id" dtype: "int64" })");
  const std::vector<std::string> records = Records(7);
  const auto check = [](const auto& result) {
    EXPECT_EQ(result.Find("tags/values"), nullptr);
    EXPECT_EQ(result.Find("tags", v1::ROLE_VALUES)->string(1), "bc");
    EXPECT_THAT(result.Find("tags/values", v1::ROLE_VALUES)->template values<int64_t>(),
                ElementsAre(7));
    EXPECT_EQ(result.Find("tags/indices"), result.Find("tags", v1::ROLE_INDICES));
  };
  check(client_.Parse(ConfigRef(plan->config()), RecordBatch(records)).value());
  Result local;
  ASSERT_TRUE(Parser().Parse(*plan, RecordBatch(records), {}, local).ok());
  check(local);
}

TEST_P(ClientTest, GivesUpAtTheTimeout) {
  ASSERT_TRUE(client_.ListConfigs().ok());
  const ClientOptions brief{.timeout = std::chrono::milliseconds(200)};
  EXPECT_TRUE(
      absl::IsUnavailable(Client::Connect(target_ + ".none", brief)->ListConfigs().status()));
  kill(server_, SIGSTOP);
  waitpid(server_, nullptr, WUNTRACED);  // Its threads run on until one takes the signal.
  Stream stream = Client::Connect(target_, brief)->OpenStream();
  stream.Send(config_, RecordBatch(Records(1)));
  EXPECT_EQ(stream.Receive().status().code(), absl::StatusCode::kDeadlineExceeded);
  kill(server_, SIGCONT);
  EXPECT_FALSE(Client::Connect(target_, {.tls = {.cert = "only.pem", .key = "", .ca = ""}}).ok());
}

TEST_P(ClientTest, StreamTakesTheTransportThatIsOfferedAndWanted) {
  ASSERT_TRUE(client_.ListConfigs().ok());
  for (const bool wanted : {true, false}) {
    const Client client = Client::Connect(target_, {.shared_memory = wanted}).value();
    Stream stream = client.OpenStream();
    stream.Send(config_, RecordBatch(Records(1)));
    EXPECT_TRUE(stream.Receive().ok());
    EXPECT_EQ(client.transport(), wanted ? GetParam() : Transport::kGrpc);
  }
}

INSTANTIATE_TEST_SUITE_P(Transports, ClientTest,
                         ::testing::Values(Transport::kGrpc, Transport::kSharedMemory));

}  // namespace
}  // namespace exparse::testing
