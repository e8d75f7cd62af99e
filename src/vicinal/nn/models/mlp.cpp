// Linear layers alone, which show what the edges add to another model.
#include "vicinal/nn/layer.hpp"

namespace vicinal::nn::models {

extern const ModelType mlp{.name = "mlp",
                           .title = "MLP",
                           .layer = linear_layer,
                           .defaults = {.hidden = 64},
                           .relations = Relations::ignored};

}  // namespace vicinal::nn::models
