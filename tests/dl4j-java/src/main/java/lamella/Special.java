package lamella;

import static lamella.Case.Targets.*;
import static org.nd4j.linalg.activations.Activation.*;

import org.deeplearning4j.nn.conf.distribution.NormalDistribution;
import org.deeplearning4j.nn.conf.distribution.UniformDistribution;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.Convolution3D.DataFormat;
import org.deeplearning4j.nn.conf.layers.convolutional.Cropping3D;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.layers.util.MaskZeroLayer;
import org.deeplearning4j.nn.conf.ocnn.OCNNOutputLayer;
import org.deeplearning4j.nn.conf.preprocessor.*;
import org.deeplearning4j.nn.conf.ConvolutionMode;
import org.deeplearning4j.nn.conf.InputPreProcessor;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.learning.config.Nesterovs;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;
import org.nd4j.linalg.schedule.MapSchedule;
import org.nd4j.linalg.schedule.ScheduleType;

/** Cases for attention, volumes, frames and the other layers of special purpose, and for configurations. */
final class Special extends Catalogue {
  static final DataFormat FIRST = DataFormat.NCDHW;

  static void add() {
    attention();
    volumes();
    frames();
    maskedZeros();
    others();
    configurations();
  }

  static void attention() {
    chain("attention-self", SEQUENCE, () -> layers(
        lstm(4), new SelfAttentionLayer.Builder().nOut(5).nHeads(2).headSize(3).projectInput(true).l2(0.05).build(),
        new SelfAttentionLayer.Builder().nIn(5).nOut(5).nHeads(1).projectInput(false).build(), mean(), output())).ragged();
    chain("attention-first", SEQUENCE, () -> layers(
        new SelfAttentionLayer.Builder().nOut(4).nHeads(2).projectInput(true).build(), steps()));
    chain("attention-learned", SEQUENCE, () -> layers(
        lstm(4), new LearnedSelfAttentionLayer.Builder().nOut(6).nHeads(2).nQueries(3).projectInput(true).l2(0.05).build(),
        new LearnedSelfAttentionLayer.Builder().nIn(6).nOut(6).nHeads(1).nQueries(2).projectInput(false).build(), mean(), output())).ragged();
    chain("attention-recurrent", SEQUENCE, () -> layers(
        new RecurrentAttentionLayer.Builder().nOut(4).nHeads(2).headSize(3).projectInput(true).hasBias(true).build(),
        new RecurrentAttentionLayer.Builder().nIn(4).nOut(4).nHeads(1).projectInput(false).hasBias(false).activation(SOFTSIGN).build(),
        mean(), output())).ragged();
    graph("attention-vertex", g -> g
        .addLayer("q", lstm(2), "in").addLayer("k", lstm(4), "in1").addLayer("v", lstm(3), "in1")
        .addVertex("heads", new AttentionVertex.Builder().nInQueries(2).nInKeys(4).nInValues(3).nOut(4).nHeads(2).projectInput(true).build(), "q", "k", "v")
        .addVertex("plain", new AttentionVertex.Builder().nInQueries(4).nInKeys(4).nInValues(4).nOut(4).nHeads(1).projectInput(false).build(), "heads", "k", "k")
        .addLayer("mean", mean(), "plain").addLayer("out", output(), "mean"), SEQUENCE, InputType.recurrent(2, 5));
  }

  static void volumes() {
    // Its flattener may look for the channels on the last axis, so that is as long as theirs.
    volume("volume", FIRST, () -> layers(
        conv3d(3, FIRST, 2, 3, 2).padding(1, 0, 1).build(), pool3d(PoolingType.MAX, FIRST).kernelSize(2, 2, 3).stride(2, 2, 2).convolutionMode(ConvolutionMode.Truncate).build(),
        conv3d(2, FIRST, 2, 1, 1).hasBias(false).build(), output()));
    volume("volume-same", FIRST, () -> layers(
        conv3d(2, FIRST, 3, 2, 3).stride(2, 1, 2).convolutionMode(SAME).build(),
        pool3d(PoolingType.AVG, FIRST).kernelSize(3, 2, 2).stride(2, 2, 1).convolutionMode(SAME).build(), mean(), output()));
    volume("volume-dilated", FIRST, () -> layers(conv3d(2, FIRST, 2, 2, 2).dilation(2, 3, 1).build(), mean(), output()));
    volume("volume-borders", FIRST, () -> layers(
        new ZeroPadding3DLayer.Builder(1, 0, 0, 2, 1, 0).build(), conv3d(2, FIRST, 3, 3, 3).build(), new Cropping3D(0, 1, 2, 1, 1, 0),
        new Upsampling3D.Builder(FIRST, 2).size(new int[] {2, 1, 3}).build(), conv3d(2, FIRST, 2, 2, 2).activation(IDENTITY).build(),
        new Cnn3DLossLayer.Builder(FIRST).lossFunction(LossFunction.MCXENT).activation(SOFTMAX).build()));
  }

  static void frames() {
    video("frames", 3, () -> layers(
        conv(3, 2).nIn(2).build(), pool(PoolingType.MAX, 2).stride(1, 1).build(), new BatchNormalization.Builder().nIn(3).nOut(3).build(),
        new DenseLayer.Builder().nIn(18).nOut(4).build(), new LSTM.Builder().nIn(4).nOut(3).build(),
        new RnnOutputLayer.Builder().nIn(3).nOut(2).activation(SOFTMAX).build()),
        new CnnToFeedForwardPreProcessor(3, 2, 3), new FeedForwardToRnnPreProcessor());
    video("frames-to-steps", 1, () -> layers(
        conv(2, 3).nIn(2).build(), new LSTM.Builder().nIn(12).nOut(3).build(),
        new RnnOutputLayer.Builder().nIn(3).nOut(2).activation(SOFTMAX).build()), new CnnToRnnPreProcessor(3, 2, 2));
    graph("stacked", g -> g.addVertex("stack", new StackVertex(), "in", "in1", "in2")
        .addLayer("shared", dense(3), "stack").addVertex("unit", new L2NormalizeVertex(), "shared")
        .addVertex("a", new UnstackVertex(0, 3), "unit").addVertex("b", new UnstackVertex(1, 3), "unit")
        .addVertex("c", new UnstackVertex(2, 3), "unit").addVertex("near", new L2Vertex(), "b", "a").addVertex("far", new L2Vertex(), "b", "c")
        .addLayer("out", new LossLayer.Builder(LossFunction.MCXENT).activation(SOFTMAX).build(), "near", "far"), FLAT, FLAT, FLAT);
    graph("stacked-images", g -> g.addVertex("stack", new StackVertex(), "in", "in1")
        .addLayer("shared", conv(2, 3).build(), "stack").addLayer("norm", new BatchNormalization.Builder().build(), "shared")
        .addVertex("a", new UnstackVertex(0, 2), "norm").addVertex("b", new UnstackVertex(1, 2), "norm")
        .addVertex("apart", new ElementWiseVertex(ElementWiseVertex.Op.Subtract), "a", "b").addLayer("out", output(), "apart"), IMAGE, IMAGE);
  }

  static void maskedZeros() {
    chain("zeros", SEQUENCE, () -> layers(new MaskZeroLayer(cell(3, 2), 0), steps())).gaps();
    chain("zeros-around-both-ways", SEQUENCE, () -> layers(new MaskZeroLayer(new Bidirectional(cell(3, 2)), 0), steps())).gaps().targets(NONE);
  }

  /** What 1.0.0-beta6 cannot run. */
  static void newer() {
    CASES.remove("attention-learned"); // And what only it can.
    DataFormat last = DataFormat.NDHWC;
    volume("channels-last-volume", last, () -> layers(
        conv3d(3, last, 2, 3, 2).build(), pool3d(PoolingType.AVG, last).kernelSize(2, 2, 1).stride(2, 1, 1).build(), output())).channelsLast();
    chain("zeros-last", SEQUENCE, () -> layers(new MaskZeroLayer(new LastTimeStep(cell(3, 2)), 0), output())).gaps();
    chain("zeros-between", SEQUENCE, () -> layers(new MaskZeroLayer(new LastTimeStep(cell(3, 2)), 0), output())).gaps().targets(NONE);
    chain("zeros-inside-last", SEQUENCE, () -> layers(new LastTimeStep(new MaskZeroLayer(cell(3, 2), 0)), output())).gaps();
  }

  static void others() {
    // 1.0.0-beta6 runs these only where the output is square.
    chain("local-2d", InputType.convolutional(5, 5, 2), () -> layers(
        new LocallyConnected2D.Builder().kernelSize(3, 2).nOut(2).hasBias(true).build(),
        new LocallyConnected2D.Builder().kernelSize(2, 2).stride(2, 2).convolutionMode(ConvolutionMode.Truncate).padding(1, 1).nOut(2).hasBias(false).build(), output()));
    chain("local-1d", SEQUENCE, () -> layers(
        new LocallyConnected1D.Builder().kernelSize(3).stride(2).nOut(2).hasBias(true).build(),
        new LocallyConnected1D.Builder().kernelSize(2).convolutionMode(SAME).nOut(3).hasBias(false).build(), mean(), output()));
    graph("local-activations", g -> {
      Activation[] functions = {ELU, HARDTANH, IDENTITY, LEAKYRELU, RELU, SIGMOID, SOFTPLUS, SOFTSIGN};
      for (Activation one : functions) g.addLayer(one.name(), new LocallyConnected1D.Builder().kernelSize(6).nOut(2).activation(one).build(), "in");
      g.addVertex("out", new MergeVertex(), java.util.Arrays.stream(functions).map(Enum::name).toArray(String[]::new));
    }, SEQUENCE).targets(NONE);
    chain("dilated-pooling", InputType.convolutional(9, 8, 2), () -> layers(
        conv(2, 2).build(), pool(PoolingType.MAX, 2).stride(1, 1).dilation(2, 3).padding(1, 0).build(),
        pool(PoolingType.AVG, 2).stride(2, 1).dilation(3, 2).build(), output()));
    chain("one-class", FLAT, () -> layers(
        dense(3), new OCNNOutputLayer.Builder().hiddenLayerSize(2).nu(0.1).activation(SIGMOID).build())).targets(NONE);
  }

  /** Networks as people write them. Their recordings hold toYaml() too. */
  static void configurations() {
    add("written-lenet", new Case(() -> started(base().l2(5e-4).biasInit(0.1).activation(RELU)
        .updater(new Nesterovs(new MapSchedule(ScheduleType.ITERATION, java.util.Map.of(0, 0.05, 5, 0.01))))
        .list(conv(2, 3).dist(new NormalDistribution(0, 0.2)).build(), pool(PoolingType.MAX, 2).build(),
            new DenseLayer.Builder().nOut(4).name("no").dist(new UniformDistribution(-0.3, 0.3)).build(), output())
        .setInputType(InputType.convolutional(8, 8, 1)).build()), new long[] {1, 8, 8})).yaml();
    chain("written-dense", FLAT, () -> layers(dense(8), output())).yaml();
    graph("written-graph", g -> g.addLayer("1", conv(2, 3).build(), "in").addLayer("mean", mean(), "1").addLayer("steps", lstm(2), "in1")
        .addLayer("last", mean(), "steps").addLayer("out", output(), "mean", "last"), IMAGE, SEQUENCE).yaml();
  }

  static Case volume(String name, DataFormat format, java.util.function.Supplier<Layer[]> layers) {
    InputType input = InputType.convolutional3D(format, 5, 6, 4, 2);
    long[] shape = format == FIRST ? new long[] {2, 5, 6, 4} : new long[] {5, 6, 4, 2};
    return add(name, new Case(() -> started(list(base(), layers.get(), input).build()), shape));
  }

  /** Three steps, each an image of 5 by 4 by 2. The further preprocessors come before layer `at` and the next. */
  static Case video(String name, int at, java.util.function.Supplier<Layer[]> layers, InputPreProcessor... later) {
    return add(name, new Case(() -> {
      var list = base().list(layers.get()).setInputType(InputType.recurrent(40, 3));
      list.inputPreProcessor(0, new RnnToCnnPreProcessor(5, 4, 2));
      for (int i = 0; i < later.length; i++) list.inputPreProcessor(at + i, later[i]);
      return started(list.build());
    }, new long[] {40, 3}));
  }

  static Layer mean() { return new GlobalPoolingLayer(PoolingType.AVG); }
  static Layer cell(int in, int out) { return base().list(new LSTM.Builder().nIn(in).nOut(out).build()).build().getConf(0).getLayer(); }
  static Convolution3D.Builder conv3d(int filters, DataFormat format, int... size) { return new Convolution3D.Builder(size).nOut(filters).dataFormat(format); }
  static Subsampling3DLayer.Builder pool3d(PoolingType type, DataFormat format) { return new Subsampling3DLayer.Builder(type).dataFormat(format); }
}
