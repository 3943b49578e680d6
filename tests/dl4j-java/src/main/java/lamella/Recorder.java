package lamella;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.FileOutputStream;
import java.io.IOException;
import java.util.ArrayList;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.zip.ZipEntry;
import java.util.zip.ZipInputStream;
import java.util.zip.ZipOutputStream;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.dataset.api.preprocessor.DataNormalization;
import org.nd4j.linalg.dataset.api.preprocessor.MultiDataNormalization;
import org.nd4j.linalg.factory.Nd4j;

/**
 * A recording is a model's zip with further members: the data (x0, y0, mask0 and so on), the answers
 * (before0), the scores of ten steps on that one batch, and the answers after them (after0).
 */
final class Recorder {
  private static final int ROWS = 5;
  private static final int STEPS = 10;

  /** Builds each case, trains it a little so that it has updater state, saves it and records it. */
  static void recordAll(File folder, List<String> only) throws Exception {
    withoutMklDnn();
    for (Map.Entry<String, Case> entry : Catalogue.all().entrySet()) {
      if (only.isEmpty() || only.contains(entry.getKey())) {
        attempt(entry.getKey(), () -> record(entry.getValue(), new File(folder, entry.getKey() + ".zip")));
      }
    }
  }

  /** Makes a recording of each zip in a folder, which holds a model and its data already. */
  static void replayAll(File folder) throws Exception {
    withoutMklDnn();
    for (File file : folder.listFiles()) {
      attempt(file.getName(), () -> replay(members(java.nio.file.Files.readAllBytes(file.toPath())), file));
    }
  }

  /** The MKL-DNN in 1.0.0-beta6 aborts on AMD Zen 5, so on every machine that release runs its own kernels. */
  private static void withoutMklDnn() throws ReflectiveOperationException {
    if (Recorder.class.getResource("Newer.class") != null) return;
    Nd4j.scalar(0); // Loads the native library.
    Class<?> type = Class.forName("org.nd4j.nativeblas.Nd4jCpu$Environment");
    Object environment = type.getMethod("getInstance").invoke(null);
    type.getMethod("setUseMKLDNN", boolean.class).invoke(environment, false);
    type.getMethod("allowHelpers", boolean.class).invoke(environment, false);
  }

  private interface Work {
    void run() throws Exception;
  }

  private static void attempt(String name, Work work) {
    java.io.PrintStream complaints = System.out;
    System.setOut(new java.io.PrintStream(java.io.OutputStream.nullOutputStream())); // SameDiff prints as it works.
    try {
      work.run();
    } catch (Exception | AssertionError failure) {
      Throwable cause = failure;
      while (cause.getCause() != null) cause = cause.getCause();
      complaints.println(name + ": " + cause + " at " + cause.getStackTrace()[0]);
    } finally {
      System.setOut(complaints);
    }
  }

  private static void record(Case spec, File file) throws IOException {
    Random random = new Random(1);
    Net net = new Net(spec.model.get());
    MultiDataSet data = examples(spec, net, random);
    net.normalizer = spec.normalizer;
    if (spec.normalizer instanceof DataNormalization) {
      ((DataNormalization) spec.normalizer).fit(Net.single(data));
    } else if (spec.normalizer != null) {
      ((MultiDataNormalization) spec.normalizer).fit(data);
    }
    // Biases and gains start at constants, which would hide a mistake in their order.
    INDArray params = net.model.params();
    params.addi(filled(params.shape(), () -> random.nextGaussian() * 0.1).castTo(params.dataType()));
    for (int step = 0; step < 2 && spec.targets != Case.Targets.NONE; step++) net.step(data);

    ModelSerializer.writeModel(net.model, file, spec.targets != Case.Targets.NONE);
    if (spec.normalizer != null) ModelSerializer.addNormalizerToModel(file, spec.normalizer);
    Map<String, byte[]> members = members(java.nio.file.Files.readAllBytes(file.toPath()));
    file.delete();
    if (spec.yaml) members.put("yaml", net.yaml().getBytes(java.nio.charset.StandardCharsets.UTF_8));
    put(members, "x", data.getFeatures());
    put(members, "y", data.getLabels());
    put(members, "mask", data.getFeaturesMaskArrays());
    put(members, "targetMask", data.getLabelsMaskArrays());
    replay(members, file);
  }

  private static void replay(Map<String, byte[]> members, File file) throws IOException {
    File saved = File.createTempFile("model", ".zip");
    write(members, saved);
    boolean graph = new String(members.get("configuration.json")).contains("\"vertices\"");
    Net net =
        new Net(graph ? ModelSerializer.restoreComputationGraph(saved) : ModelSerializer.restoreMultiLayerNetwork(saved));
    net.normalizer = ModelSerializer.restoreNormalizerFromFile(saved);
    saved.delete();
    MultiDataSet data =
        new MultiDataSet(get(members, "x"), get(members, "y"), get(members, "mask"), get(members, "targetMask"));
    put(members, "before", net.answers(data));
    if (data.getLabels() != null) {
      double[] scores = new double[STEPS];
      for (int step = 0; step < STEPS; step++) scores[step] = net.step(data);
      put(members, "scores", Nd4j.createFromArray(scores));
      put(members, "after", net.answers(data));
    }
    write(members, file);
  }

  private static MultiDataSet examples(Case spec, Net net, Random random) {
    INDArray[] x = new INDArray[spec.shapes.length];
    for (int input = 0; input < x.length; input++) {
      long[] shape = new long[spec.shapes[input].length + 1];
      shape[0] = ROWS;
      System.arraycopy(spec.shapes[input], 0, shape, 1, shape.length - 1);
      if (spec.vocabulary > 0) {
        x[input] = filled(shape, () -> random.nextInt(spec.vocabulary));
      } else {
        x[input] = filled(shape, () -> spec.normalizer == null ? random.nextGaussian() : random.nextInt(256));
      }
    }
    int[][] gaps = {{0, 0}, {0, 1}, {3, 0}, {1, 5}, {1, 6}, {3, 6}, {2, 3}, {3, 2}};
    for (int gap = 0; spec.gaps && gap < (spec.targets == Case.Targets.NONE ? gaps.length : 3); gap++) {
      for (int feature = 0; feature < x[0].size(1); feature++) x[0].putScalar(gaps[gap][0], feature, gaps[gap][1], 0);
    }
    INDArray[] mask = null;
    if (spec.ragged) {
      long steps = x[0].size(x[0].rank() - 1);
      mask = new INDArray[] {Nd4j.zeros(DataType.FLOAT, ROWS, steps)};
      for (int row = 0; row < ROWS; row++) {
        for (int step = 0; step < steps - row % 3; step++) mask[0].putScalar(row, step, 1);
      }
    }
    if (spec.targets == Case.Targets.NONE) return new MultiDataSet(x, null, mask, null);
    INDArray[] y = net.output(new MultiDataSet(x, null, mask, null));
    for (int output = 0; output < y.length; output++) y[output] = targets(spec, y[output].shape(), random);
    return new MultiDataSet(x, y, mask, y[0].rank() == 3 ? mask : null);
  }

  private static INDArray targets(Case spec, long[] shape, Random random) {
    if (spec.targets == Case.Targets.LABELS) return filled(shape, () -> random.nextInt(2));
    INDArray values = filled(shape, () -> random.nextGaussian() * (spec.normalizer == null ? 1 : 30));
    if (spec.targets == Case.Targets.VALUES) return values;
    int classAxis = spec.channelsLast ? shape.length - 1 : 1;
    INDArray zeroAtLargest = values.sub(values.max(true, classAxis));
    return zeroAtLargest.eq(0).castTo(DataType.FLOAT);
  }

  private static INDArray filled(long[] shape, java.util.function.DoubleSupplier draw) {
    float[] values = new float[(int) java.util.Arrays.stream(shape).reduce(1, (a, b) -> a * b)];
    for (int i = 0; i < values.length; i++) values[i] = (float) draw.getAsDouble();
    return Nd4j.createFromArray(values).reshape(shape);
  }

  private static void put(Map<String, byte[]> members, String name, INDArray... arrays) throws IOException {
    for (int i = 0; arrays != null && i < arrays.length; i++) {
      ByteArrayOutputStream bytes = new ByteArrayOutputStream();
      Nd4j.write(arrays[i].dup('c'), new DataOutputStream(bytes));
      members.put(name + i, bytes.toByteArray());
    }
  }

  private static INDArray[] get(Map<String, byte[]> members, String name) {
    List<INDArray> arrays = new ArrayList<>();
    while (members.containsKey(name + arrays.size())) {
      arrays.add(Nd4j.read(new DataInputStream(new ByteArrayInputStream(members.get(name + arrays.size())))));
    }
    return arrays.isEmpty() ? null : arrays.toArray(new INDArray[0]);
  }

  private static Map<String, byte[]> members(byte[] zip) throws IOException {
    Map<String, byte[]> members = new LinkedHashMap<>();
    try (ZipInputStream in = new ZipInputStream(new ByteArrayInputStream(zip))) {
      for (ZipEntry entry; (entry = in.getNextEntry()) != null; ) members.put(entry.getName(), in.readAllBytes());
    }
    return members;
  }

  private static void write(Map<String, byte[]> members, File file) throws IOException {
    try (ZipOutputStream out = new ZipOutputStream(new FileOutputStream(file))) {
      for (Map.Entry<String, byte[]> member : members.entrySet()) {
        ZipEntry entry = new ZipEntry(member.getKey());
        entry.setTimeLocal(java.time.LocalDateTime.of(2000, 1, 1, 0, 0));
        out.putNextEntry(entry);
        out.write(member.getValue());
      }
    }
  }
}
