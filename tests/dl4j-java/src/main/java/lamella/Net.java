package lamella;

import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.dataset.api.preprocessor.DataNormalization;
import org.nd4j.linalg.dataset.api.preprocessor.MultiDataNormalization;
import org.nd4j.linalg.dataset.api.preprocessor.Normalizer;

/** Either of DL4J's network classes, with its normaliser if it has one. */
final class Net {
  final Model model;
  Normalizer<?> normalizer;

  Net(Model model) {
    this.model = model;
  }

  INDArray[] output(MultiDataSet raw) {
    MultiDataSet data = normalized(raw);
    if (model instanceof ComputationGraph) {
      return ((ComputationGraph) model).output(false, data.getFeatures(), data.getFeaturesMaskArrays());
    }
    INDArray x = data.getFeatures(0);
    return new INDArray[] {((MultiLayerNetwork) model).output(x, false, data.getFeaturesMaskArray(0), null)};
  }

  /** The outputs in the targets' own units. */
  INDArray[] answers(MultiDataSet raw) {
    INDArray[] outputs = output(raw);
    if (normalizer instanceof DataNormalization && ((DataNormalization) normalizer).isFitLabel()) {
      ((DataNormalization) normalizer).revertLabels(outputs[0]);
    } else if (normalizer instanceof MultiDataNormalization) {
      ((MultiDataNormalization) normalizer).revertLabels(outputs);
    }
    return outputs;
  }

  /** Takes one step and gives the score before it. */
  double step(MultiDataSet raw) {
    if (model instanceof ComputationGraph) {
      ((ComputationGraph) model).fit(normalized(raw));
    } else {
      ((MultiLayerNetwork) model).fit(single(normalized(raw)));
    }
    return model.score();
  }

  String yaml() {
    if (model instanceof ComputationGraph) return ((ComputationGraph) model).getConfiguration().toYaml();
    return ((MultiLayerNetwork) model).getLayerWiseConfigurations().toYaml();
  }

  static DataSet single(MultiDataSet data) {
    INDArray y = data.getLabels() == null ? null : data.getLabels(0);
    return new DataSet(data.getFeatures(0), y, data.getFeaturesMaskArray(0), data.getLabelsMaskArray(0));
  }

  private MultiDataSet normalized(MultiDataSet raw) {
    MultiDataSet data =
        new MultiDataSet(
            copies(raw.getFeatures()),
            copies(raw.getLabels()),
            copies(raw.getFeaturesMaskArrays()),
            copies(raw.getLabelsMaskArrays()));
    if (normalizer instanceof DataNormalization) {
      ((DataNormalization) normalizer).preProcess(single(data));
    } else if (normalizer != null) {
      ((MultiDataNormalization) normalizer).preProcess(data);
    }
    return data;
  }

  private static INDArray[] copies(INDArray[] arrays) {
    return arrays == null ? null : java.util.Arrays.stream(arrays).map(a -> a.dup()).toArray(INDArray[]::new);
  }
}
