#include "vicinal/nn/links.hpp"

#include "vicinal/ir/groups.hpp"
#include "vicinal/ir/segments.hpp"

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
  const auto with_relation = [&](Value rows) {
    return outputs.relation_vectors ? rows * picked(relations, outputs.relation_vectors) : rows;
  };
  const auto scores = [](GraphRef graph, Value asking, Value candidates) {
    return dot(at_target(graph, asking), at_source(graph, candidates));
  };
  const Value asking = with_relation(picked(queries, embeddings));
  const Value of_links = scores(positives, asking, embeddings);
  const Value others = strangers ? embeddings : rotate_rows(embeddings, form.key);
  // The AUCs set links against pairs of any nodes, and a ranking against its query's candidates.
  if (form.loss == LinkLoss::logistic) {
    const Value anyone = strangers ? picked(*strangers, embeddings)
                                   : picked(queries, rotate_rows(embeddings, form.key[1]));
    const Value of_others = scores(negatives, with_relation(anyone), others);
    return segment_sum(positives, softplus(0 - of_links)) +
           segment_sum(negatives, softplus(of_others)) * (1 / static_cast<float>(form.negatives));
  }
  // A query's links share its negatives, which together count as one link's. Their log-sum-exp has
  // the gradient of the score of their mean under the softmax, which one pass gives with it.
  const Value mean = ir::softmax_sum(negatives, detach(scores(negatives, asking, others)),
                                     at_source(negatives, others));
  const Value top = mean.producer().outputs[1];
  const Value inverse_total = mean.producer().outputs[2];
  const Value of_mean = dot(asking, mean);
  const Value rival =
      detach(top - log(inverse_total * degree(positives))) + (of_mean - detach(of_mean));
  return segment_sum(positives, softplus(at_target(positives, rival) - of_links));
}

}  // namespace vicinal::nn
