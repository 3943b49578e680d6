package lamella;

import java.util.function.Supplier;
import org.deeplearning4j.nn.api.Model;
import org.nd4j.linalg.dataset.api.preprocessor.Normalizer;

/** A model to record, with the kind of data that it takes. Shapes are DL4J's, without the batch. */
final class Case {
  enum Targets { CLASSES, LABELS, VALUES, NONE }

  final Supplier<Model> model;
  final long[][] shapes;
  Targets targets = Targets.CLASSES;
  Normalizer<?> normalizer;
  int vocabulary;
  boolean ragged;
  boolean channelsLast;
  boolean gaps;
  boolean yaml;

  Case(Supplier<Model> model, long[]... shapes) {
    this.model = model;
    this.shapes = shapes;
  }

  Case targets(Targets kind) {
    targets = kind;
    return this;
  }

  Case normalizer(Normalizer<?> unfitted) {
    normalizer = unfitted;
    return this;
  }

  Case codes(int count) {
    vocabulary = count;
    return this;
  }

  Case ragged() {
    ragged = true;
    return this;
  }

  /** Some steps are all zeros: the first ones and, unless it is trained, later ones too. */
  Case gaps() {
    gaps = true;
    return this;
  }

  Case yaml() {
    yaml = true;
    return this;
  }

  Case channelsLast() {
    channelsLast = true;
    return this;
  }
}
