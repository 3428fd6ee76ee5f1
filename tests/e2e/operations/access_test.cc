#include <set>

#include "google/protobuf/descriptor.pb.h"
#include "tests/e2e/operations/fixture.h"
#include "tests/e2e/raw_call.h"

namespace hone::testing {
namespace {

using enum absl::StatusCode;

constexpr char kServerTls[] = " --tls-cert server.pem --tls-key server.key ";
constexpr char kClientTls[] = " --tls-ca ca.pem --tls-cert client.pem --tls-key client.key ";

class Access : public Operations {
 protected:
  Access() {
    scratch_.Write("tokens", "query q-secret\nexecute e-secret\ntune t-secret\n");
    for (const std::string role : {"q", "e", "t"}) scratch_.Write(role, role + "-secret\n");
  }

  // NAME.pem and NAME.key, signed by `ca` or else by itself.
  void Certify(const std::string& name, const std::string& ca = "") const {
    const Exit exit =
        Start(
            "/usr/bin/openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc "
            "-addext subjectAltName=DNS:localhost -subj /CN=" +
            name + " -keyout " + name + ".key -out " + name + ".pem" +
            (ca.empty() ? "" : " -CA " + ca + ".pem -CAkey " + ca + ".key"))
            ->Wait();
    ASSERT_EQ(exit.code, 0) << exit.err;
  }

  void CertifyAll() const {
    Certify("ca");
    Certify("server", "ca");
    Certify("client", "ca");
    Certify("stranger");
  }

  // /SERVICE/METHOD, for every service that the daemon itself lists, but health.
  Words GuardedMethods() const {
    const auto ask = [&](int question, const std::string& text, int answer) {
      const auto reply = RawCall(server_, kReflect, StringField(question, text), "Bearer q-secret");
      return StringFields(StringFields(reply.value(), answer).at(0), 1);
    };
    Words paths;
    for (const std::string& listed : ask(kListServices, "*", /*answer=*/6)) {
      const std::string name = StringFields(listed, 1).at(0);
      if (name == "grpc.health.v1.Health") continue;
      google::protobuf::FileDescriptorProto file;
      file.ParseFromString(ask(kFileContainingSymbol, name, /*answer=*/4).at(0));
      for (const auto& service : file.service()) {
        for (const auto& method : service.method())
          paths.push_back("/" + name + "/" + method.name());
      }
    }
    return paths;
  }
};

TEST_F(Access, EveryMethodButHealthNeedsATokenAndItsRole) {
  // A method that is in neither list must need the role tune.
  const std::set<std::string> query = {"ListDevices",
                                       "ListOperators",
                                       "Explain",
                                       "ListConfigs",
                                       "CheckSweep",
                                       "ListJobs",
                                       "WatchJob",
                                       "ListEntries",
                                       "GetEntry",
                                       "EmitSources",
                                       "ListMisses",
                                       "ExportCache",
                                       "RenderReport",
                                       "ServerLive",
                                       "ServerReady",
                                       "ModelReady",
                                       "ServerMetadata",
                                       "ModelMetadata",
                                       "ServerReflectionInfo"};
  const std::set<std::string> execute = {"Execute",      "ExecuteChain", "Benchmark",
                                         "OpenSession",  "Upload",       "Download",
                                         "CreateRegion", "Release",      "ModelInfer"};
  const auto daemon = StartDaemon("--token-file tokens --log-level debug");
  const Words paths = GuardedMethods();
  EXPECT_GE(paths.size(), 36);
  for (const std::string& path : paths) {
    SCOPED_TRACE(path);
    const auto code = [&](const std::string& authorization) {
      return RawCall(server_, path, "", authorization).status().code();
    };
    for (const char* wrong : {"", "Bearer t-secre", "Bearer t-secrets", "t-secret"}) {
      EXPECT_EQ(code(wrong), kUnauthenticated) << wrong;
    }
    const std::string name = path.substr(path.rfind('/') + 1);
    const int needs = query.contains(name) ? 0 : execute.contains(name) ? 1 : 2;
    for (int has = 0; has < 3; ++has) {
      const absl::StatusCode answer = code(std::string("bearer ") + "qet"[has] + "-secret");
      EXPECT_EQ(answer == kPermissionDenied, has < needs) << "role " << has;
      EXPECT_NE(answer, kUnauthenticated);
      EXPECT_NE(answer, kUnimplemented);
    }
  }
  EXPECT_EQ(RawCall(server_, "/grpc.health.v1.Health/Check", "").value(), "\x08\x01");
  EXPECT_FALSE(Holds(daemon->err(), "secre"));
}

TEST_F(Access, TheCommandLineCarriesItsToken) {
  const auto daemon = StartOnTcp("--token-file tokens");
  const std::string run = "run softmax --shape 2x3 -o y.npy --tune ";
  EXPECT_TRUE(Fails(1, "devices", "--token-file"));
  EXPECT_TRUE(Fails(1, run + "never --token-file q", "needs the role execute"));
  EXPECT_TRUE(Fails(1, run + "now --token-file e", "--tune now needs the role tune"));
  Text(run + "never --token-file e");
  Text("tune softmax --shape 2x3 --trials 1 --token-file t");
  EXPECT_TRUE(Fails(2, "devices --token-file q --cache c.db", "--token-file needs --server"));
}

TEST_F(Access, ACallerWithoutATokenIsNotListenedTo) {
  const auto daemon = StartDaemon("--token-file tokens");
  constexpr int64_t kBytes = 96 << 20;
  const std::string huge = StringField(1, std::string(kBytes, 'x'));
  const int64_t before = PeakBytes(daemon->pid());
  EXPECT_EQ(RawCall(server_, "/hone.v1.Hone/Execute", huge).status().code(), kUnauthenticated);
  EXPECT_TRUE(RawCall(server_, "/grpc.health.v1.Health/Check", huge).ok());
  EXPECT_LT(PeakBytes(daemon->pid()) - before, kBytes / 3);
}

TEST_F(Access, TokenFilesWorkAsPeopleSaveThem) {
  scratch_.Write("tokens",
                 "\xEF\xBB\xBF# Größe\r\n\r\n  Query\tq-secret  \r\ntune a#b # Ann\r\ntune a#b");
  scratch_.Write("mine", "\xEF\xBB\xBF# issued in May\r\na#b \r\n\r\n");
  const auto daemon = StartDaemon("--token-file tokens");
  Text("devices --token-file q");
  Text("cache misses --clear --token-file mine");
  EXPECT_TRUE(Fails(2, "devices --token-file tokens", "tokens: line 3"));
  EXPECT_TRUE(Fails(2, "devices --token-file missing", "missing: No such file"));

  const std::pair<std::string, std::string> bad[] = {
      {"# nobody\n", "bad: it holds no token"},
      {"query a\nsecret\n", "bad: line 2 should be a role"},
      {"secret query\n", "bad: line 1 should be a role"},
      {"query two words\n", "bad: line 1 should be a role"},
      {"query a\n\ntune a\n", "bad: line 3 gives the token of line 1 another role"},
      {"query secret\xC2\xA0\n", "bad: line 1 holds a character"},
      {std::string("\xFF\xFEq\0u\0", 6), "UTF-8"}};
  for (const auto& [text, cause] : bad) {
    scratch_.Write("bad", text);
    EXPECT_TRUE(WillNotStart(2, "--token-file bad", cause));
    EXPECT_FALSE(WillNotStart(2, "--token-file bad", "secret"));
  }
  EXPECT_TRUE(WillNotStart(2, "--token-file .", "directory"));
}

TEST_F(Access, OtherMachinesNeedTlsAndAuthentication) {
  CertifyAll();
  const std::string tls = kServerTls;
  for (const std::string& half : {std::string(), tls, std::string("--token-file tokens")}) {
    EXPECT_TRUE(WillNotStart(2, "--listen 0.0.0.0:0 " + half, "--insecure"));
  }
  auto daemon = StartOnTcp(tls + "--token-file tokens", "0.0.0.0");
  Text("devices --tls-ca ca.pem --token-file q");
  EXPECT_TRUE(Fails(1, "devices --tls-ca ca.pem", "needs a token"));
  EXPECT_TRUE(Fails(1, "devices --token-file q", "give --tls-ca"));
  EXPECT_TRUE(Fails(1, "devices --tls-ca stranger.pem --token-file q", "verify failed"));

  daemon = StartOnTcp("--insecure --token-file tokens", "0.0.0.0");
  Text("devices --token-file q");
  EXPECT_TRUE(Fails(1, "devices", "needs a token"));
  // The same daemon, by an address that is not spelt as a local one.
  const std::string outward = "0.0.0.0" + server_.substr(server_.find(':'));
  EXPECT_TRUE(Fails(2, "devices --token-file q --server " + outward, "in clear"));
}

TEST_F(Access, ACertificateAloneHasEveryRoleAndOtherwiseTheTokenDecides) {
  CertifyAll();
  const std::string mutual = std::string(kServerTls) + "--tls-client-ca ca.pem";
  const std::string change = std::string("cache misses --clear") + kClientTls;
  auto daemon = StartOnTcp(mutual, "0.0.0.0");
  Text(change);
  EXPECT_TRUE(Fails(1, "devices --tls-ca ca.pem", "--tls-cert"));
  EXPECT_TRUE(
      Fails(1, "devices --tls-ca ca.pem --tls-cert stranger.pem --tls-key stranger.key", "honed"));

  daemon = StartOnTcp(mutual + " --token-file tokens");
  Text(change + "--token-file t");
  EXPECT_TRUE(Fails(1, change, "needs a token"));
  EXPECT_TRUE(Fails(1, change + "--token-file q", "needs the role tune"));
  EXPECT_TRUE(Fails(1, "devices --tls-ca ca.pem --token-file t", "--tls-cert"));
}

TEST_F(Access, AnExpiredCertificateIsNamedByBothSides) {
  Certify("ca");
  const auto expire = [&](const std::string& name) {
    Certify(name, "ca");
    for (const std::string& words :
         {"req -new -subj /CN=old -addext subjectAltName=DNS:localhost -out old.csr -key " + name +
              ".key",
          "x509 -req -in old.csr -copy_extensions copy -days 0 -CA ca.pem -CAkey ca.key -out old-" +
              name + ".pem"}) {
      EXPECT_EQ(Start("/usr/bin/openssl " + words)->Wait().code, 0);
    }
  };
  expire("server");
  expire("client");
  auto daemon = StartOnTcp("--tls-cert old-server.pem --tls-key server.key");
  EXPECT_TRUE(Fails(1, "devices --tls-ca ca.pem", "certificate has expired"));
  EXPECT_TRUE(Holds(daemon->err(), "old-server.pem: its certificate expired at"));

  daemon = StartOnTcp(std::string(kServerTls) + "--tls-client-ca ca.pem");
  EXPECT_TRUE(Fails(1, "devices --tls-ca ca.pem --tls-cert old-client.pem --tls-key client.key",
                    "old-client.pem: its certificate expired at"));

  // While one authority takes over from another, nothing is wrong.
  scratch_.Write("both.pem", Start("/bin/cat old-client.pem ca.pem")->Wait().out);
  daemon = StartOnTcp(std::string(kServerTls) + "--tls-client-ca both.pem");
  Text(std::string("devices") + kClientTls);
  EXPECT_FALSE(Holds(daemon->err(), "expired"));
}

TEST_F(Access, AWrongTlsFileIsNamed) {
  CertifyAll();
  const std::pair<std::string, std::string> bad[] = {
      {"--tls-cert server.pem", "together"},
      {"--tls-client-ca ca.pem", "needs --tls-cert"},
      {"--tls-cert server.key --tls-key server.key", "server.key: it holds no PEM certificate"},
      {"--tls-cert server.pem --tls-key server.pem", "server.pem: it holds no PEM private key"},
      {"--tls-cert server.pem --tls-key client.key", "client.key: it is not the key"},
      {std::string(kServerTls) + "--tls-client-ca gone.pem", "gone.pem: No such file"}};
  for (const auto& [options, cause] : bad) EXPECT_TRUE(WillNotStart(2, options, cause));
  EXPECT_TRUE(Fails(2, "devices --server unix:unused --tls-ca tokens", "no PEM certificate"));
}

}  // namespace
}  // namespace hone::testing
