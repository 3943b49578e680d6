package lamella;

import java.io.File;
import java.util.Arrays;

/** record FOLDER [CASE...] | replay FOLDER | vectors FOLDER | time RECIPE IMAGES LABELS BATCH PASSES */
public final class Main {
  public static void main(String[] arguments) throws Exception {
    switch (arguments[0]) {
      case "record":
        Recorder.recordAll(new File(arguments[1]), Arrays.asList(arguments).subList(2, arguments.length));
        break;
      case "replay":
        Recorder.replayAll(new File(arguments[1]));
        break;
      case "vectors":
        Vectors.exchange(new File(arguments[1]));
        break;
      case "time":
        Timing.print(arguments[1], new File(arguments[2]), new File(arguments[3]),
            Integer.parseInt(arguments[4]), Integer.parseInt(arguments[5]));
        break;
      default:
        throw new IllegalArgumentException(arguments[0]);
    }
    System.exit(0);
  }
}
