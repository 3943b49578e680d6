package lamella;

import static lamella.Case.Targets.*;
import static org.nd4j.linalg.activations.Activation.*;

import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.deeplearning4j.nn.conf.CNN2DFormat;
import org.deeplearning4j.nn.conf.RNNFormat;
import org.deeplearning4j.nn.conf.graph.MergeVertex;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.convolutional.Cropping2D;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.preprocessors.PermutePreprocessor;
import org.deeplearning4j.preprocessors.ReshapePreprocessor;
import org.nd4j.linalg.activations.impl.ActivationReLU;

/** Cases for what 1.0.0-beta6 lacks, or cannot train. */
final class Newer extends Catalogue {
  static void add() {
    CNN2DFormat last = CNN2DFormat.NHWC;
    InputType image = InputType.convolutional(7, 6, 2, last);
    chain("channels-last", image, () -> layers(
        conv(3, 2).dataFormat(last).build(), new BatchNormalization.Builder().dataFormat(last).build(),
        new SeparableConvolution2D.Builder(2, 2).nOut(2).dataFormat(last).build(),
        new DepthwiseConvolution2D.Builder(2, 1).depthMultiplier(2).dataFormat(last).build(),
        new ZeroPaddingLayer.Builder(1, 0, 0, 1).dataFormat(last).build(), new Cropping2D(last, 0, 1, 1, 0),
        pool(PoolingType.MAX, 2).dataFormat(last).build(), output())).channelsLast();
    graph("channels-last-graph", g -> g.addLayer("a", conv(3, 2).dataFormat(last).build(), "in")
        .addLayer("b", conv(2, 2).dataFormat(last).build(), "in").addVertex("both", new MergeVertex(), "a", "b")
        .addLayer("pool", new GlobalPoolingLayer(PoolingType.AVG), "both").addLayer("out", output(), "pool"), image).channelsLast();
    RNNFormat steps = RNNFormat.NWC;
    chain("channels-last-sequence", InputType.recurrent(3, 7, steps), () -> layers(
        new LSTM.Builder().nOut(3).dataFormat(steps).build(), new TimeDistributed(dense(4), steps),
        new RnnOutputLayer.Builder().nOut(2).activation(SOFTMAX).dataFormat(steps).build())).channelsLast();
    chain("bidirectional-of-last", SEQUENCE, () -> layers(new Bidirectional(new LastTimeStep(
        base().list(new LSTM.Builder().nIn(3).nOut(2).build()).build().getConf(0).getLayer())), output())).targets(NONE);
    chain("layer-norm", FLAT, () -> layers(new DenseLayer.Builder().nOut(4).hasLayerNorm(true).build(), output()));
    sideBySide("relu-settings", new ActivationReLU(2.0, null, null), new ActivationReLU(null, null, 0.3),
        new ActivationReLU(3.0, 0.5, 0.1)).targets(NONE);
    chain("local-oblong", InputType.convolutional(5, 4, 2), () -> layers(
        new LocallyConnected2D.Builder().kernelSize(3, 2).nOut(2).hasBias(true).build(), output())).targets(NONE);
    keras();
    Special.newer();
  }

  /** What models that were imported from Keras hold. Its preprocessors guess at types, so sizes are given. */
  static void keras() {
    CNN2DFormat last = CNN2DFormat.NHWC;
    RNNFormat steps = RNNFormat.NWC;
    sized("keras-reshape", new long[] {24}, () -> layers(
        conv(3, 2).nIn(2).build(), new LSTM.Builder().nIn(6).nOut(2).build(), classes(6)),
        reshape(shape(24), shape(2, 4, 3)), reshape(shape(3, 3, 2), shape(6, 3)), reshape(shape(2, 3), shape(6)));
    sized("keras-permute", new long[] {24}, () -> layers(
        conv(4, 2).nIn(2).build(), conv(3, 2).nIn(2).build(), classes(18)),
        reshape(shape(24), shape(2, 4, 3)), new PermutePreprocessor(3, 2, 1), reshape(shape(3, 2, 3), shape(18)));
    sized("channels-last-keras", new long[] {4, 3, 2}, () -> layers(
        conv(4, 2).nIn(2).dataFormat(last).build(), new LSTM.Builder().nIn(8).nOut(2).dataFormat(steps).build(),
        new LSTM.Builder().nIn(3).nOut(4).dataFormat(steps).build(), classes(8)),
        null, reshape(shape(3, 2, 4), shape(3, 8)), new PermutePreprocessor(2, 1), reshape(shape(2, 4), shape(8))).channelsLast();
    for (RNNFormat format : RNNFormat.values()) {
      sized("keras-embedding-" + format, new long[] {7}, () -> layers(
          new EmbeddingSequenceLayer.Builder().nIn(6).nOut(3).inputLength(7).outputDataFormat(format).activation(IDENTITY).build(), classes(21)),
          null, reshape(format == steps ? shape(7, 3) : shape(3, 7), shape(21))).codes(6);
    }
  }

  static Case sized(String name, long[] input, java.util.function.Supplier<Layer[]> layers, InputPreProcessor... before) {
    return add(name, new Case(() -> {
      var list = base().list(layers.get());
      for (int i = 0; i < before.length; i++) if (before[i] != null) list.inputPreProcessor(i, before[i]);
      return started(list.build());
    }, input));
  }

  static long[] shape(long... sizes) { return sizes; }
  static InputPreProcessor reshape(long[] from, long[] to) { return new ReshapePreprocessor(from, to, false); }
  static Layer classes(int in) { return new OutputLayer.Builder().nIn(in).nOut(3).activation(SOFTMAX).build(); }
}
