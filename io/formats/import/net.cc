#include "scull/io/formats/import/net.h"

#include <algorithm>
#include <queue>
#include <unordered_map>

namespace scull {
namespace {

// For each value, the node that defines it, or -1 for an input, a weight or an outer value.
using Definers = std::unordered_map<std::string, int>;

// `definers` holds the values of the nets around this one.
absl::Status Sort(Net& net, Definers definers) {
  for (auto& [name, definer] : definers) definer = -1;
  for (const auto& [name, weight] : net.weights) definers[name] = -1;
  for (const NetInput& input : net.inputs) {
    if (!definers.emplace(input.name, -1).second)
      return InvalidArgument("the input '", input.name, "' is defined twice");
  }
  const int count = static_cast<int>(net.nodes.size());
  for (int i = 0; i < count; ++i) {
    for (const std::string& name : net.nodes[i].outputs) {
      if (!name.empty() && !definers.emplace(name, i).second)
        return InvalidArgument(Describe(net.nodes[i]), ": '", name, "' is already defined");
    }
  }
  for (const std::string& name : net.outputs) {
    if (!definers.contains(name)) return InvalidArgument("no node gives the output '", name, "'");
  }

  std::vector<std::vector<int>> readers(count), sources(count);
  std::vector<size_t> waiting(count);
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;  // Keeps the file's order.
  for (int i = 0; i < count; ++i) {
    for (Net* body : BodiesOf(net.nodes[i]))
      SCULL_RETURN_IF_ERROR(WithContext(Sort(*body, definers), Describe(net.nodes[i])));
    for (const std::string& name : ValuesRead(net.nodes[i])) {
      const auto found = definers.find(name);
      if (found == definers.end())
        return InvalidArgument(Describe(net.nodes[i]), ": nothing defines its input '", name, "'");
      if (found->second < 0) continue;
      readers[found->second].push_back(i);
      sources[i].push_back(found->second);
    }
    waiting[i] = sources[i].size();
    if (waiting[i] == 0) ready.push(i);
  }
  std::vector<int> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (const int reader : readers[order.back()]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  if (std::ssize(order) < count) {
    // Every node left waits for another that is left, so going back far enough ends on a cycle.
    const auto is_left = [&](int i) { return waiting[i] > 0; };
    int at = 0;
    while (!is_left(at)) ++at;
    for (std::set<int> seen; seen.insert(at).second;)
      at = *std::ranges::find_if(sources[at], is_left);
    return InvalidArgument(Describe(net.nodes[at]),
                           ": it is in a cycle, and so reads its own output");
  }
  std::vector<NetNode> sorted;
  for (const int i : order) sorted.push_back(std::move(net.nodes[i]));
  net.nodes = std::move(sorted);
  return {};
}

}  // namespace

std::string Describe(const NetNode& node) {
  return node.origin.empty() ? Text("node '", node.name, "' (", node.type, ")") : node.origin;
}

std::string QuotedList(Strings names, size_t most_shown) {
  for (std::string& name : names) name = Text("'", name, "'");
  return NameList(names, most_shown);
}

std::vector<Net*> BodiesOf(const NetNode& node) {
  std::vector<Net*> bodies;
  for (const auto& [name, attr] : node.attrs) {
    if (const auto* body = std::get_if<std::shared_ptr<Net>>(&attr)) bodies.push_back(body->get());
  }
  return bodies;
}

Strings ValuesRead(const NetNode& node) {
  Strings names = node.inputs;
  std::erase(names, "");
  for (const Net* body : BodiesOf(node)) {
    std::set<std::string> own;
    Strings read = body->outputs;
    for (const NetInput& input : body->inputs) own.insert(input.name);
    for (const NetNode& inner : body->nodes) {
      own.insert(inner.outputs.begin(), inner.outputs.end());
      std::ranges::copy(ValuesRead(inner), std::back_inserter(read));
    }
    std::ranges::copy_if(read, std::back_inserter(names),
                         [&](const std::string& name) { return !own.contains(name); });
  }
  return names;
}

std::set<std::string> ValuesRead(const Net& net) {
  std::set<std::string> read(net.outputs.begin(), net.outputs.end());
  for (const NetNode& node : net.nodes) {
    for (const std::string& name : ValuesRead(node)) read.insert(name);
  }
  return read;
}

Needs NeedsOf(const Net& net, const Strings& wanted) {
  Needs needs{.outside = {wanted.begin(), wanted.end()}};
  for (auto node = net.nodes.rbegin(); node != net.nodes.rend(); ++node) {
    size_t given = 0;
    for (const std::string& output : node->outputs) given += needs.outside.erase(output);
    if (given == 0) continue;
    needs.nodes.push_back(&*node);
    for (const std::string& name : ValuesRead(*node)) needs.outside.insert(name);
  }
  std::ranges::reverse(needs.nodes);
  return needs;
}

absl::Status SortNodes(Net& net) { return Sort(net, {}); }

}  // namespace scull
