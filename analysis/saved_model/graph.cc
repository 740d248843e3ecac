#include "analysis/saved_model/graph.h"

#include <algorithm>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace exparse::saved_model {
namespace {

// These end the walk of a graph that has a cycle, or whose calls multiply without end.
constexpr size_t kMaxVisitedNodes = 20'000'000;
constexpr size_t kMaxFrames = 200'000;
constexpr size_t kMaxHops = 1000;

bool PassesItsInputOn(const std::string& op) {
  static const std::set<std::string> ops = {"EnsureShape", "ExpandDims", "Identity",    "IdentityN",
                                            "Reshape",     "Squeeze",    "StopGradient"};
  return ops.contains(op);
}

int PositionOf(const std::string& name,
               const google::protobuf::RepeatedPtrField<v1::Function::Argument>& arguments) {
  return static_cast<int>(
      std::find_if(arguments.begin(), arguments.end(),
                   [&](const auto& argument) { return argument.name() == name; }) -
      arguments.begin());
}

}  // namespace

const v1::Attribute& AttributeOf(const v1::Node& node, const std::string& name) {
  const auto found = node.attributes().find(name);
  return found == node.attributes().end() ? v1::Attribute::default_instance() : found->second;
}

Graph::Graph(const v1::Graph& graph) : graph_(graph) {
  for (const v1::Node& node : graph.nodes()) nodes_[{nullptr, node.name()}] = &node;
  for (const v1::Function& function : graph.library().functions()) {
    functions_[function.declaration().name()] = &function;
    for (const v1::Node& node : function.nodes()) nodes_[{&function, node.name()}] = &node;
  }
}

const Graph::Nodes& Graph::NodesOf(const v1::Function* function) const {
  return function == nullptr ? graph_.nodes() : function->nodes();
}

const v1::Function* Graph::CalledBy(const v1::Node& node) const {
  const bool by_attribute =
      node.op() == "PartitionedCall" || node.op() == "StatefulPartitionedCall";
  const auto found =
      functions_.find(by_attribute ? AttributeOf(node, "f").function().name() : node.op());
  return found == functions_.end() ? nullptr : found->second;
}

const Frame* Graph::Enter(const Frame* caller, const v1::Node& call) {
  return &frames_.try_emplace({caller, &call}, Frame{CalledBy(call), &call, caller}).first->second;
}

std::vector<Origin> Graph::FindCalled(const Wanted& wanted) {
  std::vector<Origin> found;
  std::vector<const Frame*> frames = {&root_};
  for (size_t i = 0, visited = 0; i < frames.size() && visited < kMaxVisitedNodes; ++i) {
    for (const v1::Node& node : NodesOf(frames[i]->function)) {
      ++visited;
      if (wanted(node) && found.size() < kMaxFrames) found.push_back({frames[i], &node});
      if (CalledBy(node) != nullptr && frames.size() < kMaxFrames)
        frames.push_back(Enter(frames[i], node));
    }
  }
  return found;
}

bool Graph::Has(const Wanted& wanted) const {
  return std::ranges::any_of(nodes_, [&](const auto& entry) { return wanted(*entry.second); });
}

bool Graph::Encloses(const v1::Node& node, const Wanted& wanted) const {
  if (CalledBy(node) != nullptr) return false;
  std::set<const v1::Function*> seen;
  std::vector<const v1::Node*> pending = {&node};
  const auto enter = [&](const std::string& name) {
    const auto found = functions_.find(name);
    if (found == functions_.end() || !seen.insert(found->second).second) return;
    for (const v1::Node& inner : found->second->nodes()) pending.push_back(&inner);
  };
  for (size_t i = 0; i < pending.size(); ++i) {
    const v1::Node& next = *pending[i];
    if (i > 0 && wanted(next)) return true;
    enter(next.op());
    for (const auto& [name, attribute] : next.attributes()) {
      enter(attribute.function().name());
      for (const auto& branch : attribute.list().functions()) enter(branch.name());
    }
  }
  return false;
}

std::vector<Origin> Graph::FedBy(std::vector<Origin> origins,
                                 const std::set<const v1::Node*>& sources) {
  // It finds all that the origins are computed from, and then goes forward from the sources.
  using Place = std::pair<const Frame*, const v1::Node*>;
  std::map<Place, std::vector<Place>> consumers;
  std::vector<Origin> pending = origins;
  for (size_t i = 0; i < pending.size() && i < kMaxFrames; ++i) {
    const Origin consumer = pending[i];
    for (int input = 0; input < consumer.node->inputs_size(); ++input) {
      const std::optional<Origin> from = TraceInput(consumer, static_cast<size_t>(input));
      if (!from) continue;
      const auto [it, is_new] = consumers.try_emplace({from->frame, from->node});
      it->second.emplace_back(consumer.frame, consumer.node);
      if (is_new) pending.push_back(*from);
    }
  }
  std::vector<Place> reached;
  reached.reserve(sources.size());
  for (const v1::Node* source : sources) reached.emplace_back(&root_, source);
  std::set<Place> fed;
  for (size_t i = 0; i < reached.size(); ++i) {
    for (const Place& consumer : consumers[reached[i]]) {
      if (fed.insert(consumer).second) reached.push_back(consumer);
    }
  }
  std::erase_if(origins,
                [&](const Origin& origin) { return !fed.contains({origin.frame, origin.node}); });
  return origins;
}

std::optional<Origin> Graph::TraceInput(const Origin& of, size_t input) {
  if (std::cmp_greater_equal(input, of.node->inputs_size())) return std::nullopt;
  return Trace(of.frame, of.node->inputs(static_cast<int>(input)));
}

// In the graph a tensor is NODE or NODE:INDEX. In a function it is ARGUMENT or NODE:GROUP:INDEX.
std::optional<Origin> Graph::Trace(const Frame* frame, std::string tensor) {
  for (size_t hop = 0; hop < kMaxHops; ++hop) {
    const std::vector<std::string> parts = absl::StrSplit(tensor, ':');
    if (frame->function != nullptr && parts.size() == 1) {
      const int position = PositionOf(tensor, frame->function->declaration().inputs());
      if (position >=
          std::min(frame->call->inputs_size(), frame->function->declaration().inputs_size()))
        break;
      tensor = frame->call->inputs(position);
      frame = frame->caller;
      continue;
    }
    int index = 0;
    const auto found = nodes_.find(std::pair(frame->function, parts[0]));
    if (found == nodes_.end() || (parts.size() > 1 && !absl::SimpleAtoi(parts.back(), &index)) ||
        index < 0)
      break;
    const v1::Node& node = *found->second;
    const std::string group = parts.size() > 2 ? parts[1] : "";
    if (const v1::Function* called = CalledBy(node)) {
      const auto& outputs = called->declaration().outputs();
      if (!group.empty() && node.op() == called->declaration().name())
        index = PositionOf(group, outputs);
      if (index >= outputs.size() || called->returns().count(outputs[index].name()) == 0) break;
      tensor = called->returns().at(outputs[index].name());
      frame = Enter(frame, node);
    } else if (PassesItsInputOn(node.op()) && index < node.inputs_size()) {
      tensor = node.inputs(index);
    } else {
      return Origin{frame, &node};
    }
  }
  return std::nullopt;
}

}  // namespace exparse::saved_model
