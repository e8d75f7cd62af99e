#include "vicinal/import/compiled_model.hpp"

#include <fstream>

#include <unistd.h>

#include "tests/support/checks.hpp"
#include "tests/support/devices.hpp"

namespace vicinal::test {
namespace {

constexpr std::string_view square = R"(<net name="square" version="11"><layers>
<layer id="0" name="x" type="Parameter" version="opset1"><data shape="?" element_type="f32"/>
  <output><port id="0"/></output></layer>
<layer id="1" name="y" type="Multiply" version="opset1">
  <input><port id="0"/><port id="1"/></input><output><port id="2" precision="FP32"/></output></layer>
<layer id="2" name="end" type="Result" version="opset1"><input><port id="0"/></input></layer>
</layers><edges>
<edge from-layer="0" from-port="0" to-layer="1" to-port="0"/>
<edge from-layer="0" from-port="0" to-layer="1" to-port="1"/>
<edge from-layer="1" from-port="2" to-layer="2" to-port="0"/>
</edges></net>)";

class Requests : public OnDevice {};

TEST_P(Requests, AllThatWereSubmittedEndBeforeTheModelDoes) {
  const Path path = testing::TempDir() + "vicinal-" + std::to_string(getpid()) + ".xml";
  std::ofstream(path) << square;
  std::vector<std::future<std::vector<Tensor>>> results;
  {
    CompiledModel model(path, context().device(), {.streams = 3});
    std::filesystem::remove(path);
    EXPECT_TRUE(refuses([&] { model.submit({}); }, "'x' is missing"));
    for (int i = 0; i < 20; ++i) {
      const Tensor x = Tensor::of(std::vector(1 + i % 2, static_cast<float>(i)));
      results.push_back(model.submit({{"x", context().to_device(x)}}, model.on_device()));
    }
  }
  for (int i = 0; i < 20; ++i) {
    ASSERT_EQ(results[i].wait_for(std::chrono::seconds(0)), std::future_status::ready);
    const Tensor y = results[i].get().at(0);
    EXPECT_EQ(y.device(), context().device());
    EXPECT_EQ(values_of(download(y)), std::vector(1 + i % 2, static_cast<float>(i * i)));
  }
}

VICINAL_ON_CPU_AND_GPU(Requests);

}  // namespace
}  // namespace vicinal::test
