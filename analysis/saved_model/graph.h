// Follows tensors through a model's graph and the functions that it calls.

#ifndef EXPARSE_ANALYSIS_SAVED_MODEL_GRAPH_H_
#define EXPARSE_ANALYSIS_SAVED_MODEL_GRAPH_H_

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "exparse/saved_model/v1/saved_model.pb.h"

namespace exparse::saved_model {

// One call of a function, or the graph itself.
struct Frame {
  const v1::Function* function = nullptr;  // Null for the graph.
  const v1::Node* call = nullptr;          // The node of `caller` that makes the call.
  const Frame* caller = nullptr;
};

// The node that a tensor comes from.
struct Origin {
  const Frame* frame;
  const v1::Node* node;
};

// The attribute, which is empty if the node has left out its default.
const v1::Attribute& AttributeOf(const v1::Node& node, const std::string& name);

// It views the graph.
class Graph {
 public:
  using Wanted = std::function<bool(const v1::Node&)>;

  explicit Graph(const v1::Graph& graph);

  const Frame& root() const { return root_; }

  // The nodes for which wanted(node) holds, once for each chain of calls from the graph to them.
  // A function that is a loop's body or a condition's branch is not followed.
  std::vector<Origin> FindCalled(const Wanted& wanted);
  // True if any node of the graph or of its functions is wanted.
  bool Has(const Wanted& wanted) const;
  // True if the node is a loop or a condition, and a wanted node lies anywhere inside it.
  bool Encloses(const v1::Node& node, const Wanted& wanted) const;
  // Those of `origins` whose inputs are computed from any of `sources`, by any ops.
  std::vector<Origin> FedBy(std::vector<Origin> origins, const std::set<const v1::Node*>& sources);

  // Where a tensor's values are made, looking through calls and through ops that change at most
  // their shape. Nothing if the graph does not say.
  std::optional<Origin> Trace(const Frame* frame, std::string tensor);
  // The same for one of a node's inputs.
  std::optional<Origin> TraceInput(const Origin& of, size_t input);

 private:
  using Nodes = google::protobuf::RepeatedPtrField<v1::Node>;

  const Nodes& NodesOf(const v1::Function* function) const;
  const v1::Function* CalledBy(const v1::Node& node) const;
  const Frame* Enter(const Frame* caller, const v1::Node& call);

  const v1::Graph& graph_;
  const Frame root_;
  absl::flat_hash_map<std::string, const v1::Function*> functions_;
  absl::flat_hash_map<std::pair<const v1::Function*, std::string>, const v1::Node*> nodes_;
  std::map<std::pair<const Frame*, const v1::Node*>, Frame> frames_;
};

}  // namespace exparse::saved_model

#endif  // EXPARSE_ANALYSIS_SAVED_MODEL_GRAPH_H_
