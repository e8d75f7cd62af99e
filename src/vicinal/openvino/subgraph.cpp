// An op of OpenVINO that is a whole model for Vicinal. Its first two inputs are constants that hold
// that model's .xml and .bin, so a model with this op can be saved like any other.
#include <ranges>

#include <openvino/core/extension.hpp>
#include <openvino/core/op_extension.hpp>
#include <openvino/op/constant.hpp>

#include "vicinal/import/compiled_model.hpp"
#include "vicinal/import/openvino/read.hpp"
#include "vicinal/import/openvino/values.hpp"
#include "vicinal/io/choices.hpp"

namespace vicinal::extension {
namespace {

constexpr std::size_t first_input = 2;

struct Settings {
  std::string outputs;  ///< as in "f32[?,3];i64[]"
  std::string device = "auto";
  std::string precision = "fp32";
  std::string mode = "latency";
  int gpu = 0;
  int streams = 0;
  bool tunes = false;
};

DType dtype_of(const ov::element::Type& type) {
  if (const auto dtype = imported::openvino::dtype_named(type.get_type_name())) return *dtype;
  throw InputError("Vicinal lacks the type " + type.get_type_name());
}

Tensor borrowed(const ov::Tensor& tensor) {
  const DType dtype = dtype_of(tensor.get_element_type());
  const Shape shape(tensor.get_shape().begin(), tensor.get_shape().end());
  return Tensor::borrow(tensor.get_size() == 0 ? nullptr : tensor.data(),
                        Layout::contiguous(dtype, shape));
}

/// OpenVINO narrows some types on its way to the op, so each input takes any, and is converted.
void accept_any_types(imported::Network& network) {
  for (imported::Port& input : network.inputs) {
    if (!input.dtype) continue;
    const DType dtype = *input.dtype;
    input.dtype.reset();
    const std::string own = std::exchange(input.name, input.name + '\0');
    network.weights[input.name + "type"] = Tensor::host(dtype, {0});
    network.layers.insert(
        network.layers.begin(),
        {.type = "CastLike", .inputs = {input.name, input.name + "type"}, .outputs = {own}});
  }
}

class Subgraph final : public ov::op::Op {
 public:
  OPENVINO_OP("VicinalSubgraph", "vicinal")

  bool visit_attributes(ov::AttributeVisitor& visitor) override {
    visitor.on_attribute("outputs", settings_.outputs);
    visitor.on_attribute("device", settings_.device);
    visitor.on_attribute("precision", settings_.precision);
    visitor.on_attribute("mode", settings_.mode);
    visitor.on_attribute("gpu", settings_.gpu);
    visitor.on_attribute("streams", settings_.streams);
    visitor.on_attribute("tune", settings_.tunes);
    return true;
  }

  void validate_and_infer_types() override {
    for (std::size_t i = 0; const auto part : std::views::split(settings_.outputs, ';')) {
      const std::string form(part.begin(), part.end());
      const std::size_t shape = form.find('[');
      set_output_type(i++, ov::element::Type(form.substr(0, shape)),
                      ov::PartialShape(form.substr(shape)));
    }
    if (!model_) model_ = compiled();
  }

  /// The copy shares the model.
  std::shared_ptr<ov::Node> clone_with_new_inputs(const ov::OutputVector& inputs) const override {
    const auto copy = std::make_shared<Subgraph>();
    copy->settings_ = settings_;
    copy->model_ = model_;
    copy->set_arguments(inputs);
    copy->validate_and_infer_types();
    return copy;
  }

  bool has_evaluate() const override { return true; }

  bool evaluate(ov::TensorVector& outputs, const ov::TensorVector& inputs) const override {
    NamedArrays given;
    for (std::size_t i = first_input; const imported::Port& port : model_->inputs()) {
      given.emplace(port.name, borrowed(inputs.at(i++)));
    }
    std::size_t made = 0;
    model_->run(given, [&](const Layout& layout) {
      ov::Tensor& output = outputs.at(made++);
      if (dtype_of(output.get_element_type()) != layout.dtype) {
        throw Error("Vicinal and OpenVINO differ on the type of an output of " +
                    get_friendly_name());
      }
      output.set_shape(ov::Shape(layout.shape.begin(), layout.shape.end()));
      return borrowed(output);
    });
    return true;
  }

 private:
  Storage file(std::size_t input) const {
    const auto constant = ov::as_type_ptr<ov::op::v0::Constant>(get_input_node_shared_ptr(input));
    if (!constant) throw InputError("the first two inputs of a VicinalSubgraph must be constants");
    const Shape bytes{static_cast<Index>(constant->get_byte_size())};
    return Tensor::borrow(constant->get_data_ptr(), Layout::contiguous(DType::uint8, bytes))
        .storage();
  }

  std::shared_ptr<CompiledModel> compiled() const {
    const Storage layers = file(0);
    imported::ModelFile model = imported::openvino::read_ir(
        {reinterpret_cast<const char*>(layers.data.get()), static_cast<std::size_t>(layers.bytes)},
        file(1));
    if (!model.lacks.empty()) throw InputError("Vicinal lacks " + *model.lacks.begin());
    accept_any_types(model.network);
    const bool is_on_gpu = choose_device(settings_.device).is_gpu();
    return std::make_shared<CompiledModel>(
        std::move(model), is_on_gpu ? Device::cuda(settings_.gpu) : Device::cpu(),
        ModelOptions{.precision = parse_precision(settings_.precision),
                     .mode = parse_choice<Mode>("mode", settings_.mode, mode_names),
                     .streams = settings_.streams,
                     .tunes = settings_.tunes});
  }

  Settings settings_;
  std::shared_ptr<CompiledModel> model_;
};

}  // namespace
}  // namespace vicinal::extension

OPENVINO_CREATE_EXTENSIONS(std::vector<ov::Extension::Ptr>{
    std::make_shared<ov::OpExtension<vicinal::extension::Subgraph>>()})
