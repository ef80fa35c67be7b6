// A NodeWriter replaces one node of a net by several others. The rewrites in rewrites.h use it.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "scull/io/formats/import/net.h"

namespace scull {

// Collects the nodes that take the place of one. They keep its name, so errors still point to it.
class NodeWriter {
 public:
  // Calls `rewrite` on each node of the net and of its bodies. A node stays if none is added.
  static void RewriteNodes(Net& net, const std::function<void(NodeWriter&)>& rewrite);

  const NetNode& node() const { return node_; }
  // "" for one that the node leaves out.
  std::string input(size_t index) const;
  std::string output(size_t index) const;
  // The value of a weight; null for any other name.
  const Tensor* StoredValue(const std::string& name) const { return outermost_.StoredValue(name); }

  // Removes an attribute from the node. One of another kind stays, and is refused with the rest.
  template <typename T>
  T Take(const std::string& name, T otherwise) {
    const auto found = node_.attrs.find(name);
    if (found == node_.attrs.end() || !std::holds_alternative<T>(found->second)) return otherwise;
    return std::get<T>(std::move(node_.attrs.extract(found).mapped()));
  }
  // The attributes that have not been taken. Some new node must get them, so that none is ignored.
  const NetAttrs& other_attrs() const { return node_.attrs; }

  // These return the names of new values.
  std::string NewName();
  std::string Constant(const Tensor& value);
  std::string Add(const std::string& type, Strings inputs, NetAttrs attrs = {});

  void AddGiving(Strings outputs, const std::string& type, Strings inputs, NetAttrs attrs = {});
  // Adds the node that gives the outputs of the old one.
  void Finish(const std::string& type, Strings inputs, NetAttrs attrs = {});

 private:
  NodeWriter(Net& outermost, std::set<std::string>& names, NetNode node)
      : outermost_(outermost), names_(names), node_(std::move(node)) {}

  Net& outermost_;
  std::set<std::string>& names_;
  NetNode node_;
  std::vector<NetNode> added_;
};

// The net and all the bodies inside it, the innermost first.
std::vector<Net*> NetAndBodies(Net& net);

}  // namespace scull
