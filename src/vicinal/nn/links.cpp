#include "vicinal/nn/links.hpp"

#include "vicinal/ir/groups.hpp"

namespace vicinal::nn {

LinkInputs::LinkInputs(Network& network) {
  Function& function = network.function;
  const Rows everyone = network.items;
  const Rows asked = function.rows("queries");
  queries = function.graph(everyone, asked);
  relations = function.graph(Rows::fixed(network.model.link_relations), asked);
  positives = function.graph(everyone, asked);
  negatives = function.graph(everyone, asked);
  if (network.seeds) strangers = function.graph(everyone, asked);
}

Value LinkInputs::losses(const Network::Outputs& outputs, const LinkForm& form) const {
  const Value embeddings = outputs.logits;
  const auto scores = [&](GraphRef graph, Value asking, Value candidates) {
    if (outputs.relation_vectors) asking = asking * picked(relations, outputs.relation_vectors);
    return dot(at_target(graph, asking), at_source(graph, candidates));
  };
  Value asking = picked(queries, embeddings);
  const Value of_links = scores(positives, asking, embeddings);
  // The AUCs set links against pairs of any nodes, and a ranking against its query's candidates.
  const bool draws_both = form.loss == LinkLoss::logistic;
  if (draws_both) {
    asking = strangers ? picked(*strangers, embeddings)
                       : picked(queries, rotate_rows(embeddings, form.key[1]));
  }
  const Value of_others =
      scores(negatives, asking, strangers ? embeddings : rotate_rows(embeddings, form.key));
  if (draws_both) {
    return segment_sum(positives, softplus(0 - of_links)) +
           segment_sum(negatives, softplus(of_others)) * (1 / static_cast<float>(form.negatives));
  }
  // A query's links share its negatives, which together count as one link's.
  const Value top = detach(segment_max(negatives, of_others));
  const Value total = segment_sum(negatives, exp(of_others - at_target(negatives, top)));
  const Value rival = top + log(total / degree(positives));
  return segment_sum(positives, softplus(at_target(positives, rival) - of_links));
}

}  // namespace vicinal::nn
