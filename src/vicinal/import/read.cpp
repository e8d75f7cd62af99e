#include "vicinal/import/read.hpp"

#include "vicinal/import/onnx/read.hpp"
#include "vicinal/import/openvino/read.hpp"
#include "vicinal/io/xml.hpp"

namespace vicinal::imported {

ModelFile read_model(const Path& path) {
  const MappedFile file(path);
  // The name counts only for a damaged file, so that it gets the error of its own format.
  const bool is_onnx = file.text().starts_with('\x08');
  if (begins_as_xml(file.text()) || (extension_of(path) == ".xml" && !is_onnx)) {
    return openvino::read_ir(file);
  }
  const Path layers = Path(path).replace_extension(".xml");
  if (extension_of(path) == ".bin" && !is_onnx && is_there(layers)) {
    file.fail("it holds only a model's weights; give " + layers.string());
  }
  return read_onnx(path);
}

}  // namespace vicinal::imported
