#include "vicinal/graph/formats/together.hpp"

#include <utility>

namespace vicinal {

void read_together(const Holders& holders, const Work& read) {
  if (!holders.are_several()) return read();
  StringList messages;
  std::vector<std::uint8_t> are_strange;
  try {
    read();
  } catch (const InputError& error) {
    messages.push_back(error.what());
    are_strange.push_back(dynamic_cast<const StrangeId*>(&error) == nullptr ? 0 : 1);
  }
  are_strange = holders->concatenate(std::move(are_strange));
  if (are_strange.empty()) return;
  const std::string first(concatenate(holders, std::move(messages))[0]);
  if (are_strange[0] != 0) throw StrangeId(first);
  throw InputError(first);
}

StringList concatenate(const Holders& holders, StringList own) {
  if (!holders.are_several()) return own;
  std::vector<char> bytes;
  std::vector<std::uint32_t> lengths(own.size());
  for (Index i = 0; i < own.size(); ++i) {
    bytes.insert(bytes.end(), own[i].begin(), own[i].end());
    lengths[i] = own[i].size();
  }
  bytes = holders->concatenate(std::move(bytes));
  StringList all;
  for (const char* next = bytes.data();
       const auto length : holders->concatenate(std::move(lengths))) {
    all.push_back({std::exchange(next, next + length), length});
  }
  return all;
}

// One part at a time, since each may have most of the names.
NameIndex merge_names(const Holders& holders, NameIndex own, std::vector<NodeId>& numbers) {
  if (!holders.are_several()) return own;
  NameIndex all;
  for (int part = 0; part < holders->size(); ++part) {
    StringList fresh;
    for (Index i = 0; part == holders->rank() && i < own.size(); ++i) {
      if (!all.find(own.names()[i])) fresh.push_back(own.names()[i]);
    }
    fresh = concatenate(holders, std::move(fresh));
    for (Index i = 0; i < fresh.size(); ++i) all.add(fresh[i]);
  }
  numbers = all.find_all(own.names());
  return all;
}

}  // namespace vicinal
