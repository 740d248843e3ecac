#include "analysis/saved_model/infer_model.h"

#include <algorithm>
#include <array>
#include <filesystem>
#include <fstream>
#include <set>

#include <cstring>
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "analysis/display_name.h"
#include "analysis/saved_model/parse_op.h"
#include "core/base/text.h"
#include "io/record_place.h"

namespace exparse::saved_model {
namespace {

namespace fs = std::filesystem;
using Config = exparse::v1::Config;

constexpr char kGraphFile[] = "saved_model.pb";
constexpr char kTextGraphFile[] = "saved_model.pbtxt";
constexpr char kDefaultSignature[] = "serving_default";

bool Has(const fs::path& folder, const char* file) {
  std::error_code ignored;
  return fs::exists(folder / file, ignored);
}

std::set<std::string> NamesIn(const fs::path& folder) {
  std::set<std::string> names;
  std::error_code error;
  for (fs::directory_iterator it(folder, error); !error && it != fs::directory_iterator();
       it.increment(error))
    names.insert(it->path().filename().string());
  return names;
}

// The subfolders that hold a model, as TensorFlow Serving keeps them.
std::set<std::string> VersionsIn(const fs::path& folder) {
  std::set<std::string> versions = NamesIn(folder);
  std::erase_if(versions, [&](const std::string& name) {
    return name.find_first_not_of("0123456789") != std::string::npos ||
           !Has(folder / name, kGraphFile);
  });
  return versions;
}

absl::StatusOr<v1::MetaGraph> ReadGraph(const fs::path& folder) {
  if (!Has(folder, kGraphFile)) {
    if (Has(folder, kTextGraphFile))
      return absl::InvalidArgumentError(
          "its graph is in text format; export it in binary, as saved_model.pb");
    const std::set<std::string> versions = VersionsIn(folder);
    if (versions.empty())
      return absl::InvalidArgumentError("it is no SavedModel, since it has no saved_model.pb");
    return absl::InvalidArgumentError("it holds a model's versions; name one of its folders: " +
                                      absl::StrJoin(versions, ", "));
  }
  std::ifstream file(folder / kGraphFile, std::ios::binary);
  if (!file)
    return absl::InvalidArgumentError(absl::StrCat("saved_model.pb: ", std::strerror(errno)));
  v1::SavedModel model;
  if (!model.ParseFromIstream(&file) || model.meta_graphs().empty() ||
      model.meta_graphs(0).graph().nodes().empty())
    return absl::InvalidArgumentError("saved_model.pb is cut short, damaged, or not a SavedModel");
  auto& graphs = *model.mutable_meta_graphs();
  // TensorFlow Serving loads the graph whose only tag is "serve". Others are for GPUs or TPUs.
  const auto fitness = [](const v1::MetaGraph& graph) {
    const auto& tags = graph.info().tags();
    const int64_t serves = std::ranges::count(tags, "serve");
    return serves == 0 ? 0 : serves < tags.size() ? 1 : 2;
  };
  return std::move(*std::ranges::max_element(graphs, {}, fitness));
}

bool MakesIds(const v1::Node& node) {
  constexpr std::array<std::string_view, 7> kPrefixes = {
      "StringToHashBucket", "LookupTableFind", "Bucketize",  "BoostedTreesBucketize",
      "UpperBound",         "SparseCross",     "RaggedCross"};
  return std::ranges::any_of(
      kPrefixes, [&](std::string_view prefix) { return node.op().starts_with(prefix); });
}

class Model {
 public:
  explicit Model(const v1::MetaGraph& meta)
      : meta_(meta), graph_(meta.graph()), ops_(graph_.FindCalled(IsParseOp)) {}

  // Returns the signature's name too.
  absl::StatusOr<std::pair<std::string, Config>> Choose(const std::optional<std::string>& wanted) {
    std::map<std::string, absl::StatusOr<Config>> configs;
    for (const auto& [name, signature] : meta_.signatures()) {
      if (!name.starts_with("__saved_model_")) configs.emplace(name, ConfigFor(signature));
    }
    std::string listing;
    std::map<std::string, std::string> distinct;  // The first signature with each config.
    for (const auto& [name, config] : configs) {
      absl::StrAppend(&listing, "\n  ", DisplayName(name), ": ",
                      config.ok() ? "has a parse op" : config.status().message());
      if (config.ok()) distinct.emplace(config->SerializeAsString(), name);
    }
    const auto refuse = [&](const std::string& cause) {
      return absl::InvalidArgumentError(absl::StrCat(
          cause, configs.empty() ? ". It has no signatures" : ". Its signatures are:", listing));
    };
    auto chosen = configs.find(wanted.value_or(kDefaultSignature));
    if (wanted && chosen == configs.end()) return refuse("it has no signature " + Quote(*wanted));
    if (!wanted && (chosen == configs.end() || absl::IsNotFound(chosen->second.status()))) {
      if (distinct.empty()) return refuse("no signature has a parse op that can be read");
      if (distinct.size() > 1)
        return refuse("its signatures have different parse ops; choose one with --signature");
      chosen = configs.find(distinct.begin()->second);
    }
    if (!chosen->second.ok())
      return refuse("there is no config for the signature " + Quote(chosen->first));
    return std::pair(chosen->first, *chosen->second);
  }

  // How many of the wanted nodes the signature's input reaches. A loop or a condition that holds
  // any counts as one.
  size_t CountReached(const std::string& signature, const Graph::Wanted& wanted) {
    const auto is_or_encloses = [&](const v1::Node& node) {
      return wanted(node) || graph_.Encloses(node, wanted);
    };
    return graph_
        .FedBy(graph_.FindCalled(is_or_encloses), InputsOf(meta_.signatures().at(signature)))
        .size();
  }

 private:
  std::set<const v1::Node*> InputsOf(const v1::Signature& signature) {
    std::set<const v1::Node*> inputs;
    for (const auto& [name, input] : signature.inputs()) {
      if (const std::optional<Origin> origin = graph_.Trace(&graph_.root(), input.tensor()))
        inputs.insert(origin->node);
    }
    return inputs;
  }

  // NOT_FOUND if it takes no records.
  absl::StatusOr<Config> ConfigFor(const v1::Signature& signature) {
    const std::set<const v1::Node*> inputs = InputsOf(signature);
    std::vector<const Origin*> fed;
    for (const Origin& op : ops_) {
      const std::optional<Origin> records = graph_.TraceInput(op, 0);
      if (records && records->frame == &graph_.root() && inputs.contains(records->node))
        fed.push_back(&op);
    }
    if (fed.size() > 1)
      return absl::InvalidArgumentError(
          absl::StrCat("its input feeds ", fed.size(), " parse ops, and a config stands for one"));
    if (fed.empty() && !graph_.Has(IsParseOp))
      return absl::NotFoundError("it takes tensors, and the model has no parse op");
    if (fed.empty())
      return absl::NotFoundError(
          "its input feeds no parse op, unless in a loop or a condition or by way of other ops");
    if (IsReadableParseOp(*fed[0]->node)) return ConfigOf(graph_, *fed[0]);
    return absl::InvalidArgumentError(
        absl::StrCat("its parse op is ", DisplayName(fed[0]->node->op()),
                     ", and only ParseExample, ParseExampleV2, ParseSequenceExampleV2 and "
                     "ParseSingleSequenceExample are read"));
  }

  const v1::MetaGraph& meta_;
  Graph graph_;
  const std::vector<Origin> ops_;
};

}  // namespace

bool LooksLikeModel(const std::string& path) {
  return fs::path(path).filename() == kGraphFile || Has(path, kGraphFile) ||
         Has(path, kTextGraphFile) || !VersionsIn(path).empty();
}

absl::StatusOr<ModelReport> InferConfig(const std::string& path,
                                        const std::optional<std::string>& signature) {
  const auto located = [&](const absl::Status& status) {
    return absl::InvalidArgumentError(absl::StrCat(PrintableName(path), ": ", status.message()));
  };
  const fs::path folder =
      fs::path(path).filename() == kGraphFile ? fs::path(path).parent_path() : fs::path(path);
  const absl::StatusOr<v1::MetaGraph> meta = ReadGraph(folder);
  if (!meta.ok()) return located(meta.status());
  Model model(*meta);
  auto chosen = model.Choose(signature);
  if (!chosen.ok()) return located(chosen.status());
  const auto& tags = meta->info().tags();
  return ModelReport{std::move(chosen->second),
                     chosen->first,
                     {tags.begin(), tags.end()},
                     model.CountReached(chosen->first, MakesIds) > 0,
                     model.CountReached(chosen->first, IsParseOp) > 1};
}

}  // namespace exparse::saved_model
