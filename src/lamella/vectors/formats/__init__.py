"""Files of vectors: word2vec's text and binary, their relatives, and DL4J's zip."""
