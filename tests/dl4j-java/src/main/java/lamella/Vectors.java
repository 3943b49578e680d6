package lamella;

import java.io.File;
import java.nio.charset.StandardCharsets;
import java.util.Base64;
import java.util.List;
import org.deeplearning4j.models.embeddings.loader.WordVectorSerializer;
import org.deeplearning4j.models.paragraphvectors.ParagraphVectors;
import org.deeplearning4j.models.word2vec.Word2Vec;
import org.deeplearning4j.text.documentiterator.LabelsSource;
import org.deeplearning4j.text.sentenceiterator.CollectionSentenceIterator;
import org.deeplearning4j.text.tokenization.tokenizerfactory.DefaultTokenizerFactory;

/** Opens the files of word vectors in a folder, says what DL4J finds in them, and writes one of its own. */
final class Vectors {
  static void exchange(File folder) throws Exception {
    for (String name : List.of("words.vec", "words.bin", "words.zip")) {
      print(name, WordVectorSerializer.readWord2VecModel(new File(folder, name)));
    }
    print("extended", WordVectorSerializer.readWord2VecModel(new File(folder, "words.zip"), true));
    print("documents.zip", WordVectorSerializer.readParagraphVectors(new File(folder, "documents.zip")));

    ParagraphVectors own = new ParagraphVectors.Builder().layerSize(8).minWordFrequency(1).trainWordVectors(true)
        .iterate(new CollectionSentenceIterator(List.of("the cat sat down", "the dog ran off", "a cat ran")))
        .labelsSource(new LabelsSource("DOC_")).tokenizerFactory(new DefaultTokenizerFactory()).workers(1).build();
    own.fit();
    WordVectorSerializer.writeParagraphVectors(own, new File(folder, "own.zip"));
    print("own.zip", own);
  }

  /** A line for each word: the source, the word in base64, whether it is a label, and its numbers. */
  private static void print(String source, Word2Vec vectors) {
    for (String word : vectors.vocab().words()) {
      String coded = Base64.getEncoder().encodeToString(word.getBytes(StandardCharsets.UTF_8));
      StringBuilder line = new StringBuilder(source + " " + coded + " " + vectors.vocab().wordFor(word).isLabel());
      for (double number : vectors.getWordVector(word)) {
        line.append(" ").append(number);
      }
      System.out.println(line);
    }
  }
}
