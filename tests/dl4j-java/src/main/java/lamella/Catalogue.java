package lamella;

import static lamella.Case.Targets.*;
import static org.nd4j.linalg.activations.Activation.*;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.function.Consumer;
import java.util.function.Supplier;
import java.util.function.UnaryOperator;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.ComputationGraphConfiguration.GraphBuilder;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.graph.rnn.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.convolutional.*;
import org.deeplearning4j.nn.conf.layers.misc.*;
import org.deeplearning4j.nn.conf.layers.objdetect.Yolo2OutputLayer;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.layers.variational.*;
import org.deeplearning4j.nn.conf.preprocessor.*;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.nn.weights.WeightInit;
import org.nd4j.linalg.activations.Activation;
import org.nd4j.linalg.activations.IActivation;
import org.nd4j.linalg.activations.impl.*;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.dataset.api.preprocessor.*;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.*;
import org.nd4j.linalg.lossfunctions.ILossFunction;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;
import org.nd4j.linalg.lossfunctions.impl.*;
import org.nd4j.linalg.schedule.*;

/** The models that are recorded: small ones, each there for a few layers or settings. */
class Catalogue {
  static final Map<String, Case> CASES = new LinkedHashMap<>();
  static final ConvolutionMode SAME = ConvolutionMode.Same;
  static final InputType FLAT = InputType.feedForward(4);
  static final InputType IMAGE = InputType.convolutional(7, 6, 2);
  static final InputType SEQUENCE = InputType.recurrent(3, 7);

  static Map<String, Case> all() throws ReflectiveOperationException {
    training();
    losses();
    activations();
    normalizers();
    denseLayers();
    imageLayers();
    sequenceLayers();
    graphs();
    Special.add();
    try {
      Class.forName("lamella.Newer").getDeclaredMethod("add").invoke(null);
    } catch (ClassNotFoundException builtForBeta6) {
      // Those cases use what beta6 lacks.
    }
    return CASES;
  }

  static void training() {
    IUpdater[] updaters = {
      new Sgd(0.1), new Nesterovs(0.05, 0.8), new Adam(0.02, 0.8, 0.9, 1e-3), new AdaMax(0.02), new Nadam(0.02),
      new AMSGrad(0.02, 0.9, 0.5, 1e-8), new AdaGrad(0.05), new RmsProp(0.01, 0.9, 1e-4), new AdaDelta(0.9, 1e-3),
      new NoOp()
    };
    for (IUpdater updater : updaters) mlp("updater-" + simple(updater), b -> b.updater(updater));
    ScheduleType step = ScheduleType.ITERATION;
    ISchedule[] schedules = {
      new ExponentialSchedule(step, 0.2, 0.8), new InverseSchedule(step, 0.2, 0.3, 2),
      new StepSchedule(step, 0.2, 0.5, 3), new MapSchedule(step, Map.of(0, 0.2, 5, 0.05))
    };
    for (ISchedule schedule : schedules) mlp("schedule-" + simple(schedule), b -> b.updater(new Nesterovs(schedule)));
    for (GradientNormalization clip : GradientNormalization.values()) {
      if (clip == GradientNormalization.None) continue;
      mlp("clip-" + clip, b -> b.updater(new Sgd(0.1)).l2(0.05).gradientNormalization(clip).gradientNormalizationThreshold(0.15));
    }
    mlp("penalties", b -> b.l1(0.01).l2(0.05));
    mlp("weight-decay", b -> b.weightDecay(0.3));
    mlp("weight-decay-without-rate", b -> b.weightDecay(0.01, false));
    chain("updater-per-layer", FLAT, () -> layers(
        dense(3), dense(3), new DenseLayer.Builder().nOut(3).updater(new Adam(0.05)).l2(0.1).build(),
        new DenseLayer.Builder().nOut(3).updater(new Nesterovs(0.05)).build(), output()));
    chain("frozen", FLAT, () -> layers(new FrozenLayer(trained(4, 3)), dense(3), output()));
    chain("frozen-with-backprop", FLAT, () -> layers(dense(4), new FrozenLayerWithBackprop(trained(4, 3)), output()));
    mlp("dropout", b -> b.dropOut(0.8)).targets(NONE);
    mlp("double", b -> b.dataType(DataType.DOUBLE));
  }

  static void losses() {
    head("mse", new LossMSE(), IDENTITY, VALUES);
    head("mse-softmax", new LossMSE(), SOFTMAX, CLASSES);
    head("l2", new LossL2(), TANH, VALUES);
    head("l1", new LossL1(), IDENTITY, VALUES);
    head("mae", new LossMAE(), IDENTITY, VALUES);
    head("xent", new LossBinaryXENT(), SIGMOID, LABELS);
    head("mcxent-sigmoid", new LossMCXENT(), SIGMOID, CLASSES);
    head("kld", new LossKLD(), SOFTMAX, CLASSES);
    head("hinge", new LossHinge(), TANH, NONE);
    chain("loss-layer", FLAT, () -> layers(dense(3), new LossLayer.Builder(LossFunction.MCXENT).activation(SOFTMAX).build()));
  }

  static void activations() {
    IActivation[] functions = {
      new ActivationCube(), new ActivationELU(0.7), new ActivationGELU(false), new ActivationGELU(true),
      new ActivationHardSigmoid(), new ActivationHardTanH(), new ActivationLReLU(0.2), new ActivationLReLU(),
      new ActivationMish(), new ActivationRationalTanh(), new ActivationRectifiedTanh(), new ActivationReLU6(),
      new ActivationRReLU(), new ActivationSELU(), new ActivationSoftPlus(), new ActivationSoftSign(),
      new ActivationSwish(), new ActivationThresholdedReLU(0.5), new ActivationELU(), new ActivationSoftmax()
    };
    sideBySide("activations", functions).targets(NONE);
  }

  /** Each function on a wide range of inputs, in columns of one output. */
  static Case sideBySide(String name, IActivation... functions) {
    return graph(name, g -> {
      g.addVertex("wide", new ScaleVertex(4), "in");
      String[] names = new String[functions.length];
      for (int i = 0; i < names.length; i++) {
        g.addLayer(names[i] = simple(functions[i]) + i, new DenseLayer.Builder().nOut(4).activation(functions[i]).build(), "wide");
      }
      g.addVertex("out", new MergeVertex(), names);
    }, FLAT);
  }

  static void normalizers() {
    NormalizerStandardize standardize = new NormalizerStandardize();
    standardize.fitLabel(true);
    head("standardize", new LossMSE(), IDENTITY, VALUES, "normalizer-").normalizer(standardize);
    NormalizerMinMaxScaler minMax = new NormalizerMinMaxScaler(-1, 2);
    minMax.fitLabel(true);
    head("min-max", new LossMSE(), IDENTITY, VALUES, "normalizer-").normalizer(minMax);
    chain("normalizer-channels", IMAGE, () -> layers(conv(2, 2).build(), output())).normalizer(new NormalizerStandardize());
    chain("normalizer-pixels", IMAGE, () -> layers(conv(2, 2).build(), output())).normalizer(new ImagePreProcessingScaler(-1, 1));
    chain("normalizer-sequence", SEQUENCE, () -> layers(lstm(2), steps())).normalizer(new NormalizerMinMaxScaler());
    MultiNormalizerStandardize several = new MultiNormalizerStandardize();
    several.fitLabel(true);
    MultiNormalizerMinMaxScaler ranges = new MultiNormalizerMinMaxScaler(-1, 1);
    ranges.fitLabel(true);
    for (Normalizer<?> normalizer : new Normalizer<?>[] {several, ranges}) {
      graph("normalizer-" + simple(normalizer), g -> g
          .addLayer("a", dense(3), "in").addLayer("b", dense(2), "in1")
          .addLayer("second", real(1), "a").addLayer("first", real(2), "a", "b").setOutputs("first", "second"),
          FLAT, InputType.feedForward(2)).targets(VALUES).normalizer(normalizer);
    }
  }

  static void denseLayers() {
    chain("batch-norm", FLAT, () -> layers(dense(3), new BatchNormalization.Builder().decay(0.7).eps(0.01).build(), output()));
    chain("batch-norm-variance", FLAT, () -> layers(dense(3), new BatchNormalization.Builder().useLogStd(false).build(), output()));
    chain("batch-norm-locked", FLAT, () -> layers(
        dense(3), new BatchNormalization.Builder().lockGammaBeta(true).gamma(2).beta(0.5).build(), output())).targets(NONE);
    chain("no-bias", FLAT, () -> layers(new DenseLayer.Builder().nOut(3).hasBias(false).build(),
        new OutputLayer.Builder().nOut(3).hasBias(false).build()));
    chain("gain", FLAT, () -> layers(new ElementWiseMultiplicationLayer.Builder().nIn(4).nOut(4).build(), output()));
    chain("prelu", FLAT, () -> layers(dense(3), prelu().inputShape(3).build(), output()));
    chain("autoencoder", FLAT, () -> layers(new AutoEncoder.Builder().nOut(3).build(), output()));
    chain("center-loss", FLAT, () -> layers(dense(2), new CenterLossOutputLayer.Builder().nOut(3).activation(SOFTMAX).build())).targets(NONE);
    chain("variational", FLAT, () -> layers(new VariationalAutoencoder.Builder().nOut(2).encoderLayerSizes(3, 5)
        .decoderLayerSizes(3).pzxActivationFunction(SOFTSIGN).reconstructionDistribution(new CompositeReconstructionDistribution.Builder()
            .addDistribution(1, new BernoulliReconstructionDistribution()).addDistribution(3, new GaussianReconstructionDistribution())
            .build()).build(), output()));
    coded("embedding", InputType.feedForward(6), new long[] {1}, () -> layers(
        new EmbeddingLayer.Builder().nIn(6).nOut(3).hasBias(true).activation(TANH).build(), output()));
  }

  static void imageLayers() {
    chain("convolution", IMAGE, () -> layers(conv(3, 3, 2).stride(2, 1).padding(1, 2).build(),
        conv(2, 2).dilation(2, 3).hasBias(false).build(), conv(2, 2, 3).stride(2, 2).convolutionMode(SAME).build(), output()));
    chain("convolution-of-rows", InputType.convolutionalFlat(5, 4, 2), () -> layers(conv(2, 2).build(), output()));
    chain("separable", IMAGE, () -> layers(new SeparableConvolution2D.Builder(3, 2).depthMultiplier(2).nOut(3).build(), output()));
    chain("depthwise", IMAGE, () -> layers(new DepthwiseConvolution2D.Builder(3, 2).depthMultiplier(2).stride(2, 2)
        .convolutionMode(SAME).build(), output()));
    chain("deconvolution", InputType.convolutional(3, 2, 2), () -> layers(
        new Deconvolution2D.Builder(3, 2).stride(2, 1).padding(1, 0).nOut(3).build(),
        new Deconvolution2D.Builder(3, 4).stride(2, 2).convolutionMode(SAME).nOut(1).build(), output()));
    chain("max-pooling", IMAGE, () -> layers(conv(2, 1).build(), pool(PoolingType.MAX, 3).padding(1, 1).stride(1, 1).build(),
        pool(PoolingType.MAX, 2).convolutionMode(SAME).build(), output()));
    for (boolean counted : new boolean[] {false, true}) {
      chain("average-pooling-" + (counted ? "with" : "without") + "-padding", IMAGE, () -> layers(conv(2, 1).build(),
          pool(PoolingType.AVG, 3).padding(1, 1).stride(1, 1).avgPoolIncludePadInDivisor(counted).build(),
          pool(PoolingType.AVG, 2).convolutionMode(SAME).avgPoolIncludePadInDivisor(counted).build(), output()));
    }
    chain("norm-pooling", IMAGE, () -> layers(conv(2, 1).build(), pool(PoolingType.PNORM, 2).pnorm(3).build(), output()));
    chain("batch-norm-of-images", IMAGE, () -> layers(conv(3, 3).hasBias(false).build(), new BatchNormalization.Builder().build(),
        new ActivationLayer(RELU), output()));
    chain("response-norm", IMAGE, () -> layers(conv(6, 4).build(),
        new LocalResponseNormalization.Builder().alpha(0.3).n(3).k(1.5).build(), output()));
    chain("borders", IMAGE, () -> layers(conv(2, 3).build(), new ZeroPaddingLayer(1, 0, 2, 1), new Cropping2D(0, 2, 1, 3),
        new Upsampling2D.Builder().size(new int[] {1, 2}).build(), output()));
    // Without MKL-DNN, 1.0.0-beta6 gets this wrong straight after a convolution, so padding comes between.
    chain("space-to-depth", IMAGE, () -> layers(conv(3, 2, 3).build(), new ZeroPaddingLayer.Builder(1, 1).build(),
        new SpaceToDepthLayer.Builder().blocks(2).build(), output()));
    chain("prelu-of-images", IMAGE, () -> layers(conv(2, 4).build(), prelu().inputShape(2, 4, 3).build(),
        prelu().inputShape(2, 4, 3).sharedAxes(2, 3).build(), output()));
    chain("pixel-classes", IMAGE, () -> layers(conv(3, 3).activation(IDENTITY).build(),
        new CnnLossLayer.Builder(LossFunction.MCXENT).activation(SOFTMAX).build()));
    chain("yolo", IMAGE, () -> layers(conv(14, 4).activation(IDENTITY).build(), new Yolo2OutputLayer.Builder()
        .boundingBoxPriors(Nd4j.createFromArray(new float[][] {{1, 2}, {3, 0.5f}})).build())).targets(NONE);
    graph("global-pooling", g -> globalPools(g.addLayer("a", conv(2, 3).build(), "in")), IMAGE);
    graph("rows-and-images", g -> g.addLayer("a", conv(2, 4).build(), "in")
        .addVertex("flat", new PreprocessorVertex(new CnnToFeedForwardPreProcessor(4, 3, 2)), "a")
        .addLayer("norm", new BatchNormalization.Builder().build(), "flat")
        .addVertex("part", new SubsetVertex(3, 14), "norm").addVertex("joined", new MergeVertex(), "part", "flat")
        .addLayer("b", dense(12), "joined").addLayer("c", conv(2, 2).build(), new FeedForwardToCnnPreProcessor(3, 2, 2), "b")
        .addLayer("out", output(), "c"), IMAGE);
    graph("reshape", g -> g.addLayer("a", conv(2, 4).build(), "in").addVertex("b", new ReshapeVertex(-1, 4, 2, 3), "a")
        .addVertex("c", new PoolHelperVertex(), "b").addVertex("out", new ReshapeVertex(-1, 8), "c"), IMAGE).targets(NONE);
  }

  static void sequenceLayers() {
    chain("lstm", SEQUENCE, () -> layers(new LSTM.Builder().nOut(3).activation(SOFTSIGN).gateActivationFunction(HARDSIGMOID).build(),
        dense(3), steps())).ragged();
    chain("graves-lstm", SEQUENCE, () -> layers(new GravesLSTM.Builder().nOut(3).build(), steps()));
    chain("graves-bidirectional", SEQUENCE, () -> layers(new GravesBidirectionalLSTM.Builder().nOut(2).build(), steps())).targets(NONE);
    chain("simple-rnn", SEQUENCE, () -> layers(new LastTimeStep(new SimpleRnn.Builder().nOut(3).build()), output())).ragged();
    for (Bidirectional.Mode mode : Bidirectional.Mode.values()) {
      chain("bidirectional-" + mode, SEQUENCE, () -> layers(new Bidirectional(mode, lstm(2)), steps()));
    }
    chain("last-of-bidirectional", SEQUENCE, () -> layers(new LastTimeStep(new Bidirectional(lstm(2))), output()));
    chain("step-loss", SEQUENCE, () -> layers(lstm(3), new RnnLossLayer.Builder(LossFunction.MSE).activation(IDENTITY).build())).targets(VALUES);
    chain("repeat", FLAT, () -> layers(dense(3), new RepeatVector.Builder().repetitionFactor(4).build(), lstm(2), steps()));
    coded("embedding-sequence", InputType.recurrent(6, 7), new long[] {1, 7}, () -> layers(
        new EmbeddingSequenceLayer.Builder().nIn(6).nOut(3).activation(IDENTITY).build(), lstm(2), steps()));
    coded("embedding-by-step", InputType.recurrent(6, 7), new long[] {1, 7}, () -> layers(
        new EmbeddingLayer.Builder().nIn(6).nOut(3).activation(IDENTITY).build(), lstm(2), steps()));
    chain("convolution-1d", SEQUENCE, () -> layers(conv1d(2, 1).padding(1).build(), new ZeroPadding1DLayer(2, 1),
        conv1d(3, 2).build(), new Cropping1D(1, 0), new Upsampling1D.Builder(2).build(), steps()));
    chain("causal-1d", SEQUENCE, () -> layers(conv1d(3, 1).dilation(2).convolutionMode(ConvolutionMode.Causal).build(),
        conv1d(3, 2).convolutionMode(ConvolutionMode.Causal).build(), steps())).targets(NONE);
    for (int steps : new int[] {7, 8}) {
      chain("same-1d-of-" + steps, InputType.recurrent(3, steps), () -> layers(conv1d(3, 2).convolutionMode(SAME).build(),
          new Upsampling1D.Builder(2).build(), new Subsampling1DLayer.Builder(SubsamplingLayer.PoolingType.AVG, 4, 3).convolutionMode(SAME).build(),
          new Subsampling1DLayer.Builder(SubsamplingLayer.PoolingType.MAX, 3, 2).convolutionMode(SAME).build(), steps())).targets(NONE);
    }
    chain("pooling-1d", SEQUENCE, () -> layers(conv1d(3, 1).convolutionMode(SAME).build(),
        new Subsampling1DLayer.Builder(SubsamplingLayer.PoolingType.AVG, 2, 1).build(),
        new Subsampling1DLayer.Builder(SubsamplingLayer.PoolingType.MAX, 3, 2).convolutionMode(SAME).build(), steps()));
    graph("pooling-over-time", g -> globalPools(g.addLayer("a", lstm(2), "in")), SEQUENCE).ragged();
    graph("encoder-decoder", g -> g.addVertex("back", new ReverseTimeSeriesVertex("in"), "in").addLayer("a", lstm(2), "back")
        .addVertex("last", new LastTimeStepVertex("in"), "a").addVertex("again", new DuplicateToTimeSeriesVertex("in"), "last")
        .addLayer("b", lstm(2), "again", "in").addLayer("out", steps(), "b"), SEQUENCE);
    CASES.put("truncated", new Case(() -> started(list(base().updater(new Sgd(0.1)), layers(lstm(3), steps()), SEQUENCE)
        .backpropType(BackpropType.TruncatedBPTT).tBPTTLength(4).build()), shape(SEQUENCE)));
  }

  static void graphs() {
    graph("vertices", g -> {
      g.addLayer("a", dense(3), "in").addLayer("b.c", dense(3), "in");
      for (ElementWiseVertex.Op op : ElementWiseVertex.Op.values()) g.addVertex(op.name(), new ElementWiseVertex(op), "a", "b.c");
      g.addVertex("scaled", new ScaleVertex(1.5), "Add").addVertex("shifted", new ShiftVertex(0.5), "Subtract")
          .addVertex("unit", new L2NormalizeVertex(), "Product").addVertex("distance", new L2Vertex(), "a", "b.c")
          .addLayer("out", output(), "scaled", "shifted", "unit", "distance", "Average", "Max");
    }, FLAT);
    graph("many-branches", g -> {
      String[] names = new String[20];
      for (int i = 0; i < names.length; i++) g.addLayer(names[i] = "" + (20 - i), dense(1), i % 3 == 1 ? names[i - 1] : i < 12 ? "in" : "19");
      g.addLayer("out", output(), names);
    }, FLAT);
  }

  static void globalPools(GraphBuilder g) {
    for (PoolingType type : PoolingType.values()) g.addLayer(type.name(), new GlobalPoolingLayer.Builder(type).pnorm(3).build(), "a");
    g.addLayer("out", output(), "MAX", "AVG", "SUM", "PNORM");
  }

  static NeuralNetConfiguration.Builder base() {
    return new NeuralNetConfiguration.Builder().seed(7).weightInit(WeightInit.XAVIER).activation(TANH).updater(new Adam(0.01, 0.9, 0.999, 1e-4));
  }

  static Case mlp(String name, UnaryOperator<NeuralNetConfiguration.Builder> settings) {
    return add(name, new Case(() -> started(list(settings.apply(base()), layers(dense(3), output()), FLAT).build()), shape(FLAT)));
  }

  static Case head(String name, ILossFunction loss, Activation activation, Case.Targets targets) {
    return head(name, loss, activation, targets, "loss-");
  }

  static Case head(String name, ILossFunction loss, Activation activation, Case.Targets targets, String prefix) {
    return chain(prefix + name, FLAT, () -> layers(dense(3), new OutputLayer.Builder(loss).nOut(3).activation(activation).build())).targets(targets);
  }

  static Case chain(String name, InputType input, Supplier<Layer[]> layers) {
    return add(name, new Case(() -> started(list(base(), layers.get(), input).build()), shape(input)));
  }

  static Case coded(String name, InputType oneHot, long[] shape, Supplier<Layer[]> layers) {
    return add(name, new Case(() -> started(list(base(), layers.get(), oneHot).build()), shape).codes(6));
  }

  static Case graph(String name, Consumer<GraphBuilder> vertices, InputType... inputs) {
    long[][] shapes = java.util.Arrays.stream(inputs).map(Catalogue::shape).toArray(long[][]::new);
    return add(name, new Case(() -> {
      GraphBuilder g = base().graphBuilder().validateOutputLayerConfig(false).setOutputs("out");
      for (int i = 0; i < inputs.length; i++) g.addInputs(i == 0 ? "in" : "in" + i);
      vertices.accept(g.setInputTypes(inputs));
      ComputationGraph graph = new ComputationGraph(g.build());
      graph.init();
      return graph;
    }, shapes));
  }

  static NeuralNetConfiguration.ListBuilder list(NeuralNetConfiguration.Builder settings, Layer[] layers, InputType input) {
    NeuralNetConfiguration.ListBuilder list = settings.list(layers).setInputType(input);
    list.validateOutputLayerConfig(false);
    return list;
  }

  static MultiLayerNetwork started(MultiLayerConfiguration configuration) {
    MultiLayerNetwork network = new MultiLayerNetwork(configuration);
    network.init();
    return network;
  }

  static Case add(String name, Case spec) {
    CASES.put(name.toLowerCase(), spec);
    return spec;
  }

  static long[] shape(InputType input) {
    return input instanceof InputType.InputTypeConvolutionalFlat ? new long[] {input.arrayElementsPerExample()} : input.getShape();
  }

  static String simple(Object thing) { return thing.getClass().getSimpleName(); }
  static Layer[] layers(Layer... layers) { return layers; }
  static Layer dense(int units) { return new DenseLayer.Builder().nOut(units).build(); }
  static Layer lstm(int units) { return new LSTM.Builder().nOut(units).build(); }
  static Layer output() { return new OutputLayer.Builder().nOut(3).activation(SOFTMAX).build(); }
  static Layer steps() { return new RnnOutputLayer.Builder().nOut(2).activation(SOFTMAX).build(); }
  static Layer real(int units) { return new OutputLayer.Builder(LossFunction.MSE).nOut(units).activation(IDENTITY).build(); }
  static PReLULayer.Builder prelu() { return new PReLULayer.Builder().weightInit(WeightInit.ZERO); }
  static SubsamplingLayer.Builder pool(PoolingType type, int size) { return new SubsamplingLayer.Builder(type).kernelSize(size, size); }
  static ConvolutionLayer.Builder conv(int filters, int size) { return conv(filters, size, size); }
  static ConvolutionLayer.Builder conv(int filters, int height, int width) { return new ConvolutionLayer.Builder(height, width).nOut(filters); }
  static Convolution1DLayer.Builder conv1d(int size, int stride) { return new Convolution1DLayer.Builder(size, stride).nOut(2); }

  /** A layer that has all its settings, as one that is wrapped must. */
  static Layer trained(int in, int out) {
    return base().list(new DenseLayer.Builder().nIn(in).nOut(out).build()).build().getConf(0).getLayer();
  }
}
