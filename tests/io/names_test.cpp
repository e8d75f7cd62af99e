#include "vicinal/io/names.hpp"

#include <algorithm>
#include <numeric>

#include <gtest/gtest.h>

#include "vicinal/core/random.hpp"

namespace vicinal::test {
namespace {

/// With repeats, long shared starts and bytes above 127.
StringList random_names(RandomKey key, Index count) {
  StringList names;
  for (Index i = 0; i < count; ++i) {
    std::string name(key.below(3) * 5, 'p');
    name.append(key[i][0].below(2) * 9, 'q');
    for (Index c = key[i].below(6); c > 0; --c) {
      name += std::array{'0', 'z', '\xe4'}.at(key[i][c].below(3));
    }
    names.push_back(name);
  }
  return names;
}

TEST(Names, TheirOrderIsThatOfAStableSort) {
  for (int seed = 0; seed < 20; ++seed) {
    const StringList names = random_names(RandomKey(seed), Index{40} * seed);
    std::vector<NodeId> expected(names.size());
    std::iota(expected.begin(), expected.end(), 0);
    std::ranges::stable_sort(expected, comes_before, [&](NodeId i) { return names[i]; });
    EXPECT_EQ(sorted_order(names), expected) << seed;
  }
}

TEST(Names, ManyAtOnceAreAddedAndFoundAsOneByOne) {
  const StringList names = random_names(RandomKey(1), 999);
  const std::vector<NodeId> some{5, 900, 5, 17, 0};
  NameIndex together;
  NameIndex singly;
  together.add_all(names, some);
  for (const NodeId i : some) singly.add(names[i]);
  for (Index i = 0; const NodeId found : together.find_all(names)) {
    EXPECT_EQ(found, singly.find(names[i++]).value_or(-1));
  }
}

}  // namespace
}  // namespace vicinal::test
