package lamella;

import static org.nd4j.linalg.activations.Activation.RELU;
import static org.nd4j.linalg.activations.Activation.SOFTMAX;

import java.io.File;
import java.io.IOException;
import java.util.ArrayList;
import java.util.List;
import org.deeplearning4j.nn.conf.NeuralNetConfiguration;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInit;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Nesterovs;

/** Times training steps on batches that are in memory already. */
final class Timing {
  /** Prints the seconds per step of each pass over the rows, after one pass to warm the JVM up. */
  static void print(String recipe, File images, File labels, int batch, int passes) throws IOException {
    MultiLayerNetwork network = recipe.equals("mlp") ? mlp() : lenet();
    DataSet rows = new DataSet(Nd4j.readBinary(images), Nd4j.readBinary(labels));
    List<DataSet> batches = rows.batchBy(batch);
    List<Double> seconds = new ArrayList<>();
    for (int pass = 0; pass <= passes; pass++) {
      long start = System.nanoTime();
      for (DataSet one : batches) network.fit(one);
      if (pass > 0) seconds.add((System.nanoTime() - start) / 1e9 / batches.size());
    }
    System.out.println("{\"seconds\": " + seconds + ", \"score\": " + network.score() + "}");
  }

  private static MultiLayerNetwork mlp() {
    return network(0.006, 1e-4, InputType.feedForward(784), Catalogue.dense(1000), digits());
  }

  private static MultiLayerNetwork lenet() {
    return network(0.01, 5e-4, InputType.convolutionalFlat(28, 28, 1),
        Catalogue.conv(20, 5).build(), Catalogue.pool(PoolingType.MAX, 2).build(),
        Catalogue.conv(50, 5).build(), Catalogue.pool(PoolingType.MAX, 2).build(), Catalogue.dense(500), digits());
  }

  private static Layer digits() {
    return new OutputLayer.Builder().nOut(10).activation(SOFTMAX).build();
  }

  private static MultiLayerNetwork network(double rate, double l2, InputType input, Layer... layers) {
    NeuralNetConfiguration.Builder settings = new NeuralNetConfiguration.Builder()
        .seed(123).weightInit(WeightInit.XAVIER).activation(RELU).updater(new Nesterovs(rate, 0.9)).l2(l2);
    return Catalogue.started(Catalogue.list(settings, layers, input).build());
  }
}
